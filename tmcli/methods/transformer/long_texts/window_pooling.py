"""How the windows of a long text make one decision. Exports use this too, so it needs no torch."""

from collections.abc import Sequence

import numpy as np

from tmcli.settings.model_options import WindowPooling

TEMPERATURE = 0.25
"""The temperature of log-sum-exp pooling. At 1, early training would pool almost like a mean, and
never find the deciding window. Stored runs depend on this value."""


def pool_logits(
    logits: np.ndarray, counts: Sequence[int], pooling: WindowPooling, logit_scale: float = 1.0
) -> np.ndarray:
    """Turn (windows, labels) into (texts, labels), given how many windows each text has.

    The log-sum-exp is taken over the number of windows, so that length alone raises no logit and
    multi-label thresholds hold for texts of any length. Calibration multiplies a model's logits by
    `logit_scale`. The temperature follows it, so the pooled logits are multiplied by exactly that.
    """
    if len(logits) == len(counts):
        return logits
    if pooling == "mean":
        return mean_of_windows(logits, counts)
    temperature = TEMPERATURE * logit_scale
    sums = np.logaddexp.reduceat(logits.astype(np.float64) / temperature, _starts(counts))
    return (temperature * (sums - np.log(counts)[:, None])).astype(logits.dtype)


def mean_of_windows(rows: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Return the mean of each text's rows."""
    if len(rows) == len(counts):
        return rows
    sums = np.add.reduceat(rows, _starts(counts), dtype=np.float32)
    return sums / np.array(counts, np.float32)[:, None]


def unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def window_weights(logits: np.ndarray, logit_scale: float = 1.0) -> np.ndarray:
    """Return each window's share in the pooled logit of the best label, for one text."""
    best = pool_logits(logits, [len(logits)], "log-sum-exp", logit_scale).argmax()
    scores = logits[:, best].astype(np.float64) / (TEMPERATURE * logit_scale)
    return np.exp(scores - np.logaddexp.reduce(scores))


def _starts(counts: Sequence[int]) -> np.ndarray:
    return np.cumsum(counts) - counts
