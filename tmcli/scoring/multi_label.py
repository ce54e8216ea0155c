"""This module scores multi-label predictions, and computes macro F1 from per-label counts."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tmcli.scoring.bootstrap import ratios
from tmcli.scoring.classification import precision_recall_f1

Sets = Sequence[Collection[str]]


def score_label_sets(gold: Sets, predicted: Sets) -> dict[str, Any]:
    """Return the micro F1, macro F1, exact match and per-label scores of predicted label sets.

    Micro F1 counts every label of every text. Macro F1 averages over every label that is gold or
    predicted.
    """
    pairs = [(set(truth), set(answer)) for truth, answer in zip(gold, predicted, strict=True)]
    support = Counter(label for truth, _ in pairs for label in truth)
    predictions = Counter(label for _, answer in pairs for label in answer)
    true_positives = Counter(label for truth, answer in pairs for label in truth & answer)
    classes = {
        label: precision_recall_f1(true_positives[label], predictions[label], support[label])
        | {"support": support[label]}
        for label in sorted(support | predictions)
    }
    overall = precision_recall_f1(true_positives.total(), predictions.total(), support.total())
    return {
        "n": len(pairs),
        "micro_f1": overall.pop("f1"),
        "macro_f1": sum(scores["f1"] for scores in classes.values()) / max(1, len(classes)),
        **overall,
        "exact_match": sum(truth == answer for truth, answer in pairs) / len(pairs),
        "per_class": classes,
        "never_predicted": sorted(support.keys() - predictions.keys()),
    }


def class_counts(gold: Sets, predicted: Sets) -> np.ndarray:
    """Return macro F1's sufficient statistics, as an array of shape (examples, 2 * labels).

    Each label has two adjacent columns: the numerator (2 TP) and the denominator (2 TP + FP + FN)
    of its F1. The gold labels come first and are sorted, so that different systems' columns line
    up.
    """
    gold_labels = {label for labels in gold for label in labels}
    predicted_labels = {label for labels in predicted for label in labels}
    ordered = [*sorted(gold_labels), *sorted(predicted_labels - gold_labels)]
    columns = {label: column for column, label in enumerate(ordered)}
    # There is room for at least two labels, so that a row is never mistaken for a plain ratio.
    counts = np.zeros((len(gold), max(2, len(columns)), 2))
    for row, truth, answer in zip(counts, gold, predicted, strict=True):
        # A true positive is met twice, so it adds 2 to both columns. A mistake adds (0, 1).
        for label in (*truth, *answer):
            is_correct = label in truth and label in answer
            row[columns[label]] += (int(is_correct), 1)
    return counts.reshape(len(gold), -1)


def macro_f1(sums: np.ndarray) -> np.ndarray:
    """Return macro F1 from the column sums of the array that `class_counts` returns.

    `sums` has shape (..., 2 * labels), with the numerator and denominator of each label's F1 side
    by side. The result has one score for each index of the leading axes. A label that is neither
    gold nor predicted is left out of the average.
    """
    classes = sums.reshape(*sums.shape[:-1], -1, 2)
    return ratios(classes).sum(axis=-1) / (classes[..., 1] > 1e-9).sum(axis=-1).clip(min=1)


def class_pseudo_counts(counts: np.ndarray) -> np.ndarray:
    """Return made-up rows of `class_counts` that let rare classes vary in a macro F1 bootstrap.

    Each class with at most one true positive gets a row that holds a true positive. Each class with
    at most one mistake gets a row that holds a mistake. Otherwise a rare class that was never
    predicted correctly would score 0 in every resample, and the interval would be too narrow.
    """
    numerators, denominators = counts.sum(axis=0).reshape(-1, 2).T
    has_few_correct = (numerators <= 2) & (denominators > 0)
    has_few_mistakes = (denominators - numerators <= 1) & (denominators > 0)
    additions = [(label, (2, 2)) for label in np.flatnonzero(has_few_correct)]
    additions += [(label, (0, 1)) for label in np.flatnonzero(has_few_mistakes)]
    pseudo_counts = np.zeros((len(additions), len(numerators), 2))
    for row, (label, addition) in zip(pseudo_counts, additions, strict=True):
        row[label] = addition
    return pseudo_counts.reshape(len(additions), counts.shape[1])
