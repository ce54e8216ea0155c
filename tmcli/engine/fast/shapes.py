"""This module pads tensors to a multiple of 32 rows, to speed up bf16 on a CPU.

In bf16, torch compiles a CPU kernel for each new tensor shape, so fewer shapes mean less compiling.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_ROW_MULTIPLE = 32


def apply_to_padded_rows(layers: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Return `layers(rows)`, computed on a multiple of 32 rows under bf16 on a CPU, for speed.

    The added rows of zeros are cut from the result, so `layers` must treat each row independently.
    """
    padded = pad_row_count(rows)
    return layers(rows) if padded is rows else layers(padded)[: len(rows)]


def pad_row_count(rows: Tensor) -> Tensor:
    """Append rows of zeros to a matrix, up to a multiple of 32 rows, under bf16 on a CPU.

    The result is then in bf16. In any other case, the matrix is returned unchanged.
    """
    if not (rows.is_cpu and torch.is_autocast_enabled("cpu")):
        return rows
    return torch.nn.functional.pad(rows.bfloat16(), (0, 0, 0, -len(rows) % _ROW_MULTIPLE))
