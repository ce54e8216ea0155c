"""This module decodes a tagger's logits into the best tag sequence, by the Viterbi algorithm."""

from collections.abc import Sequence

import numpy as np

from tmcli.data.labels.tag_schemes import Span, may_follow, spans_of
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.scored_tags import ScoredTags, TagLattice

# The penalty is finite, so that a best path exists even if the tag set allows no valid sequence.
_FORBIDDEN = -1e9


def best_tags(scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[list[str]]:
    """Return the best tag sequence for each text, given its logits of shape (words, labels).

    Viterbi decoding applies any CRF transition scores in `decision_rule`. If its `only_valid` is
    set, invalid sequences such as `O I-PER` are forbidden.

    That sequence is valid in the IOB1 scheme. So if `decision_rule.may_be_iob1` is set and most of
    a text's entities open with I-, each word of that text just gets its highest-scoring tag.
    """
    labels = decision_rule.labels
    # The last row and column stand for the start and end of the sentence, which act as an O.
    transitions = np.zeros((len(labels) + 1, len(labels) + 1))
    if decision_rule.only_valid:
        tags = [*labels, "O"]
        known = set(labels)
        is_forbidden = [[not may_follow(previous, tag, known) for tag in tags] for previous in tags]
        transitions[is_forbidden] = _FORBIDDEN
    if decision_rule.transitions is not None:
        transitions[:-1, :-1] += decision_rule.transitions
    predictions: list[list[str]] = []
    for logits in scores:
        used = np.zeros_like(transitions) if _iob1_openings(logits, decision_rule) else transitions
        path = _viterbi(logits, used)
        tags = [labels[index] for index in path]
        predictions.append(ScoredTags(tags, TagLattice(logits, used, labels, path)))
    return predictions


def iob2_logits(scores: np.ndarray, decision_rule: DecisionRule) -> np.ndarray:
    """Convert a tagger's logits for one text, of shape (words, labels), from IOB1 to IOB2.

    This lets a student model learn IOB2 in distillation. If the highest-scoring tags look like
    IOB1, the logits of B- and I- are swapped on the first word of each entity that opens with I-.
    Otherwise the logits are unchanged.
    """
    scores = scores.copy()
    labels = decision_rule.labels
    for label, word, _ in _iob1_openings(scores, decision_rule):
        if f"B-{label}" in labels:
            pair = [labels.index(f"B-{label}"), labels.index(f"I-{label}")]
            scores[word, pair] = scores[word, pair[::-1]]
    return scores


def entities_revealing_scheme(tags: Sequence[str]) -> list[Span]:
    """Return the entities whose first tag shows whether the tag scheme is IOB1 (I-) or IOB2 (B-).

    An entity that directly follows another of the same type is left out, because both schemes open
    it with B-.
    """
    return [
        span for span in spans_of(tags) if span.start == 0 or tags[span.start - 1][2:] != span.label
    ]


def _iob1_openings(scores: np.ndarray, decision_rule: DecisionRule) -> list[Span]:
    """Return the entities that open with an I- tag, if one text's best tags look like IOB1.

    `scores` holds the text's logits, as an array of shape (words, labels). IOB1 opens an entity
    with I-, which in IOB2 is a rare mistake, so a text counts as IOB1 if most of its entities open
    with I-. The result is empty for any other text, or if `decision_rule.may_be_iob1` is false.
    """
    if not (decision_rule.may_be_iob1 and len(scores)):
        return []
    tags = [decision_rule.labels[index] for index in scores.argmax(axis=1)]
    entities = entities_revealing_scheme(tags)
    opened_with_i = [span for span in entities if tags[span.start][0] == "I"]
    return opened_with_i if 2 * len(opened_with_i) > len(entities) else []


def _viterbi(scores: np.ndarray, transitions: np.ndarray) -> list[int]:
    """Return the label indices of the highest-scoring tag sequence, by the Viterbi algorithm.

    `scores` has shape (words, labels), and `transitions` has shape (labels + 1, labels + 1).
    `transitions[a, b]` is added where label b follows label a. Its last row scores the sentence's
    first label, and its last column scores the final label.
    """
    greedy = scores.argmax(axis=1).tolist()
    # No path can beat the greedy one if each of its transitions has the highest possible score.
    if not greedy or transitions[[-1, *greedy], [*greedy, -1]].min() >= transitions.max():
        return greedy
    best = transitions[-1, :-1] + scores[0]
    backpointers = []
    for word_scores in scores[1:]:
        candidates = best[:, None] + transitions[:-1, :-1]
        backpointers.append(candidates.argmax(axis=0))
        best = candidates.max(axis=0) + word_scores
    path = [int((best + transitions[:-1, -1]).argmax())]
    for previous in reversed(backpointers):
        path.append(int(previous[path[-1]]))
    return path[::-1]
