"""This module scores single-label classification by accuracy, F1 and a confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def score_labels(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """Return the accuracy, macro F1, per-class scores and confusion matrix of predicted labels.

    Macro F1 averages over every label that is gold or predicted. In the matrix, rows are gold
    labels and columns are predicted labels.
    """
    labels = sorted(set(gold) | set(predicted))
    index = {label: number for number, label in enumerate(labels)}
    rows = [index[label] for label in gold]
    columns = [index[label] for label in predicted]
    matrix = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(matrix, (rows, columns), 1)
    # The scores are read off the matrix, since importing scikit-learn would take longer than making
    # a whole report.
    counts = np.stack([matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)], axis=1).tolist()
    classes = {
        label: precision_recall_f1(true_positives, predictions, support) | {"support": support}
        for label, (true_positives, predictions, support) in zip(labels, counts, strict=True)
    }
    correct = int(matrix.trace())
    return {
        "n": len(gold),
        "accuracy": correct / len(gold),
        "error_rate": (len(gold) - correct) / len(gold),
        "macro_f1": float(np.mean([scores["f1"] for scores in classes.values()])),
        "per_class": classes,
        "never_predicted": sorted(set(gold) - set(predicted)),
        "confusion": {"labels": labels, "matrix": matrix.tolist()},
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
