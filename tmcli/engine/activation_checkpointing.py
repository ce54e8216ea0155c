"""Train on one input that is too long for its activations to fit in memory."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tmcli.engine.batches import passes
from tmcli.engine.sequences import Encoded


def in_bounded_memory(
    forward: Callable[[Sequence[Encoded]], Tensor],
    windows: Sequence[Encoded],
    max_tokens: int,
    device: torch.device,
) -> Tensor:
    """Return the rows that `forward` gives, keeping the activations of at most `max_tokens`.

    More tokens than that are run in parts with gradient checkpointing: each part is run again in
    the backward pass. The gradient is the same.
    """
    parts = passes(windows, max_tokens)
    if len(parts) == 1 or not torch.is_grad_enabled():
        return torch.cat([forward(part) for part in parts])

    def forward_part(_: Tensor, number: int) -> Tensor:
        return forward(parts[number])

    # To repeat the dropout masks, torch restores the generators of its arguments' devices.
    on_device = torch.empty(0, device=device)
    return torch.cat(
        [
            checkpoint(forward_part, on_device, number, use_reentrant=False)
            for number in range(len(parts))
        ]
    )
