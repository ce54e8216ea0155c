"""This module computes cross-entropy over a vocabulary without holding all the logits at once."""

from typing import Any

import torch
from torch import Tensor, nn

# A chunk of this many logits stays in the CPU's cache until its gradient has been computed.
_LOGITS_AT_ONCE = 2**21


def summed_word_loss(states: Tensor, decoder: nn.Linear, targets: Tensor) -> Tensor:
    """Return the summed cross-entropy of the logits `decoder(states)` against `targets`.

    `states` is a tensor of shape (positions, hidden size), and `targets` holds the correct token id
    for each position. On a CPU, the logits are computed in chunks, which saves memory.
    """
    if not states.is_cpu:
        return nn.functional.cross_entropy(decoder(states), targets, reduction="sum")
    with torch.autocast("cpu", enabled=False):
        return _ChunkedCrossEntropy.apply(
            states.to(decoder.weight.dtype), decoder.weight, decoder.bias, targets
        )


class _ChunkedCrossEntropy(torch.autograd.Function):
    """This function computes the output layer and its cross-entropy in chunks of rows.

    The gradients are computed in the forward pass, while each chunk's logits are in memory.
    """

    @staticmethod
    def forward(
        context: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
    ) -> Tensor:
        # With a column of ones, the products add the bias and sum its gradient.
        inputs = nn.functional.pad(states, (0, 1), value=1.0)
        table = torch.cat([weight, bias[:, None]], dim=1)
        state_gradient = torch.empty_like(states)
        table_gradient = torch.zeros_like(table)
        loss = states.new_zeros(())
        size = max(256, _LOGITS_AT_ONCE // len(weight))
        chunks = zip(
            inputs.split(size), targets.split(size), state_gradient.split(size), strict=True
        )
        for rows, chunk_targets, chunk_gradient in chunks:
            logits = rows @ table.T
            target_indices = (torch.arange(len(chunk_targets)), chunk_targets)
            loss -= logits[target_indices].sum()
            highest = logits.amax(dim=1)
            errors = torch.softmax(logits, dim=1, out=logits)
            # The log-normaliser comes from the likeliest token, whose probability cannot underflow.
            loss += (highest - errors.amax(dim=1).log()).sum()
            errors[target_indices] -= 1
            torch.mm(errors, weight, out=chunk_gradient)
            table_gradient.addmm_(errors.T, rows)
        context.save_for_backward(state_gradient, table_gradient[:, :-1], table_gradient[:, -1])
        return loss

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return (*(part * gradient for part in context.saved_tensors), None)
