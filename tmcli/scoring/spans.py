"""This module computes entity-level (span) F1 for tag sequences, as `conlleval` does."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tmcli.data.labels.tag_schemes import spans_of
from tmcli.scoring.classification import precision_recall_f1

Tags = Sequence[Sequence[str]]


def score_spans(gold: Tags, predicted: Tags, strict: bool = False) -> dict[str, Any]:
    """Return entity-level precision, recall and F1 of tag sequences, overall and for each type.

    A predicted entity is correct if its type, start and end all match a gold entity. With `strict`,
    an entity that opens with a stray I- tag is ignored.
    """
    gold_counts = Counter[str]()
    predicted_counts = Counter[str]()
    correct_counts = Counter[str]()
    tokens = 0
    same_tags = 0
    for gold_tags, predicted_tags in zip(gold, predicted, strict=True):
        tokens += len(gold_tags)
        same_tags += sum(a == b for a, b in zip(gold_tags, predicted_tags, strict=True))
        gold_spans = set(spans_of(gold_tags, strict))
        predicted_spans = set(spans_of(predicted_tags, strict))
        gold_counts.update(span.label for span in gold_spans)
        predicted_counts.update(span.label for span in predicted_spans)
        correct_counts.update(span.label for span in gold_spans & predicted_spans)
    return {
        "n": len(gold),
        **_scores_and_counts(correct_counts.total(), predicted_counts.total(), gold_counts.total()),
        "tokens": tokens,
        "token_accuracy": same_tags / max(1, tokens),
        "strict": strict,
        "per_type": {
            label: _scores_and_counts(
                correct_counts[label], predicted_counts[label], gold_counts[label]
            )
            for label in sorted(gold_counts + predicted_counts)
        },
        "never_predicted": sorted(gold_counts.keys() - predicted_counts.keys()),
    }


def _scores_and_counts(correct: int, predicted: int, gold: int) -> dict[str, float]:
    counts = {"entities": gold, "found": predicted, "correct": correct}
    return precision_recall_f1(correct, predicted, gold) | counts
