"""This module implements dropout with 16 random bits for each element.

On a CPU, torch's dropout mask costs several times as much.
"""

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16


def keep_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """Return a random 0/1 dropout mask with the shape of `like`, and the factor 1 / (1 - rate).

    Multiplying the kept values by that factor leaves the expected output unchanged.
    """
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    # The seed comes from torch, so that `torch.manual_seed` governs this dropout too.
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(like.numel() // 4 + 1)
    keep = bits.view(np.uint16)[: like.numel()] >= dropped
    # As bytes, the mask is converted to floats in a vectorised loop; as booleans it is not.
    return torch.from_numpy(keep.view(np.uint8)).view(like.shape), _LEVELS / (_LEVELS - dropped)


def add_dropped(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    """Return `residual + dropout(update)`, computed in one fused operation on a CPU."""
    if not rate:
        return residual + update
    if not update.is_cpu:
        return residual + torch.nn.functional.dropout(update, rate)
    keep, scale = keep_mask(update, rate)
    return torch.addcmul(residual, update, keep, value=scale)


class Dropout(torch.nn.Dropout):
    """This is a replacement for `torch.nn.Dropout` that is faster on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        keep, scale = keep_mask(input, self.p)
        return input * keep.to(input.dtype).mul_(scale)
