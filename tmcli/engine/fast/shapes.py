"""Few shapes for bf16 on a CPU, where each new one has a kernel compiled for it."""

from collections.abc import Callable

import torch
from torch import Tensor

_ROWS = 32


def by_rows(layers: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`layers(rows)`, for layers that treat each row alone."""
    filled = rounded_up(rows)
    return layers(rows) if filled is rows else layers(filled)[: len(rows)]


def rounded_up(rows: Tensor) -> Tensor:
    """With rows of zeros added, where that pays."""
    if not (rows.is_cpu and torch.is_autocast_enabled("cpu")):
        return rows
    return torch.nn.functional.pad(rows.bfloat16(), (0, 0, 0, -len(rows) % _ROWS))
