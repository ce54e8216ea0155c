"""This module pools each input's vectors, such as its token states, into a single vector.

The vectors of all inputs in a batch are stacked as the rows of one matrix, without padding.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tmcli.engine.devices import to_device


def pooled(rows: Tensor, sizes: Sequence[int], how: str) -> Tensor:
    """Pool each input's vectors into one, and return a matrix with a row for each input.

    `rows` stacks the vectors of all inputs, and input `i` has `sizes[i]` of them. `how` is `mean`,
    `max`, `cls` (the input's first vector) or `last` (its last vector).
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
    """Apply attention pooling: average each input's vectors, weighted by a softmax of `scores`.

    `rows` stacks the vectors of all inputs, and input `i` has `sizes[i]` of them. `scores` has the
    shape (len(rows), 1). The result has one vector for each input.
    """
    highest = pooled(scores.detach(), sizes, "max")[_input_indices(np.array(sizes), rows)]
    weights = (scores - highest).exp()
    return pooled(rows * weights, sizes, "mean") / pooled(weights, sizes, "mean")


def log_mean_exp(rows: Tensor, sizes: Sequence[int], temperature: float) -> Tensor:
    """Pool each input's vectors into one by a smooth maximum, `t * log(mean(exp(x / t)))`.

    `rows` stacks the vectors of all inputs, and input `i` has `sizes[i]` of them. The result
    approaches the maximum at a low `temperature` t, and the mean at a high one.
    """
    if len(rows) == len(sizes):
        return rows
    scaled = rows.float() / temperature
    highest = pooled(scaled.detach(), sizes, "max")
    weights = (scaled - highest[_input_indices(np.array(sizes), rows)]).exp()
    return temperature * (highest + pooled(weights, sizes, "mean").log())


def _input_indices(counts: np.ndarray, rows: Tensor) -> Tensor:
    """Return the index of the input that each row belongs to: counts [2, 1] give [0, 0, 1].

    `counts` holds each input's number of rows. `rows` only sets the device of the result.
    """
    return to_device(np.arange(len(counts)).repeat(counts), rows.device)
