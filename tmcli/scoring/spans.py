"""Scores for tag sequences, counted as `conlleval` counts them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tmcli.data.labels.tag_schemes import spans_of
from tmcli.scoring.classification import precision_recall_f1

Tags = Sequence[Sequence[str]]


def score_spans(gold: Tags, predicted: Tags, strict: bool = False) -> dict[str, Any]:
    """An entity is correct when its type and both its ends are."""
    entities, found, correct = Counter[str](), Counter[str](), Counter[str]()
    tokens = same_tags = 0
    for gold_tags, predicted_tags in zip(gold, predicted, strict=True):
        tokens += len(gold_tags)
        same_tags += sum(a == b for a, b in zip(gold_tags, predicted_tags, strict=True))
        truth, guess = set(spans_of(gold_tags, strict)), set(spans_of(predicted_tags, strict))
        for counter, spans in ((entities, truth), (found, guess), (correct, truth & guess)):
            counter.update(span.label for span in spans)
    return {
        "n": len(gold),
        **_figures(correct.total(), found.total(), entities.total()),
        "tokens": tokens,
        "token_accuracy": same_tags / max(1, tokens),
        "strict": strict,
        "per_type": {
            label: _figures(correct[label], found[label], entities[label])
            for label in sorted(entities + found)
        },
        "never_predicted": sorted(entities.keys() - found.keys()),
    }


def _figures(correct: int, found: int, entities: int) -> dict[str, float]:
    counts = {"entities": entities, "found": found, "correct": correct}
    return precision_recall_f1(correct, found, entities) | counts
