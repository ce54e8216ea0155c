"""From the rows of several inputs, lying end to end, to one row for each input."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tmcli.engine.devices import to_device


def pooled(rows: Tensor, sizes: Sequence[int], how: str) -> Tensor:
    """From (sum(sizes), width) to (len(sizes), width): `mean`, `max`, `cls` (first) or `last`."""
    counts = np.array(sizes)
    if how in ("cls", "last"):
        return rows[to_device(counts.cumsum() - (counts if how == "cls" else 1), rows.device)]
    owners, empty = _owners(counts, rows), rows.new_zeros(len(counts), rows.shape[1])
    if how == "mean":
        return empty.index_add(0, owners, rows) / to_device(counts, rows.device)[:, None]
    return empty.scatter_reduce(
        0, owners[:, None].expand_as(rows), rows, "amax", include_self=False
    )


def attended(rows: Tensor, scores: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each input's mean, weighted by the softmax of its `scores`, which are (sum(sizes), 1)."""
    highest = pooled(scores.detach(), sizes, "max")[_owners(np.array(sizes), rows)]
    weights = (scores - highest).exp()
    return pooled(rows * weights, sizes, "mean") / pooled(weights, sizes, "mean")


def log_mean_exp(rows: Tensor, sizes: Sequence[int], temperature: float) -> Tensor:
    """Pool each input's rows by a soft maximum, which nears the mean as the temperature grows."""
    if len(rows) == len(sizes):
        return rows
    scaled = rows.float() / temperature
    highest = pooled(scaled.detach(), sizes, "max")
    weights = (scaled - highest[_owners(np.array(sizes), rows)]).exp()
    return temperature * (highest + pooled(weights, sizes, "mean").log())


def _owners(counts: np.ndarray, rows: Tensor) -> Tensor:
    return to_device(np.arange(len(counts)).repeat(counts), rows.device)
