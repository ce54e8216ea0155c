"""From each word's scores to the best sequence of tags."""

from collections.abc import Sequence

import numpy as np

from tmcli.data.labels.tag_schemes import Span, may_follow, spans_of
from tmcli.tasks.base import DecisionRule

# Finite, so that a best path exists even for a tag set that allows none.
_FORBIDDEN = -1e9


def best_tags(scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[list[str]]:
    """Return the tags of each text, from its logits (words, labels) alone."""
    labels = decision_rule.labels
    # The last row and column stand for the edge of the sentence, which acts as an O.
    moves = np.zeros((len(labels) + 1, len(labels) + 1))
    if decision_rule.only_valid:
        tags, known = [*labels, "O"], set(labels)
        moves[[[not may_follow(a, b, known) for b in tags] for a in tags]] = _FORBIDDEN
    if decision_rule.transitions is not None:
        moves[:-1, :-1] += decision_rule.transitions
    paths = (
        words.argmax(axis=1) if _iob1_openings(words, decision_rule) else _viterbi(words, moves)
        for words in scores
    )
    return [[labels[index] for index in path] for path in paths]


def iob2_logits(scores: np.ndarray, decision_rule: DecisionRule) -> np.ndarray:
    """Return one text's logits as a student of IOB2 should learn them from any teacher."""
    scores, index = scores.copy(), decision_rule.labels.index
    for label, word, _ in _iob1_openings(scores, decision_rule):
        if f"B-{label}" in decision_rule.labels:
            pair = [index(f"B-{label}"), index(f"I-{label}")]
            scores[word, pair] = scores[word, pair[::-1]]
    return scores


def telling_openings(tags: Sequence[str]) -> list[Span]:
    """Return the entities that IOB1 would open with I-, and IOB2 with B-.

    Straight after an entity of its own type, both schemes open one with B-.
    """
    return [s for s in spans_of(tags) if s.start == 0 or tags[s.start - 1][2:] != s.label]


def _iob1_openings(scores: np.ndarray, decision_rule: DecisionRule) -> list[Span]:
    """Return the entities that open with I-, if this text's best tags are written in IOB1.

    IOB1 and IOB2 have the same tags, and a model's files do not say which it learnt. IOB1 opens an
    entity with I-, which in IOB2 is a rare slip, so the text goes by most of its openings.
    """
    if not (decision_rule.may_be_iob1 and len(scores)):
        return []
    tags = [decision_rule.labels[index] for index in scores.argmax(axis=1)]
    telling = telling_openings(tags)
    with_i = [span for span in telling if tags[span.start][0] == "I"]
    return with_i if 2 * len(with_i) > len(telling) else []


def _viterbi(scores: np.ndarray, moves: np.ndarray) -> list[int]:
    """Return the best path over (words, labels), with `moves[a, b]` added where b follows a."""
    greedy = scores.argmax(axis=1).tolist()
    if not greedy or moves[[-1, *greedy], [*greedy, -1]].min() >= moves.max():
        return greedy
    best, choices = moves[-1, :-1] + scores[0], []
    for word in scores[1:]:
        candidates = best[:, None] + moves[:-1, :-1]
        choices.append(candidates.argmax(axis=0))
        best = candidates.max(axis=0) + word
    path = [int((best + moves[:-1, -1]).argmax())]
    for previous in reversed(choices):
        path.append(int(previous[path[-1]]))
    return path[::-1]
