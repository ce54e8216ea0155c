"""This module tunes a multi-label model's decision thresholds on labelled examples.

Every threshold here is a logit, and a label is predicted if its logit is above the threshold.
"""

from dataclasses import dataclass

import numpy as np

from tmcli.scoring.bootstrap import Measure

# A long list of candidate thresholds is thinned out to about this many.
_CANDIDATES = 300
# A label with fewer positive examples than this keeps the shared threshold.
_FEWEST_FOR_OWN_THRESHOLD = 10


@dataclass(frozen=True)
class ThresholdSweep:
    """A `ThresholdSweep` holds each label's F1 counts at each candidate decision threshold.

    It is used to find the best thresholds for a multi-label classifier.
    """

    thresholds: np.ndarray
    counts: np.ndarray
    """This (thresholds, labels, 2) array holds the numerator and the denominator of each F1."""
    support: np.ndarray
    """This array holds the number of positive examples of each label."""
    measure: Measure
    """This function turns all labels' counts, flattened to (..., 2 * labels), into one score."""

    @classmethod
    def of(
        cls,
        logits: np.ndarray,
        is_gold: np.ndarray,
        measure: Measure,
        thresholds: np.ndarray | None = None,
    ) -> "ThresholdSweep":
        """Build a sweep by counting each label's F1 numerator and denominator at each threshold.

        `logits` and the boolean `is_gold` are arrays of shape (examples, labels). `measure` turns
        the counts into one score, such as macro F1. Unless `thresholds` are given, candidates are
        taken from the finite logits.
        """
        if thresholds is None:
            thresholds = _candidate_thresholds(logits, int(is_gold.sum()))

        def count_above(values: np.ndarray) -> np.ndarray:
            return len(values) - np.searchsorted(np.sort(values), thresholds, side="right")

        by_label = [
            (2 * count_above(column[is_positive]), count_above(column) + is_positive.sum())
            for column, is_positive in zip(logits.T, is_gold.T, strict=True)
        ]
        counts = np.array(by_label, float).transpose(2, 0, 1)
        return cls(thresholds, counts, is_gold.sum(axis=0), measure)

    def best_shared(self) -> np.ndarray:
        """Find the threshold that scores best when all labels share it.

        Return an array with one entry for each label, all equal to that threshold's index in
        `thresholds`.
        """
        scores = self.measure(self.counts.reshape(len(self.thresholds), -1))
        return np.full(len(self.support), scores.argmax())

    def best_per_label(self) -> np.ndarray:
        """Return the index of each label's best threshold, by one pass of coordinate ascent.

        All labels start at the best shared threshold, and rare labels stay there.
        """
        chosen = self.best_shared()
        for label in np.flatnonzero(self.support >= _FEWEST_FOR_OWN_THRESHOLD):
            tried = np.repeat(self._counts_at(chosen)[None], len(self.thresholds), axis=0)
            tried[:, label] = self.counts[:, label]
            scores = self.measure(tried.reshape(len(self.thresholds), -1))
            if scores.max() > scores[chosen[label]]:
                chosen[label] = scores.argmax()
        return chosen

    def score(self, chosen: np.ndarray) -> float:
        """Return the overall F1 (micro or macro) when label i uses `thresholds[chosen[i]]`."""
        return float(self.measure(self._counts_at(chosen).ravel()))

    def _counts_at(self, chosen: np.ndarray) -> np.ndarray:
        return self.counts[chosen, np.arange(len(chosen))]


def best_thresholds(
    logits: np.ndarray, is_gold: np.ndarray, measure: Measure
) -> tuple[float, np.ndarray]:
    """Return the best logit threshold for all labels together, and the threshold of each label.

    `logits` and `is_gold` are (examples, labels). Every label gets the shared threshold, unless
    per-label thresholds score higher in two-fold cross-validation.
    """
    whole = ThresholdSweep.of(logits, is_gold, measure)
    even = ThresholdSweep.of(logits[0::2], is_gold[0::2], measure, whole.thresholds)
    odd = ThresholdSweep.of(logits[1::2], is_gold[1::2], measure, whole.thresholds)
    gain = sum(
        held_out.score(tuning.best_per_label()) - held_out.score(tuning.best_shared())
        for tuning, held_out in ((even, odd), (odd, even))
    )
    shared = whole.best_shared()
    chosen = whole.best_per_label() if gain > 0 else shared
    return float(whole.thresholds[shared[0]]), whole.thresholds[chosen]


def _candidate_thresholds(logits: np.ndarray, positives: int) -> np.ndarray:
    """Return candidate decision thresholds for multi-label logits of shape (examples, labels).

    The candidates are 0, midpoints between the highest logits, and a value above every finite
    logit. The number of logits used grows with `positives`, the count of gold labels over all
    examples. The candidates nearest to 0 come first, so that they win ties.
    """
    highest = np.sort(logits[np.isfinite(logits)])[::-1][: 4 * positives + logits.shape[1]]
    values = np.unique(highest.round(3))
    midpoints = (values[:-1] + values[1:]) / 2
    step = max(1, len(midpoints) // _CANDIDATES)
    candidates = np.concatenate([[0.0], midpoints[::step], values[-1:] + 0.1])
    return candidates[np.argsort(abs(candidates), kind="stable")]
