"""Scores for several labels per text, and the tallies of macro F1."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tmcli.scoring.bootstrap import ratios
from tmcli.scoring.classification import precision_recall_f1

Sets = Sequence[Collection[str]]


def score_label_sets(gold: Sets, predicted: Sets) -> dict[str, Any]:
    """Micro F1 counts every label of every text. Macro F1 is over the labels on either side."""
    pairs = [({*truth}, {*guess}) for truth, guess in zip(gold, predicted, strict=True)]
    support = Counter(label for truth, _ in pairs for label in truth)
    found = Counter(label for _, guess in pairs for label in guess)
    hits = Counter(label for truth, guess in pairs for label in truth & guess)
    classes = {
        label: precision_recall_f1(hits[label], found[label], support[label])
        | {"support": support[label]}
        for label in sorted(support | found)
    }
    overall = precision_recall_f1(hits.total(), found.total(), support.total())
    return {
        "n": len(pairs),
        "micro_f1": overall.pop("f1"),
        "macro_f1": sum(one["f1"] for one in classes.values()) / max(1, len(classes)),
        **overall,
        "exact_match": sum(truth == guess for truth, guess in pairs) / len(pairs),
        "per_class": classes,
        "never_predicted": sorted(support.keys() - found.keys()),
    }


def class_counts(gold: Sets, predicted: Sets) -> np.ndarray:
    """The numerator and denominator of each label's F1. Gold labels come first, in one order."""
    truths, guesses = ({label for own in side for label in own} for side in (gold, predicted))
    columns = {label: at for at, label in enumerate([*sorted(truths), *sorted(guesses - truths)])}
    # At least two, so that the rows are never taken for those of a plain ratio.
    tallies = np.zeros((len(gold), max(2, len(columns)), 2))
    for row, truth, guess in zip(tallies, gold, predicted, strict=True):
        for label in (*truth, *guess):
            row[columns[label]] += (label in truth and label in guess, 1)
    return tallies.reshape(len(gold), -1)


def macro_f1(sums: np.ndarray) -> np.ndarray:
    classes = sums.reshape(*sums.shape[:-1], -1, 2)
    return ratios(classes).sum(axis=-1) / (classes[..., 1] > 1e-9).sum(axis=-1).clip(min=1)


def class_pseudo_counts(tallies: np.ndarray) -> np.ndarray:
    """A hit for each class with none or one, and a miss for each with no more of those.

    Resampling alone would take a rare class that was never found to be sure to score 0.
    """
    above, below = tallies.sum(axis=0).reshape(-1, 2).T
    wanted = [(at, (2, 2)) for at in np.flatnonzero((above <= 2) & (below > 0))]
    wanted += [(at, (0, 1)) for at in np.flatnonzero((below - above <= 1) & (below > 0))]
    pseudo_counts = np.zeros((len(wanted), len(above), 2))
    for row, (at, tally) in zip(pseudo_counts, wanted, strict=True):
        row[at] = tally
    return pseudo_counts.reshape(len(wanted), tallies.shape[1])
