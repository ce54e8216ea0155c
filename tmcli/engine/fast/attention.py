"""Attention over a flat row of sequences: the only place where a packed batch is padded."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

from tmcli.engine.fast.dropout import keep_mask
from tmcli.engine.fast.layout import Layout

_FLASH_SIZES = range(8, 257, 8)


def attend(
    query: Tensor, key: Tensor, value: Tensor, asking: Layout, asked: Layout, dropout: float
) -> Tensor:
    """Attention of (queries, width) over (tokens, width), each within its own sequence."""
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        # In bf16 each new shape of block would have a kernel compiled for it.
        with torch.autocast("cpu", enabled=False):
            return attend(query.float(), key.float(), value.float(), asking, asked, dropout)
    if dropout and query.is_cpu:
        return _WithDropout.apply(query, key, value, asking, asked, dropout)
    # torch's variable-length kernel has no dropout, so training with it stays on padded blocks.
    suits_flash = query.dtype == torch.bfloat16 and query.shape[1] // asked.heads in _FLASH_SIZES
    if query.is_cuda and suits_flash and not dropout:
        return attend_unpadded(query, key, value, asking, asked)
    return attend_in_blocks(query, key, value, asking, asked, dropout)


def attend_unpadded(
    query: Tensor, key: Tensor, value: Tensor, asking: Layout, asked: Layout
) -> Tensor:
    q, k, v = (flat.view(len(flat), asked.heads, -1) for flat in (query, key, value))
    longest = int(asking.lengths.max()), int(asked.lengths.max())
    attended: Any = varlen_attn(q, k, v, asking.offsets, asked.offsets, *longest)
    return attended.flatten(1)


def attend_in_blocks(
    query: Tensor, key: Tensor, value: Tensor, asking: Layout, asked: Layout, dropout: float
) -> Tensor:
    sides = ((asking, query), (asked, key), (asked, value))
    blocks = (layout.blocks(layout.pad(flat)) for layout, flat in sides)
    attended = [
        scaled_dot_product_attention(q, k, v, bias.to(q.dtype), dropout).flatten(0, 2)
        for q, k, v, bias in zip(*blocks, asked.biases, strict=True)
    ]
    return asking.flatten(torch.cat(attended))


class _WithDropout(torch.autograd.Function):
    """The fused CPU kernel has no dropout, and autograd over its parts copies each block often."""

    @staticmethod
    def forward(
        context: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        asking: Layout,
        asked: Layout,
        rate: float,
    ) -> Tensor:
        padded = [asking.pad(query), asked.pad(key), asked.pad(value)]
        attended, weights = torch.empty_like(padded[0]), []
        blocks = _stacks([asking, asked, asked, asking], [*padded, attended])
        for (q, k, v, out), bias in zip(blocks, asked.biases, strict=True):
            bias = bias.repeat_interleave(asked.heads, dim=0)[:, 0]
            whole = torch.baddbmm(bias, q, k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1)
            keep, context.scale = keep_mask(whole, rate)
            kept = keep.to(whole.dtype).mul_(whole)
            out.baddbmm_(kept, v, beta=0, alpha=context.scale)
            weights += [whole, kept]
        context.layouts = asking, asked
        context.save_for_backward(*padded, *weights)
        return asking.flatten(attended)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (asking, asked), saved = context.layouts, context.saved_tensors
        padded, wholes, kepts = saved[:3], saved[3::2], saved[4::2]
        layouts, wanted = [asking, asked, asked], [*map(torch.empty_like, padded)]
        above = asking.pad(gradient).index_fill_(0, asking.padding, 0)
        blocks = _stacks([*layouts, *layouts, asking], [*padded, *wanted, above])
        for (q, k, v, dq, dk, dv, out), whole, kept in zip(blocks, wholes, kepts, strict=True):
            dv.baddbmm_(kept.mT, out, beta=0, alpha=context.scale)
            # Softmax's gradient is w * g - w * sum(w * g), and `kept` holds the mask in w * g.
            scores = (out @ v.mT).mul_(kept)
            scores.addcmul_(whole, scores.sum(-1, keepdim=True), value=-1)
            scale = context.scale * q.shape[-1] ** -0.5
            dq.baddbmm_(scores, k, beta=0, alpha=scale)
            dk.baddbmm_(scores.mT, q, beta=0, alpha=scale)
        return (*map(Layout.flatten, layouts, wanted), None, None, None)


def _stacks(layouts: list[Layout], padded: list[Tensor]) -> list[list[Tensor]]:
    """For each group, a (sequences * heads, length, size) view of each padded tensor."""
    groups = zip(*map(Layout.blocks, layouts, padded), strict=True)
    return [[block.flatten(0, 1) for block in blocks] for blocks in groups]
