"""This module pools the rows of several concatenated inputs into one row for each input."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tmcli.engine.devices import to_device


def pooled(rows: Tensor, sizes: Sequence[int], how: str) -> Tensor:
    """Pool each input's rows into one, from (sum(sizes), width) to (len(sizes), width).

    `how` is `mean`, `max`, `cls` (the input's first row) or `last` (its last row).
    """
    counts = np.array(sizes)
    if how == "cls":
        return rows[to_device(counts.cumsum() - counts, rows.device)]
    if how == "last":
        return rows[to_device(counts.cumsum() - 1, rows.device)]
    input_indices = _input_indices(counts, rows)
    zeros = rows.new_zeros(len(counts), rows.shape[1])
    if how == "mean":
        return zeros.index_add(0, input_indices, rows) / to_device(counts, rows.device)[:, None]
    return zeros.scatter_reduce(
        0, input_indices[:, None].expand_as(rows), rows, "amax", include_self=False
    )


def attention_pooled(rows: Tensor, scores: Tensor, sizes: Sequence[int]) -> Tensor:
    """Apply attention pooling: average each input's rows, weighted by a softmax of their scores.

    `rows` is (sum(sizes), width), `scores` is (sum(sizes), 1), and the result is (len(sizes),
    width).
    """
    highest = pooled(scores.detach(), sizes, "max")[_input_indices(np.array(sizes), rows)]
    weights = (scores - highest).exp()
    return pooled(rows * weights, sizes, "mean") / pooled(weights, sizes, "mean")


def log_mean_exp(rows: Tensor, sizes: Sequence[int], temperature: float) -> Tensor:
    """Pool each input's rows by a smooth maximum, from (sum(sizes), width) to (len(sizes), width).

    The result approaches the maximum at a low temperature, and the mean at a high one.
    """
    if len(rows) == len(sizes):
        return rows
    scaled = rows.float() / temperature
    highest = pooled(scaled.detach(), sizes, "max")
    weights = (scaled - highest[_input_indices(np.array(sizes), rows)]).exp()
    return temperature * (highest + pooled(weights, sizes, "mean").log())


def _input_indices(counts: np.ndarray, rows: Tensor) -> Tensor:
    """Return the index of the input that each row belongs to, given each input's count of rows."""
    return to_device(np.arange(len(counts)).repeat(counts), rows.device)
