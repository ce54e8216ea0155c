"""This module scores single-label classification by accuracy, F1 and a confusion matrix."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_LABELS_IN_MATRIX = 200


def score_labels(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """Return the accuracy, macro F1, per-class scores and confusion matrix of predicted labels.

    Macro F1 averages over every label that is gold or predicted. In the matrix, rows are gold
    labels and columns are predicted labels. With many labels, `cells` lists its nonzero entries
    instead.
    """
    labels = sorted(set(gold) | set(predicted))
    index = {label: number for number, label in enumerate(labels)}
    cells = Counter(
        zip(map(index.__getitem__, gold), map(index.__getitem__, predicted), strict=True)
    )
    # The scores are counted here, since importing scikit-learn would take longer than making a
    # whole report.
    supports, predictions = Counter(gold), Counter(predicted)
    classes = {
        label: precision_recall_f1(cells[row, row], predictions[label], supports[label])
        | {"support": supports[label]}
        for label, row in index.items()
    }
    correct = sum(cells[row, row] for row in index.values())
    confusion: dict[str, Any] = {"labels": labels}
    if len(labels) <= _MOST_LABELS_IN_MATRIX:
        confusion["matrix"] = [
            [cells[row, column] for column in index.values()] for row in index.values()
        ]
    else:
        confusion["cells"] = [
            [row, column, count] for (row, column), count in sorted(cells.items())
        ]
    return {
        "n": len(gold),
        "accuracy": correct / len(gold),
        "error_rate": (len(gold) - correct) / len(gold),
        "macro_f1": float(np.mean([scores["f1"] for scores in classes.values()])),
        "per_class": classes,
        "never_predicted": sorted(set(gold) - set(predicted)),
        "confusion": confusion,
    }


def confusion_cells(confusion: dict[str, Any]) -> dict[tuple[int, int], int]:
    """Return the nonzero counts of a `confusion` in either form, by row and column."""
    if "cells" in confusion:
        return {(row, column): count for row, column, count in confusion["cells"]}
    rows = enumerate(confusion["matrix"])
    return {
        (row, column): count for row, counts in rows for column, count in enumerate(counts) if count
    }


def precision_recall_f1(true_positives: int, predictions: int, support: int) -> dict[str, float]:
    """Return precision, recall and F1 from the numbers of correct, predicted and gold items.

    A score whose denominator is zero is 0.
    """
    return {
        "precision": true_positives / max(1, predictions),
        "recall": true_positives / max(1, support),
        "f1": 2 * true_positives / max(1, predictions + support),
    }
