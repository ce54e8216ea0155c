"""One tag for each word, read as entities."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tmcli.data.schemes import Span, may_follow, spans_of
from tmcli.data.words import word_offsets
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.scoring.spans import Tags, score_spans
from tmcli.tasks.base import Decoding, Metrics, RawInput, Record, Task

# Finite, so that a best path exists even for a tag set that allows none.
_FORBIDDEN = -1e9


class Tagging(Task):
    name = "tagging"
    headline_metric = "f1"

    def prepare(self, raw: RawInput) -> tuple[str, ...]:
        if isinstance(raw, tuple):
            return raw
        text, offsets = located(raw)
        return tuple(text[start:end] for start, end in offsets)

    def decode(self, scores: Sequence[np.ndarray], decoding: Decoding) -> list[list[str]]:
        labels = decoding.labels
        # The last row and column stand for the edge of the sentence, which acts as an O.
        moves = np.zeros((len(labels) + 1, len(labels) + 1))
        if decoding.only_valid:
            tags, known = [*labels, "O"], set(labels)
            moves[[[not may_follow(a, b, known) for b in tags] for a in tags]] = _FORBIDDEN
        if decoding.transitions is not None:
            moves[:-1, :-1] += decoding.transitions
        elif decoding.only_valid:
            _warn_of_iob1(scores, labels)
        return [[labels[index] for index in _best_path(words, moves)] for words in scores]

    def score(self, gold: Tags, answers: Tags, strict: bool = False) -> Metrics:
        if strict and any(tag[0] in "ESLU" for tags in (*gold, *answers) for tag in tags):
            raise InputError("--strict is for IOB2, and these tags are BIOES or BILOU. Drop it.")
        return score_spans(gold, answers, strict)

    def tallies(self, gold: Tags, answers: Tags, strict: bool = False) -> np.ndarray:
        truth, guess = ([set(spans_of(tags, strict)) for tags in side] for side in (gold, answers))
        pairs = zip(truth, guess, strict=True)
        return np.array([(2 * len(a & b), len(a) + len(b)) for a, b in pairs], dtype=float)

    def record(self, raw: RawInput, prediction: list[str], top_k: int | None = None) -> Record:
        self.refuse_top_k(top_k)
        text, offsets = located(raw)
        entities = []
        for label, first, after in self.spans(prediction):
            start, end = offsets[first][0], offsets[after - 1][1]
            entities.append({"text": text[start:end], "label": label, "start": start, "end": end})
        tokens = [text[start:end] for start, end in offsets]
        return {"text": text, "tokens": tokens, "tags": prediction, "entities": entities}

    def spans(self, tags: Sequence[str]) -> list[Span]:
        return spans_of(tags)

    def recorded_input(self, record: Record) -> tuple[str, ...]:
        return tuple(record["tokens"])

    def recorded(self, record: Record) -> list[str]:
        return record["tags"]

    def cells(self, record: Record) -> Record:
        found = ("{text} [{label} {start}-{end}]".format_map(one) for one in record["entities"])
        return {"predicted_entities": "; ".join(found)}

    def classes(self, labels: Sequence[str]) -> set[str]:
        return {label[2:] for label in labels if label != "O"}


def _warn_of_iob1(scores: Sequence[np.ndarray], labels: list[str]) -> None:
    """A model trained on IOB1 opens its entities with I-, which valid decoding would fight."""
    best = [[labels[index] for index in words.argmax(axis=1)] for words in scores[:500]]
    openings = [tags[span.start] for tags in best for span in spans_of(tags)]
    stray = sum(tag[0] == "I" and f"B{tag[1:]}" in labels for tag in openings)
    if stray >= 3 and stray > 0.9 * len(openings):
        log.warning(
            "This model opens its entities with I-. If it was trained on IOB1 tags, its results "
            "are right only with --decode argmax."
        )


def located(raw: RawInput) -> tuple[str, list[tuple[int, int]]]:
    """The text and each word's place in it. Ready tokens are joined by single spaces."""
    if isinstance(raw, str):
        return raw, word_offsets(raw)
    starts = accumulate((len(token) + 1 for token in raw), initial=0)
    return " ".join(raw), [(at, at + len(token)) for at, token in zip(starts, raw, strict=False)]


def _best_path(scores: np.ndarray, moves: np.ndarray) -> list[int]:
    """Viterbi over (words, labels), with `moves[a, b]` added where b follows a."""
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
