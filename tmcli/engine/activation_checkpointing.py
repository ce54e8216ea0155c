"""This module bounds the memory needed to train on a long input, by gradient checkpointing."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tmcli.engine.batches import split_into_micro_batches
from tmcli.engine.sequences import Encoded


def checkpointed_forward(
    forward: Callable[[Sequence[Encoded]], Tensor],
    windows: Sequence[Encoded],
    max_tokens: int,
    device: torch.device,
) -> Tensor:
    """Return `forward(windows)`, holding the activations of at most `max_tokens` tokens at once.

    `windows` are the tokenised pieces of a long input. If they have more than `max_tokens` tokens
    in all, they are run in groups, and each group is recomputed in the backward pass (gradient
    checkpointing). The output and its gradient stay the same. A single window is never split.
    """
    parts = split_into_micro_batches(windows, max_tokens)
    if len(parts) == 1 or not torch.is_grad_enabled():
        return torch.cat([forward(part) for part in parts])

    def forward_part(_: Tensor, number: int) -> Tensor:
        return forward(parts[number])

    # To repeat the dropout masks, torch restores the random state of each device that holds one of
    # the arguments. So an empty tensor on the device is passed along.
    on_device = torch.empty(0, device=device)
    return torch.cat(
        [
            checkpoint(forward_part, on_device, number, use_reentrant=False)
            for number in range(len(parts))
        ]
    )
