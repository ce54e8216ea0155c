"""From which logit up each of several labels is given, chosen on labelled examples."""

from dataclasses import dataclass

import numpy as np

from tmcli.scoring.bootstrap import Measure

_CANDIDATES, _FEWEST_FOR_ITS_OWN = 300, 10


@dataclass(frozen=True)
class Sweep:
    """What each label would score at each of some cuts."""

    cuts: np.ndarray
    tallies: np.ndarray
    """(cuts, labels, 2): the numerator and denominator of F1."""
    support: np.ndarray
    measure: Measure
    """Of the labels' tallies, end to end."""

    @classmethod
    def of(
        cls, logits: np.ndarray, right: np.ndarray, measure: Measure, cuts: np.ndarray | None = None
    ) -> "Sweep":
        """Both are (examples, labels). An infinite logit is above, or below, every cut."""
        cuts = _between(logits, int(right.sum())) if cuts is None else cuts

        def above(values: np.ndarray) -> np.ndarray:
            return len(values) - np.searchsorted(np.sort(values), cuts, side="right")

        tallies = [
            (2 * above(own[truth]), above(own) + truth.sum())
            for own, truth in zip(logits.T, right.T, strict=True)
        ]
        return cls(cuts, np.array(tallies, float).transpose(2, 0, 1), right.sum(axis=0), measure)

    def shared(self) -> np.ndarray:
        """For each label, the number of the one cut that is best for all."""
        scores = self.measure(self.tallies.reshape(len(self.cuts), -1))
        return np.full(len(self.support), scores.argmax())

    def separate(self) -> np.ndarray:
        """From the shared cut, each label that is common enough moves to its own best."""
        chosen = self.shared()
        for label in np.flatnonzero(self.support >= _FEWEST_FOR_ITS_OWN):
            tried = np.repeat(self._at(chosen)[None], len(self.cuts), axis=0)
            tried[:, label] = self.tallies[:, label]
            scores = self.measure(tried.reshape(len(self.cuts), -1))
            chosen[label] = (
                scores.argmax() if scores.max() > scores[chosen[label]] else chosen[label]
            )
        return chosen

    def score(self, chosen: np.ndarray) -> float:
        return float(self.measure(self._at(chosen).ravel()))

    def _at(self, chosen: np.ndarray) -> np.ndarray:
        return self.tallies[chosen, np.arange(len(chosen))]


def best_cuts(logits: np.ndarray, right: np.ndarray, measure: Measure) -> tuple[float, np.ndarray]:
    """The shared cut, and each label's. They differ only if that pays in cross-validation."""
    whole = Sweep.of(logits, right, measure)
    halves = [Sweep.of(logits[at::2], right[at::2], measure, whole.cuts) for at in (0, 1)]
    gain = sum(
        other.score(one.separate()) - other.score(one.shared())
        for one, other in (halves, halves[::-1])
    )
    shared = whole.shared()
    return float(whole.cuts[shared[0]]), whole.cuts[whole.separate() if gain > 0 else shared]


def _between(logits: np.ndarray, positives: int) -> np.ndarray:
    """Midway between high logits, so that rounding moves none across. The nearest to 0 first."""
    highest = np.sort(logits[np.isfinite(logits)])[::-1][: 4 * positives + logits.shape[1]]
    values = np.unique(highest.round(3))
    middles = (values[:-1] + values[1:]) / 2
    cuts = np.concatenate(
        [[0.0], middles[:: max(1, len(middles) // _CANDIDATES)], values[-1:] + 0.1]
    )
    return cuts[np.argsort(abs(cuts), kind="stable")]
