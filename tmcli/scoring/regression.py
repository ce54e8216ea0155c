"""This module computes the regression metrics: Spearman, Pearson, MAE and RMSE."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tmcli.scoring import bootstrap
from tmcli.scoring.bootstrap import Interval

# Below this variance, standardised values or ranks differ by rounding alone.
_LEAST_VARIANCE = 1e-9


def score_values(gold: Sequence[float], predicted: Sequence[float]) -> dict[str, Any]:
    """Return the Spearman and Pearson correlations, MAE and RMSE of predicted against gold values.

    A correlation is 0 if the gold values or the predicted values are all equal.
    """
    truth, guess = np.array(gold, np.float64), np.array(predicted, np.float64)
    errors = guess - truth
    return {
        "n": len(truth),
        "spearman": float(correlation(rank_moments(gold, predicted).sum(axis=0))),
        "pearson": float(correlation(_moments(truth, guess).sum(axis=0))),
        "mae": float(np.abs(errors).mean()),
        "rmse": float(np.sqrt(np.square(errors).mean())),
    }


def rank_moments(gold: Sequence[float], predicted: Sequence[float]) -> np.ndarray:
    """Return an array with the row (1, x, y, x², y², xy) for each example, for Spearman's rho.

    x is the z-score of the gold value's rank, and y is that of the predicted value's rank.
    `correlation` turns the column sums into the coefficient. The ranks stay fixed when the
    bootstrap resamples the rows.
    """
    return _moments(_ranks(gold), _ranks(predicted))


def correlation(sums: np.ndarray) -> np.ndarray:
    """Return Pearson's coefficient from sums of 1, x, y, x², y² and xy on the last axis."""
    count, *moments = np.moveaxis(sums, -1, 0)
    x, y, xx, yy, xy = (moment / count for moment in moments)
    x_variance, y_variance = xx - x**2, yy - y**2
    varies = (x_variance > _LEAST_VARIANCE) & (y_variance > _LEAST_VARIANCE)
    spread = np.sqrt(np.where(varies, x_variance * y_variance, 1.0))
    return np.where(varies, (xy - x * y) / spread, 0.0).clip(-1.0, 1.0)


def correlation_interval(moments: np.ndarray) -> Interval:
    """Return a 95% confidence interval for the correlation of gold values x and predictions y.

    `moments` holds the sums of 1, x, y, x², y² and xy, in one row for each example or group.
    `bootstrap.interval` needs a metric from 0 to 1, so it is given (r + 1) / 2 for a correlation r,
    and the ends of its interval are converted back to correlations.
    """
    low, high = bootstrap.interval(moments, lambda sums: (correlation(sums) + 1) / 2)
    return 2 * low - 1, 2 * high - 1


def _ranks(values: Sequence[float]) -> np.ndarray:
    """Return each value's rank. Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[inverse]


def _moments(gold: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    x, y = _standardised(gold), _standardised(predicted)
    return np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])


def _standardised(values: np.ndarray) -> np.ndarray:
    """Return the values as z-scores, or zeros if they are all equal.

    Sums of squares of large raw values, such as timestamps, would lose precision.
    """
    if values.min() == values.max():
        return np.zeros(len(values))
    return (values - values.mean()) / values.std()
