"""This module keeps the shapes of bf16 matrix products on a CPU few and fixed.

torch compiles a CPU kernel for each new shape, and kernels add up their terms in different orders.
In fp32 that changes the seventh digit of a result. Rounding to bf16 can carry it into the third.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.sequences import Encoded

_ROW_MULTIPLE = 32
# Larger tiles are a little faster for many texts, but slower than fp32 for a single short one.
_TILE_ROWS = 128


def filler_sequences(batch: Sequence[Encoded]) -> list[Encoded]:
    """Return one-token sequences that round a training batch's sizes up to multiples of 32.

    The sizes are the number of tokens, and the number of `positions` whose states are wanted. The
    caller discards the fillers' states, so they add nothing to any gradient.
    """
    tokens = -sum(map(len, batch)) % _ROW_MULTIPLE
    positions = -sum(len(sequence.positions) for sequence in batch) % _ROW_MULTIPLE
    if positions > tokens:
        tokens += _ROW_MULTIPLE
    ids = batch[0].ids[:1]
    with_position = Encoded(ids, np.zeros(1, np.int64))
    without_position = Encoded(ids, np.zeros(0, np.int64))
    return [with_position] * positions + [without_position] * (tokens - positions)


class TiledLinear:
    """A `TiledLinear` applies a linear layer in bf16 to 128 rows at a time, for inference.

    Every row goes through the same kernel, so a text's answer does not depend on the other texts in
    its batch. It holds a bf16 copy of the weights, since autocast would convert them on each call.
    """

    def __init__(self, linear: nn.Linear) -> None:
        self._weight = linear.weight.detach().bfloat16().T
        self._bias = linear.bias.detach().bfloat16()

    def __call__(self, rows: Tensor) -> Tensor:
        """Map a tensor of shape (rows, inputs) to a bf16 tensor of shape (rows, outputs)."""
        missing = -len(rows) % _TILE_ROWS
        output = self._weight.new_empty(len(rows) + missing, len(self._bias))
        tiles = list(rows.bfloat16().split(_TILE_ROWS))
        tiles[-1] = nn.functional.pad(tiles[-1], (0, 0, 0, missing))
        for tile, output_tile in zip(tiles, output.split(_TILE_ROWS), strict=True):
            torch.addmm(self._bias, tile, self._weight, out=output_tile)
        return output[: len(rows)]
