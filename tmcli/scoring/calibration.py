"""This module fits temperature and Platt scaling, and measures the expected calibration error.

A classifier is calibrated if the answers to which it gives 90% are right nine times in ten.
"""

from collections.abc import Callable, Sequence

import numpy as np

_BINS = 10
# The search for a scale starts from the best of these natural logarithms.
_LOG_SCALES = range(-6, 7)


def best_scale(log_probabilities: np.ndarray, is_gold: np.ndarray) -> float:
    """Fit temperature scaling, and return the factor on the logits, which is 1 / the temperature.

    Both arrays have shape (examples, labels), and `is_gold` is true at each example's gold label.
    The fit minimises the squared error between the top probability and whether the top label is
    right. Maximum likelihood would let a few wrong gold labels make every answer look uncertain.
    """
    from scipy.special import softmax

    # The targets are smoothed as in Platt scaling. Otherwise a selection set with no mistake would
    # push every probability to 1.
    smoothing = 1 / (len(is_gold) + 2)
    is_correct = is_gold[np.arange(len(is_gold)), log_probabilities.argmax(axis=1)]
    targets = np.where(is_correct, 1 - smoothing, smoothing)

    def error(log_scale: float) -> float:
        confidences = softmax(np.exp(log_scale) * log_probabilities, axis=1).max(axis=1)
        return np.square(confidences - targets).sum()

    return _scale_of_least_error(error)


def least_log_loss(log_probabilities: np.ndarray, is_gold: np.ndarray) -> float:
    """Return the mean cross-entropy of the gold labels, at the temperature that minimises it.

    Both arrays have shape (examples, labels), and `is_gold` is true at each example's gold label.
    """
    from scipy.special import log_softmax

    def error(log_scale: float) -> float:
        return -log_softmax(np.exp(log_scale) * log_probabilities, axis=1)[is_gold].mean()

    return float(error(np.log(_scale_of_least_error(error))))


def best_sigmoid_scale(logits: np.ndarray, is_gold: np.ndarray) -> float:
    """Fit temperature scaling for a multi-label model, and return 1 / the temperature.

    Both arrays have shape (examples, labels), and `is_gold` is true at each gold label. The fit
    minimises the squared error of every label's sigmoid probability.
    """
    from scipy.special import expit

    smoothing = 1 / (len(is_gold) + 2)
    targets = np.where(is_gold, 1 - smoothing, smoothing)

    def error(log_scale: float) -> float:
        return np.square(expit(np.exp(log_scale) * logits) - targets).sum()

    return _scale_of_least_error(error)


def _scale_of_least_error(error: Callable[[float], float]) -> float:
    """Return the factor on the logits (1 / the temperature) with the least calibration error.

    `error` takes the natural logarithm of a candidate factor, and returns the error to minimise.
    """
    from scipy.optimize import minimize_scalar

    # The error is flat at both extremes, where a local search could get stuck, so a grid search
    # comes first. Ties go to the scale that is nearest to 1.
    rough = min(sorted(_LOG_SCALES, key=abs), key=error)
    return float(np.exp(minimize_scalar(error, bounds=(rough - 1, rough + 1)).x))


def fit_platt_scaling(scores: np.ndarray, is_right: np.ndarray) -> tuple[float, float]:
    """Return the slope and intercept that turn scores into probabilities of being right.

    The slope is positive, so the order of the scores is kept. A weak prior holds the map near the
    identity when there are few answers.
    """
    from scipy.optimize import minimize

    log_odds = _log_odds(scores)

    def loss(parameters: np.ndarray) -> float:
        slope, intercept = parameters
        logits = slope * log_odds + intercept
        prior = (np.log(slope) ** 2 + intercept**2 / 4) / 2
        return float((np.logaddexp(0, logits) - is_right * logits).sum() + prior)

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(0.01, 10), (None, None)]).x
    return float(slope), float(intercept)


def platt_scaled(scores: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Return the probabilities that `fit_platt_scaling`'s slope and intercept give the scores."""
    return np.exp(-np.logaddexp(0, -(slope * _log_odds(scores) + intercept)))


def _log_odds(scores: np.ndarray) -> np.ndarray:
    clipped = scores.clip(1e-15, 1 - 1e-15)
    return np.log(clipped) - np.log1p(-clipped)


def reliability(scores: Sequence[float], right: Sequence[bool]) -> np.ndarray:
    """Return the points of a reliability diagram, as an array of shape (bins, 3).

    `scores` has the probability of each predicted label, and `right` says whether that label is
    correct. The bins are of about equal size, and the columns are a bin's mean probability, its
    accuracy and its share of the examples.
    """
    confidences = np.array(scores)
    is_correct = np.array(right)
    # Equal scores share a bin. Otherwise a model that always gives the same score would look
    # miscalibrated by chance.
    bins = np.searchsorted(np.quantile(confidences, np.arange(1, _BINS) / _BINS), confidences)
    rows = []
    for number in np.unique(bins):
        in_bin = bins == number
        rows.append([confidences[in_bin].mean(), is_correct[in_bin].mean(), in_bin.mean()])
    return np.array(rows)


def calibration_error(scores: Sequence[float], right: Sequence[bool]) -> float:
    """Return the expected calibration error (ECE): the mean gap between confidence and accuracy.

    `scores` has the probability of each predicted label, and `right` says whether that label is
    correct.
    """
    confidences, accuracies, shares = reliability(scores, right).T
    return float(abs(confidences - accuracies) @ shares)


def coverage_curve(scores: Sequence[float], right: Sequence[bool]) -> np.ndarray:
    """Return the coverage and accuracy of a model that abstains below a confidence threshold.

    `scores` has the probability of each predicted label, and `right` says whether that label is
    correct. The result is an array with a row for each distinct score, from high to low. Its
    columns are the threshold, the share of examples that are answered, and the accuracy on those
    examples.
    """
    order = np.argsort(scores)[::-1]
    thresholds = np.array(scores)[order]
    answered = np.arange(1, len(order) + 1)
    accuracies = np.cumsum(np.array(right)[order]) / answered
    curve = np.stack([thresholds, answered / len(order), accuracies], 1)
    is_last_of_its_score = np.append(thresholds[1:] < thresholds[:-1], True)
    return curve[is_last_of_its_score]
