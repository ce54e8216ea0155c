"""Dropout from 16 random bits an element: on a CPU, torch's own mask costs several times more."""

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16


def keep_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """A 0/1 mask shaped as `like`, and the scale that keeps the expected value."""
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    # Seeded from torch, so that `torch.manual_seed` governs this path as it does the stock one.
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(like.numel() // 4 + 1)
    keep = bits.view(np.uint16)[: like.numel()] >= dropped
    # As bytes, the mask is converted to floats in a vectorised loop; as booleans it is not.
    return torch.from_numpy(keep.view(np.uint8)).view(like.shape), _LEVELS / (_LEVELS - dropped)


def add_dropped(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    """`residual + dropout(update)`, in one pass on a CPU."""
    if not rate:
        return residual + update
    if not update.is_cpu:
        return residual + torch.nn.functional.dropout(update, rate)
    keep, scale = keep_mask(update, rate)
    return torch.addcmul(residual, update, keep, value=scale)


class Dropout(torch.nn.Dropout):
    """For the stock modules that call their own dropout."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        keep, scale = keep_mask(input, self.p)
        return input * keep.to(input.dtype).mul_(scale)
