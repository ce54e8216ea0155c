"""Whether a classifier that says 90% is right nine times in ten, and how to make it so."""

from collections.abc import Callable, Sequence

import numpy as np

_BINS = 10
_POWERS = range(-6, 7)


def best_scale(log_probabilities: np.ndarray, right: np.ndarray) -> float:
    """The factor on the logits, 1 / the temperature, under which `score` best foretells a hit.

    `right` is (examples, labels), true at each example's label. The fit is by squared error: by
    likelihood, a few wrong labels would make every answer seem unsure.
    """
    from scipy.special import softmax

    # Softened as Platt does, or a selection set with no mistake would ask for certainty.
    doubt = 1 / (len(right) + 2)
    hits = np.where(
        right[np.arange(len(right)), log_probabilities.argmax(axis=1)], 1 - doubt, doubt
    )

    def error(power: float) -> float:
        return np.square(
            softmax(np.exp(power) * log_probabilities, axis=1).max(axis=1) - hits
        ).sum()

    return _least(error)


def best_sigmoid_scale(logits: np.ndarray, right: np.ndarray) -> float:
    """The same for labels that are each given or not, by the squared error of all of them."""
    from scipy.special import expit

    doubt = 1 / (len(right) + 2)
    hits = np.where(right, 1 - doubt, doubt)

    def error(power: float) -> float:
        return np.square(expit(np.exp(power) * logits) - hits).sum()

    return _least(error)


def _least(error: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    # The error is flat at both ends, where a search alone could lose its way. Ties go to 1.
    rough = min(sorted(_POWERS, key=abs), key=error)
    return float(np.exp(minimize_scalar(error, bounds=(rough - 1, rough + 1)).x))


def reliability(scores: Sequence[float], right: Sequence[bool]) -> np.ndarray:
    """(bins, 3): mean score, accuracy and share of the examples, in bins of about equal size."""
    claimed = np.array(scores)
    # Equal scores share a bin, or a model that always says the same would seem to err by chance.
    bins = np.searchsorted(np.quantile(claimed, np.arange(1, _BINS) / _BINS), claimed)
    members = (bins == number for number in np.unique(bins))
    return np.array([[claimed[m].mean(), np.array(right)[m].mean(), m.mean()] for m in members])


def calibration_error(scores: Sequence[float], right: Sequence[bool]) -> float:
    """The mean gap between the score of the chosen label and the accuracy at that score."""
    claimed, reached, shares = reliability(scores, right).T
    return float(abs(claimed - reached) @ shares)


def coverage_curve(scores: Sequence[float], right: Sequence[bool]) -> np.ndarray:
    """(thresholds, 3), from high to low: the threshold, the share answered, the accuracy there."""
    order = np.argsort(scores)[::-1]
    ranked, answered = np.array(scores)[order], np.arange(1, len(order) + 1)
    curve = np.stack(
        [ranked, answered / len(order), np.cumsum(np.array(right)[order]) / answered], 1
    )
    return curve[np.append(ranked[1:] < ranked[:-1], True)]
