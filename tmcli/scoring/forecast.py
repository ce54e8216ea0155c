"""This module extrapolates a learning curve, to forecast the score with more labels.

The log odds of the score are taken to grow linearly with the log of the number of labels. For a
high score, that is the usual power law of the error. The constants were set on dev splits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Part of the error never goes away, so a second doubling gains this share of the first.
_DAMPING = 0.8
# The range combines this share of the expected gain with this multiple of the standard error.
_GAIN_UNCERTAINTY = 0.65
_SAMPLING_UNCERTAINTY = 1.5
_LEAST_UNCERTAINTY = 0.005
_STEEPEST_SLOPE = 1.0
_SCORE_LIMITS = (0.02, 0.995)


@dataclass(frozen=True)
class Forecast:
    """A `Forecast` is the score to expect from this many labels, with a likely range."""

    labels: int
    score: float
    low: float
    high: float


def forecast(
    curve: Sequence[tuple[int, float]], labels: int, score: float, standard_error: float
) -> list[Forecast]:
    """Return the forecasts for two and four times the `labels` that gave `score`.

    `curve` has (labels, score) points of at least two sizes. Only its slope is used, so it may come
    from a cheaper method. A perfect score is 1.
    """
    from scipy.special import expit, logit

    sizes, scores = np.array(curve).T
    fitted = np.polyfit(np.log2(sizes), logit(scores.clip(*_SCORE_LIMITS)), 1)[0]
    slope = np.clip(fitted, 0, _STEEPEST_SLOPE)
    forecasts = []
    for doublings, steps in ((1, 1.0), (2, 1 + _DAMPING)):
        expected = float(expit(logit(np.clip(score, *_SCORE_LIMITS)) + slope * steps))
        half_width = math.hypot(
            _GAIN_UNCERTAINTY * (expected - score),
            _SAMPLING_UNCERTAINTY * standard_error,
            _LEAST_UNCERTAINTY * doublings,
        )
        low, high = max(0.0, expected - half_width), min(1.0, expected + half_width)
        forecasts.append(Forecast(labels * 2**doublings, expected, low, high))
    return forecasts
