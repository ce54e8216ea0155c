"""Scores for one label per text."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def score_labels(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """Macro F1 is over every label on either side; the matrix has a row for each gold label."""
    labels = sorted({*gold, *predicted})
    index = {label: number for number, label in enumerate(labels)}
    truth, guess = ([index[label] for label in side] for side in (gold, predicted))
    matrix = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(matrix, (truth, guess), 1)
    # Read off the matrix, since importing scikit-learn would take longer than a whole report.
    counts = np.stack([matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)], axis=1).tolist()
    classes = {
        label: precision_recall_f1(hits, found, support) | {"support": support}
        for label, (hits, found, support) in zip(labels, counts, strict=True)
    }
    correct = int(matrix.trace())
    return {
        "n": len(gold),
        "accuracy": correct / len(gold),
        "error_rate": (len(gold) - correct) / len(gold),
        "macro_f1": float(np.mean([figures["f1"] for figures in classes.values()])),
        "per_class": classes,
        "never_predicted": sorted({*gold} - {*predicted}),
        "confusion": {"labels": labels, "matrix": matrix.tolist()},
    }


def precision_recall_f1(hits: int, found: int, support: int) -> dict[str, float]:
    """Each is 0 where it has nothing to count."""
    return {
        "precision": hits / max(1, found),
        "recall": hits / max(1, support),
        "f1": 2 * hits / max(1, found + support),
    }
