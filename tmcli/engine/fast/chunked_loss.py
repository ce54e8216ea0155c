"""Cross-entropy over a whole vocabulary, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor, nn

# A block's logits stay in the processor's cache from their product to their gradient.
_LOGITS_AT_ONCE = 2**21


def summed_word_loss(states: Tensor, decoder: nn.Linear, targets: Tensor) -> Tensor:
    """`cross_entropy(decoder(states), targets, reduction="sum")`."""
    if not states.is_cpu:
        return nn.functional.cross_entropy(decoder(states), targets, reduction="sum")
    with torch.autocast("cpu", enabled=False):
        return _InBlocks.apply(
            states.to(decoder.weight.dtype), decoder.weight, decoder.bias, targets
        )


class _InBlocks(torch.autograd.Function):
    """The gradients are made in the forward pass, while each block's logits are at hand."""

    @staticmethod
    def forward(
        context: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
    ) -> Tensor:
        # With a column of ones, the products add the bias and sum its gradient.
        inputs = nn.functional.pad(states, (0, 1), value=1.0)
        table = torch.cat([weight, bias[:, None]], dim=1)
        by_state, by_table = torch.empty_like(states), torch.zeros_like(table)
        loss, size = states.new_zeros(()), max(256, _LOGITS_AT_ONCE // len(weight))
        for rows, right, out in zip(
            *(t.split(size) for t in (inputs, targets, by_state)), strict=True
        ):
            logits, answers = rows @ table.T, (torch.arange(len(right)), right)
            loss -= logits[answers].sum()
            highest = logits.amax(dim=1)
            errors = torch.softmax(logits, dim=1, out=logits)
            # The likeliest word gives the normaliser: its chance cannot round to zero.
            loss += (highest - errors.amax(dim=1).log()).sum()
            errors[answers] -= 1
            torch.mm(errors, weight, out=out)
            by_table.addmm_(errors.T, rows)
        context.save_for_backward(by_state, by_table[:, :-1], by_table[:, -1])
        return loss

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return (*(part * gradient for part in context.saved_tensors), None)
