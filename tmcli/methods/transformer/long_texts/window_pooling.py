"""This module pools the logits or features of a long text's windows into one row for the text.

Exported models use it too, so it does not import torch.
"""

from collections.abc import Sequence

import numpy as np

from tmcli.settings.model_options import WindowPooling

TEMPERATURE = 0.25
"""This is the temperature of the log-sum-exp that pools the logits of a long text's windows.

A window is a chunk of the text. A low temperature pools like a maximum, and a high one like a mean.
At 1, training would fail to single out the window that decides the label. Changing this value would
change the predictions of saved models.
"""


def pool_logits(
    logits: np.ndarray, counts: Sequence[int], pooling: WindowPooling, logit_scale: float = 1.0
) -> np.ndarray:
    """Pool the logits of each text's windows (chunks) into an array of shape (texts, labels).

    `logits` is an array of shape (windows, labels), and `counts` gives each text's number of
    windows. `pooling` is the mean or log-sum-exp. Log-sum-exp averages the exponentials instead of
    summing them, so that a text gets no higher logits just for being long.

    `logit_scale` is the factor by which calibration has already multiplied `logits`. The result is
    the same as pooling the uncalibrated logits and then multiplying by that factor.
    """
    if len(logits) == len(counts):
        return logits
    if pooling == "mean":
        return mean_of_windows(logits, counts)
    temperature = TEMPERATURE * logit_scale
    sums = np.logaddexp.reduceat(logits.astype(np.float64) / temperature, _starts(counts))
    return (temperature * (sums - np.log(counts)[:, None])).astype(logits.dtype)


def mean_of_windows(rows: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Average the vectors of each text's windows (chunks), and return one row for each text.

    `rows` has a row for each window. For example, `counts=[2, 1]` means that the first two rows
    belong to the first text, and the third row to the second text.
    """
    if len(rows) == len(counts):
        return rows
    sums = np.add.reduceat(rows, _starts(counts), dtype=np.float32)
    return sums / np.array(counts, np.float32)[:, None]


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to an L2 norm of 1."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def window_weights(logits: np.ndarray, logit_scale: float = 1.0) -> np.ndarray:
    """Return how much each window (chunk) of a long text counts towards the predicted label.

    `logits` is an array of shape (windows, labels), and the weights sum to 1. `logit_scale` is the
    factor by which calibration has already multiplied the logits.
    """
    best = pool_logits(logits, [len(logits)], "log-sum-exp", logit_scale).argmax()
    scores = logits[:, best].astype(np.float64) / (TEMPERATURE * logit_scale)
    return np.exp(scores - np.logaddexp.reduce(scores))


def _starts(counts: Sequence[int]) -> np.ndarray:
    return np.cumsum(counts) - counts
