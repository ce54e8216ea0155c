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
    """This holds the numerator and denominator of each label's F1 at each threshold.

    It is an array of shape (thresholds, labels, 2).
    """
    support: np.ndarray
    """This array holds the number of positive examples of each label."""
    measure: Measure
    """This function computes one score, such as macro F1, from the F1 counts of all labels.

    It takes an array of shape (..., 2 * labels), with the numerator and denominator of each label's
    F1 side by side.
    """

    @classmethod
    def of(
        cls,
        logits: np.ndarray,
        is_gold: np.ndarray,
        measure: Measure,
        thresholds: np.ndarray | None = None,
    ) -> "ThresholdSweep":
        """Count each label's F1 numerator and denominator at each threshold.

        `logits` and the boolean `is_gold` are arrays of shape (examples, labels). `measure` turns
        the counts into one score, such as macro F1. `thresholds` lists the logit thresholds to try.
        By default, these are 0 and a few hundred values at most among the highest logits.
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
        """Tune a separate threshold for each label, and return each one's index in `thresholds`.

        Every label starts at the single threshold that is best for all labels together. Each label
        is then tuned once, with the others fixed. A label with too few positive examples is not
        tuned.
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
    """Return the best single logit threshold for all labels, and an array with one for each label.

    `logits` and the boolean `is_gold` are arrays of shape (examples, labels). `measure` turns the
    labels' F1 counts into the score to maximise. The returned array repeats the single threshold,
    unless separately tuned thresholds score higher in two-fold cross-validation.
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

    `positives` is the number of gold labels over all examples. Only the highest logits are used:
    about four times that many. The candidates are 0, some midpoints between those logits, and one
    value above them all. They are sorted by distance from 0, so that a tie goes to the threshold
    whose probability is nearest to 0.5.
    """
    highest = np.sort(logits[np.isfinite(logits)])[::-1][: 4 * positives + logits.shape[1]]
    values = np.unique(highest.round(3))
    midpoints = (values[:-1] + values[1:]) / 2
    step = max(1, len(midpoints) // _CANDIDATES)
    candidates = np.concatenate([[0.0], midpoints[::step], values[-1:] + 0.1])
    return candidates[np.argsort(abs(candidates), kind="stable")]
