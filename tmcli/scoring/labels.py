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
    hits, support, found = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    precision, recall = hits / found.clip(min=1), hits / support.clip(min=1)
    f1 = 2 * hits / (support + found)
    correct = int(matrix.trace())
    return {
        "n": len(gold),
        "accuracy": correct / len(gold),
        "error_rate": (len(gold) - correct) / len(gold),
        "macro_f1": float(f1.mean()),
        "per_class": {
            label: {
                "precision": float(precision[number]),
                "recall": float(recall[number]),
                "f1": float(f1[number]),
                "support": int(support[number]),
            }
            for label, number in index.items()
        },
        "confusion": {"labels": labels, "matrix": matrix.tolist()},
    }
