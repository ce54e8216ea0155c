"""Intervals and paired tests for a score that is made from sums over the examples.

A *tally* is a row of counts for one independent unit: an example, or a document. A *measure* turns
their sums into the score. Most are ratios: accuracy is right answers over answers, and span F1 is
twice the correct entities over the found and gold ones. Macro F1 and BLEU take more columns.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_RESAMPLES, _PERMUTATIONS = 2000, 9999
FEW_UNITS = 30
"""With fewer documents or groups, an interval covers less than it claims."""
_CELLS_AT_ONCE = 2_000_000
Interval = tuple[float, float]
Measure = Callable[[np.ndarray], np.ndarray]
"""From sums (..., columns) to scores (...)."""


def ratios(sums: np.ndarray) -> np.ndarray:
    above, below = sums[..., 0], sums[..., 1]
    return np.divide(above, below, out=np.zeros(below.shape), where=below > 1e-9)


def widened(counts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Of one width. A system has further columns for the labels that it alone gives."""
    width = max(own.shape[1] for own in counts)
    return [np.pad(own, ((0, 0), (0, width - own.shape[1]))) for own in counts]


def by_unit(counts: np.ndarray, groups: Sequence[Hashable | None]) -> np.ndarray:
    """Add up the examples of each group. One with no group is a unit by itself."""
    units: dict[Hashable, int] = {}
    keys = ((None, at) if group is None else (group,) for at, group in enumerate(groups))
    numbers = [units.setdefault(key, len(units)) for key in keys]
    summed = np.zeros((len(units), counts.shape[1]))
    np.add.at(summed, numbers, counts)
    return summed


def ratio(counts: np.ndarray, measure: Measure = ratios) -> float:
    return float(measure(counts.sum(axis=0)))


def interval(
    counts: np.ndarray, measure: Measure = ratios, pseudo_counts: np.ndarray | None = None
) -> Interval:
    """95%, for a score from 0 to 1: Wilson's, at the sample size that resampling implies.

    `pseudo_counts` are invented tallies, which count only in the resampling.
    """
    score, size, reach = ratio(counts, measure), float(len(counts)), NormalDist().inv_cdf(0.975)
    if not _is_plain(counts):
        variance = _bootstrap(
            [counts if pseudo_counts is None else np.vstack([counts, pseudo_counts])], measure
        ).var()
        if variance > 1e-15 and 0 < score < 1:
            size, reach = score * (1 - score) / variance * (1 - 1 / size), _t_quantile(size - 1)
        else:
            size = max(1, int(np.count_nonzero(counts[:, 1:].any(axis=1))))
    middle = (score + reach**2 / (2 * size)) / (1 + reach**2 / size)
    half = (
        reach
        * np.sqrt(score * (1 - score) / size + (reach / size) ** 2 / 4)
        / (1 + reach**2 / size)
    )
    return min(score, max(0.0, float(middle - half))), max(score, min(1.0, float(middle + half)))


def mean_interval(counts: np.ndarray) -> Interval | None:
    """95%, for a score with no upper bound, such as a loss. One unit gives none."""
    if (units := len(counts)) < 2:
        return None
    half = float(
        _t_quantile(units - 1) * _bootstrap([counts], ratios).std() * (units / (units - 1)) ** 0.5
    )
    return ratio(counts) - half, ratio(counts) + half


def paired_p(first: np.ndarray, second: np.ndarray, measure: Measure = ratios) -> float:
    """The chance of so large a difference if each unit's two results could as well be swapped.

    For plain right and wrong answers this is McNemar's exact test.
    """
    from scipy import special

    changes = (second - first)[(first != second).any(axis=1)]
    if _is_plain(first) and _is_plain(second):
        fewer = min((changes[:, 0] > 0).sum(), (changes[:, 0] < 0).sum())
        return min(1.0, 2 * float(special.bdtr(fewer, len(changes), 0.5))) if len(changes) else 1.0
    is_exact = 2 ** min(len(changes), 30) <= _PERMUTATIONS
    if is_exact:
        moved = (np.arange(2 ** len(changes))[:, None] >> np.arange(len(changes)) & 1) @ changes
    else:
        kinds, repeats = np.unique(changes, axis=0, return_counts=True)
        random = np.random.default_rng(0)
        blocks = _blocks(_PERMUTATIONS, len(kinds))
        moved = np.vstack([random.binomial(repeats, 0.5, (n, len(kinds))) @ kinds for n in blocks])
    gaps = measure(first.sum(axis=0) + moved) - measure(second.sum(axis=0) - moved)
    as_large = int((abs(gaps) >= abs(ratio(first, measure) - ratio(second, measure)) - 1e-12).sum())
    return as_large / len(gaps) if is_exact else (as_large + 1) / (len(gaps) + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for making several tests at once."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted.tolist()


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


def difference(
    first: np.ndarray,
    second: np.ndarray,
    by_seed: Sequence[float] = (),
    measure: Measure = ratios,
    bounds: Interval = (0.0, 1.0),
) -> Difference:
    """First less second, with a 95% interval for the choice of examples and of seeds.

    `by_seed` has the difference under each seed, where there are several. `bounds` is the range
    of the metric.
    """
    value, units = ratio(first, measure) - ratio(second, measure), len(first)
    scores = _bootstrap([first, second], measure)
    # As if each had one more win: agreeing on a few examples does not prove them equal.
    size = max(first[:, 1].sum(), second[:, 1].sum()) if first.shape[1] == 2 else units
    floor = 2 / (units * max(1, size))
    parts = [((scores[:, 0] - scores[:, 1]).var() * units / max(1, units - 1) + floor, units - 1)]
    if len(by_seed) > 1:
        parts.append((np.var(by_seed, ddof=1) / len(by_seed), len(by_seed) - 1))
    variance = sum(part for part, _ in parts)
    # Welch and Satterthwaite's degrees of freedom.
    freedom = variance**2 / sum(part**2 / max(1, count) for part, count in parts)
    half = float(_t_quantile(freedom) * variance**0.5) if units > 1 else np.inf
    widest = bounds[1] - bounds[0]
    return Difference(value, max(-widest, value - half), min(widest, value + half))


def _is_plain(counts: np.ndarray) -> bool:
    return bool(
        counts.shape[1] == 2 and (counts[:, 1] == 1).all() and np.isin(counts[:, 0], (0, 1)).all()
    )


def _t_quantile(freedom: float) -> float:
    from scipy import special

    return float(special.stdtrit(max(1.0, freedom), 0.975))


def _bootstrap(systems: Sequence[np.ndarray], measure: Measure) -> np.ndarray:
    """(resamples, systems): the scores of units that are drawn with replacement."""
    counts = np.hstack(systems)
    kinds, repeats = np.unique(counts, axis=0, return_counts=True)
    random, shares = np.random.default_rng(0), repeats / len(counts)
    blocks = _blocks(_RESAMPLES, len(kinds))
    sums = np.vstack([random.multinomial(len(counts), shares, n) @ kinds for n in blocks])
    return measure(sums.reshape(_RESAMPLES, len(systems), -1))


def _blocks(draws: int, width: int) -> list[int]:
    size = max(1, _CELLS_AT_ONCE // max(1, width))
    return [min(size, draws - start) for start in range(0, draws, size)]
