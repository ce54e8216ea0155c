"""This module chooses confidence thresholds whose precision on new data is guaranteed.

A threshold that is read off a precision curve fails about half the time, because it is chosen where
the sample happens to look good. Here each threshold is instead a hypothesis to test, as in "Learn
then Test" (Angelopoulos et al. 2021): it is accepted only if an exact binomial test rejects that
its true precision is below the target.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# About this many thresholds are tested.
_STEPS = 100
# A lower target is offered in steps of one point, down to this one.
_LOWEST_OFFER = 50
# An estimate of the labels needed allows for the error probability being split over several starts.
_TYPICAL_STARTS = 4


@dataclass(frozen=True)
class ScoredAnswers:
    """`ScoredAnswers` holds a model's answers on held-out data, as three arrays of one length."""

    scores: np.ndarray
    is_right: np.ndarray
    units: np.ndarray
    """Answers that are not independent, such as the entities of one document, share a number."""

    def __len__(self) -> int:
        return len(self.scores)

    def where(self, mask: np.ndarray) -> "ScoredAnswers":
        """Return the answers that a boolean mask or an array of indices selects."""
        return ScoredAnswers(self.scores[mask], self.is_right[mask], self.units[mask])

    @cached_property
    def ranked(self) -> "ScoredAnswers":
        """Return the answers from the highest score to the lowest."""
        return self.where(np.argsort(-self.scores, kind="stable"))


def fewest_answers(target: float, error_probability: float) -> int:
    """Return how many answers, all of them right, it takes to show a precision of `target`."""
    return math.ceil(math.log(error_probability) / math.log(target))


def guaranteed_threshold(answers: ScoredAnswers, target: float, confidence: float) -> float | None:
    """Return the lowest threshold that is shown to give a precision of at least `target`.

    With probability `confidence` over the sample, the result does have that precision on new data
    of the same kind. It is 0 if every answer may be kept, and None if no threshold can be shown.

    Thresholds are tested from strict to lenient, until one fails. One early mistake would end such
    a sequence, so it is begun at several starting points, which share the error probability
    equally. With many answers, that split also leaves a margin for the sampling error of a later
    test set.
    """
    ranked = answers.ranked
    starts = _starting_sizes(len(ranked), target, 1 - confidence)
    if not starts:
        return None
    # A threshold cannot separate equal scores, so each size moves to the end of its run of them.
    ends = np.flatnonzero(np.append(np.diff(ranked.scores) < 0, True)) + 1
    steps = [*range(starts[0], len(ranked), math.ceil(len(ranked) / _STEPS)), len(ranked)]
    start_sizes = ends[np.searchsorted(ends, starts)]
    sizes = np.union1d(start_sizes, ends[np.searchsorted(ends, steps)])
    level = (1 - confidence) / len(set(start_sizes))
    is_testing = False
    accepted = 0
    for size in sizes.tolist():
        if is_testing or size in start_sizes:
            is_testing = _p_value(ranked.where(np.arange(size)), target) <= level
            accepted = size if is_testing else accepted
    if accepted == len(ranked):
        return 0.0
    return float(ranked.scores[accepted - 1]) if accepted else None


def _starting_sizes(count: int, target: float, error_probability: float) -> list[int]:
    """Return the numbers of answers at which testing starts, each twice the one before.

    The first is the fewest answers that could pass with its share of the error probability.
    """
    sizes: list[int] = []
    while True:
        number = len(sizes) + 1
        first = fewest_answers(target, error_probability / number)
        if first * 2 ** (number - 1) > count:
            return sizes
        sizes = [first * 2**doublings for doublings in range(number)]


def _p_value(answers: ScoredAnswers, target: float) -> float:
    """Return the probability of so few mistakes, if the true precision were only `target`.

    This is the exact binomial test. Where answers come in groups, both counts are first divided by
    the design effect, which is an estimate of how much the grouping inflates the variance.
    """
    from scipy.special import betainc

    right = int(answers.is_right.sum())
    if not right:
        return 1.0
    residuals = answers.is_right - right / len(answers)
    # One made-up mistake that spoils a whole group keeps the estimate cautious while mistakes are
    # few. Without groups, the ratio is exactly 1.
    group_size = np.square(np.bincount(answers.units)).sum() / len(answers)
    grouped_variance = np.square(np.bincount(answers.units, residuals)).sum() + group_size
    design_effect = max(1.0, grouped_variance / (np.square(residuals).sum() + 1))
    wrong = len(answers) - right
    return float(betainc(right / design_effect, wrong / design_effect + 1, target))


def best_promise(
    answers: ScoredAnswers, below: float, confidence: float
) -> tuple[float, float] | None:
    """Return the highest precision under `below` that can be guaranteed, and its threshold."""
    for points in range(math.ceil(round(100 * below, 6)) - 1, _LOWEST_OFFER - 1, -1):
        threshold = guaranteed_threshold(answers, points / 100, confidence)
        if threshold is not None:
            return points / 100, threshold
    return None


def growth_needed(answers: ScoredAnswers, target: float, confidence: float) -> float | None:
    """Estimate how many times as many answers would show `target`, if they were like these.

    Return None if even the most confident answers seem to fall short of it.
    """
    from scipy.special import ndtri

    error_probability = (1 - confidence) / _TYPICAL_STARTS
    fewest = fewest_answers(target, error_probability)
    sizes = np.arange(1, len(answers) + 1)
    mistakes = np.cumsum(~answers.ranked.is_right)
    # Half a mistake is added, since a short run of right answers does not prove that none occur.
    margins = (1 - target) - (mistakes + 0.5) / (sizes + 1)
    if len(answers) and len(answers) < fewest and not mistakes[-1]:
        return fewest / len(answers)
    if not (margins > 0).any():
        return None
    # This is the usual sample size for a test of one proportion, by the normal approximation.
    needed = target * (1 - target) * (ndtri(error_probability) / margins[margins > 0]) ** 2
    return float((needed.clip(min=fewest) / sizes[margins > 0]).min())


def conformal_floor(scores: np.ndarray, rate: float) -> float | None:
    """Return the value that a new score falls below with a probability of at most `rate`.

    This is split conformal prediction. Return None if there are too few scores for that rate.
    """
    rank = math.floor(round(rate * (len(scores) + 1), 9))
    return float(np.sort(scores)[rank - 1]) if rank else None
