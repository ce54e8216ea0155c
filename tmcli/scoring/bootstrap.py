"""This module gives bootstrap confidence intervals and paired permutation tests for a metric.

The metric must be a function of sums over the examples. *Counts* are its sufficient statistics: an
array with one row for each resampling unit, which is an independent example, document or group. A
*measure* turns the column sums into the score.

Most measures are ratios. Accuracy is the correct answers over all answers, and span F1 is twice the
correct entities over the predicted and gold entities. Macro F1 and BLEU need more columns.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_RESAMPLES = 2000
_PERMUTATIONS = 9999
FEW_UNITS = 30
"""A 95% interval from fewer independent examples or groups than this is too often wrong."""
# Random samples are drawn in blocks of at most this many numbers, to bound memory.
_CELLS_AT_ONCE = 2_000_000

Interval = tuple[float, float]
Measure = Callable[[np.ndarray], np.ndarray]
"""A `Measure` computes a metric, such as accuracy, from counts summed over the examples.

It turns sums of shape (..., columns), such as (correct, total), into scores of shape (...).
"""


def ratios(sums: np.ndarray) -> np.ndarray:
    """Return `sums[..., 0] / sums[..., 1]`, with 0 wherever the denominator is 0."""
    numerator, denominator = sums[..., 0], sums[..., 1]
    return np.divide(
        numerator, denominator, out=np.zeros(denominator.shape), where=denominator > 1e-9
    )


def pad_to_same_width(counts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Pad each system's 2-D array of counts with columns of zeros, so that all are equally wide.

    Widths can differ for macro F1, where a system has extra columns for the labels that it predicts
    and the gold data lacks.
    """
    width = max(system.shape[1] for system in counts)
    return [np.pad(system, ((0, 0), (0, width - system.shape[1]))) for system in counts]


def by_unit(counts: np.ndarray, groups: Sequence[Hashable | None]) -> np.ndarray:
    """Sum the rows of `counts` that belong to one group, and return one row for each group.

    `counts` and `groups` have one entry for each example. An example whose group is None keeps a
    row of its own. The returned rows are the units that the bootstrap resamples.
    """
    units: dict[Hashable, int] = {}
    keys = ((None, index) if group is None else (group,) for index, group in enumerate(groups))
    numbers = [units.setdefault(key, len(units)) for key in keys]
    summed = np.zeros((len(units), counts.shape[1]))
    np.add.at(summed, numbers, counts)
    return summed


def overall_score(counts: np.ndarray, measure: Measure = ratios) -> float:
    """Return a metric over all examples, by applying `measure` to the column sums of `counts`."""
    return float(measure(counts.sum(axis=0)))


def interval(
    counts: np.ndarray, measure: Measure = ratios, pseudo_counts: np.ndarray | None = None
) -> Interval:
    """Return a 95% Wilson confidence interval for a metric that lies between 0 and 1.

    `counts` has a row for each independent example or group, and `measure` turns the column sums
    into the metric. Wilson's formula needs a sample size. If each row is one right or wrong answer,
    that is the number of rows. Otherwise an effective sample size is estimated from the bootstrap
    variance. `pseudo_counts` are made-up rows that are added only for that bootstrap, so that the
    score of a rare class can vary between resamples.
    """
    score = overall_score(counts, measure)
    size = float(len(counts))
    quantile = NormalDist().inv_cdf(0.975)
    if not _is_binary(counts):
        resampled = counts if pseudo_counts is None else np.vstack([counts, pseudo_counts])
        variance = _bootstrap([resampled], measure).var()
        if variance > 1e-15 and 0 < score < 1:
            if size == 1:
                # Only the pseudo-counts made the score vary, and one unit does not bound it.
                return 0.0, 1.0
            quantile = _t_quantile(size - 1)
            size = score * (1 - score) / variance * (1 - 1 / size)
        else:
            # The variance gives no sample size here, so count the units with something to score.
            size = max(1, int(np.count_nonzero(counts[:, 1:].any(axis=1))))
    centre = (score + quantile**2 / (2 * size)) / (1 + quantile**2 / size)
    half_width = (
        quantile
        * np.sqrt(score * (1 - score) / size + (quantile / size) ** 2 / 4)
        / (1 + quantile**2 / size)
    )
    low = max(0.0, float(centre - half_width))
    high = min(1.0, float(centre + half_width))
    return min(score, low), max(score, high)


def mean_interval(counts: np.ndarray) -> Interval | None:
    """Return a 95% confidence interval for a mean with no upper bound, such as a loss.

    Each row of `counts` is (sum of values, number of values) for one independent example or group.
    The result is Student's t interval with a bootstrap standard error, or None for under two rows.
    """
    units = len(counts)
    if units < 2:
        return None
    half_width = float(
        _t_quantile(units - 1) * _bootstrap([counts], ratios).std() * (units / (units - 1)) ** 0.5
    )
    mean = overall_score(counts)
    return mean - half_width, mean + half_width


def paired_permutation_test(
    first: np.ndarray, second: np.ndarray, measure: Measure = ratios
) -> float:
    """Return the two-sided p-value of a paired permutation test between two systems.

    `first` and `second` hold each system's counts, such as (correct, total), with one row for each
    independent example or group. `measure` turns column sums into the metric. The test swaps rows
    between the systems. If each row is one right or wrong answer, this is McNemar's exact test.
    """
    from scipy import special

    changes = (second - first)[(first != second).any(axis=1)]
    if _is_binary(first) and _is_binary(second):
        if not len(changes):
            return 1.0
        fewer_wins = min((changes[:, 0] > 0).sum(), (changes[:, 0] < 0).sum())
        return min(1.0, 2 * float(special.bdtr(fewer_wins, len(changes), 0.5)))
    is_exact = 2 ** min(len(changes), 30) <= _PERMUTATIONS
    shifts = _shifts_of_all_swaps(changes) if is_exact else _shifts_of_random_swaps(changes)
    gaps = measure(first.sum(axis=0) + shifts) - measure(second.sum(axis=0) - shifts)
    observed_gap = abs(overall_score(first, measure) - overall_score(second, measure))
    as_large = int((abs(gaps) >= observed_gap - 1e-12).sum())
    if is_exact:
        return as_large / len(gaps)
    # The observed assignment counts as one more permutation, so the p-value is never 0.
    return (as_large + 1) / (len(gaps) + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values, in their given order, after Holm's correction for multiple tests."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted.tolist()


@dataclass(frozen=True)
class Difference:
    """A `Difference` holds the gap between two systems' scores, and its 95% confidence interval."""

    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        """Return whether the confidence interval of the difference excludes zero."""
        return self.low > 0 or self.high < 0


def difference(
    first: np.ndarray,
    second: np.ndarray,
    by_seed: Sequence[float] = (),
    measure: Measure = ratios,
    bounds: Interval = (0.0, 1.0),
) -> Difference:
    """Return the first system's score minus the second's, with a 95% confidence interval.

    `first` and `second` hold each system's counts, such as (correct, total), with one row for each
    independent example or group. `measure` turns column sums into the score, and `bounds` holds the
    lowest and highest possible score.

    The interval comes from a paired bootstrap. If the systems were trained with several random
    seeds, `by_seed` lists the score difference for each seed, and its variance widens the interval.
    """
    value = overall_score(first, measure) - overall_score(second, measure)
    units = len(first)
    scores = _bootstrap([first, second], measure)
    # Agreeing on a few examples does not prove two systems equal. So the variance has a floor, as
    # if each system had won once more.
    size = max(first[:, 1].sum(), second[:, 1].sum()) if first.shape[1] == 2 else units
    floor = 2 / (units * max(1, size))
    sampling_variance = (scores[:, 0] - scores[:, 1]).var() * units / max(1, units - 1) + floor
    # Each component is a variance and its degrees of freedom.
    components = [(sampling_variance, units - 1)]
    if len(by_seed) > 1:
        components.append((np.var(by_seed, ddof=1) / len(by_seed), len(by_seed) - 1))
    variance = sum(part for part, _ in components)
    # The Welch-Satterthwaite equation gives the degrees of freedom of the sum.
    freedom = variance**2 / sum(part**2 / max(1, degrees) for part, degrees in components)
    half_width = float(_t_quantile(freedom) * variance**0.5) if units > 1 else np.inf
    widest = bounds[1] - bounds[0]
    return Difference(value, max(-widest, value - half_width), min(widest, value + half_width))


def _is_binary(counts: np.ndarray) -> bool:
    """Return whether every row of counts is one right answer, (1, 1), or one wrong one, (0, 1)."""
    return bool(
        counts.shape[1] == 2 and (counts[:, 1] == 1).all() and np.isin(counts[:, 0], (0, 1)).all()
    )


def _t_quantile(freedom: float) -> float:
    """Return the 97.5% quantile of Student's t distribution with these degrees of freedom."""
    from scipy import special

    return float(special.stdtrit(max(1.0, freedom), 0.975))


def _shifts_of_all_swaps(changes: np.ndarray) -> np.ndarray:
    """Return an array of shape (2 ** rows, columns) with the sum of every subset of the rows.

    A row of `changes` is one system's counts minus another's, for one example or group. An exact
    paired permutation test swaps each subset between the systems, which shifts their totals by that
    subset's sum.
    """
    # The bits of a subset's number say which units it holds.
    is_swapped = (np.arange(2 ** len(changes))[:, None] >> np.arange(len(changes))) & 1
    return is_swapped @ changes


def _shifts_of_random_swaps(changes: np.ndarray) -> np.ndarray:
    """Return an array of shape (permutations, columns) with sums of random subsets of the rows.

    A row of `changes` is one system's counts minus another's, for one example or group. A paired
    permutation test swaps each subset between the systems, which shifts their totals by that
    subset's sum.
    """
    # Equal rows are interchangeable, so it is enough to draw how many of each are swapped.
    distinct, repeats = np.unique(changes, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    blocks = _block_sizes(_PERMUTATIONS, len(distinct))
    return np.vstack(
        [random.binomial(repeats, 0.5, (size, len(distinct))) @ distinct for size in blocks]
    )


def _bootstrap(systems: Sequence[np.ndarray], measure: Measure) -> np.ndarray:
    """Return bootstrap scores, as an array of shape (resamples, systems).

    Each system is an array of counts with one row for each independent example or group. Each
    resample draws the same rows, with replacement, from every system, and `measure` turns their
    column sums into a score.
    """
    counts = np.hstack(systems)
    # Equal rows are interchangeable, so it is enough to draw how often each distinct row occurs.
    distinct, repeats = np.unique(counts, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    shares = repeats / len(counts)
    blocks = _block_sizes(_RESAMPLES, len(distinct))
    sums = np.vstack([random.multinomial(len(counts), shares, size) @ distinct for size in blocks])
    return measure(sums.reshape(_RESAMPLES, len(systems), -1))


def _block_sizes(samples: int, width: int) -> list[int]:
    """Return block sizes that add up to `samples`, such that each block fits in memory.

    A block is an array of shape (block size, `width`).
    """
    size = max(1, _CELLS_AT_ONCE // max(1, width))
    return [min(size, samples - start) for start in range(0, samples, size)]
