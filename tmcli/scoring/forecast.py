"""This module extrapolates a learning curve, to forecast the score with more labels.

The error is taken to fall as a power of the number of labels, and a little more slowly with each
doubling, since part of it never goes away. The constants were set on dev splits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Each doubling reduces the log of the error by this share of what the one before it did.
_DAMPING = 0.8
# The range is this share of the expected gain, and this multiple of the score's standard error.
_GAIN_UNCERTAINTY = 0.6
_SAMPLING_UNCERTAINTY = 1.3
_LEAST_UNCERTAINTY = 0.005
_STEEPEST_EXPONENT = 0.8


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
    sizes, scores = np.array(curve).T
    slope = np.polyfit(np.log(sizes), np.log((1 - scores).clip(min=0.005)), 1)[0]
    exponent = float(np.clip(-slope, 0, _STEEPEST_EXPONENT))
    forecasts = []
    for doublings in (1, 2):
        steps = sum(_DAMPING**step for step in range(1, doublings + 1))
        expected = 1 - (1 - score) * 2 ** (-exponent * steps)
        half_width = math.hypot(
            _GAIN_UNCERTAINTY * (expected - score),
            _SAMPLING_UNCERTAINTY * standard_error,
            _LEAST_UNCERTAINTY * doublings,
        )
        low, high = max(min(0.0, score), expected - half_width), min(1.0, expected + half_width)
        forecasts.append(Forecast(labels * 2**doublings, expected, low, high))
    return forecasts
