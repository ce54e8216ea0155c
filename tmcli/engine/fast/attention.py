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
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_layout: Layout,
    key_layout: Layout,
    dropout: float,
) -> Tensor:
    """Attention of (queries, width) over (tokens, width), each within its own sequence."""
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        # In bf16 each new shape of block would have a kernel compiled for it.
        with torch.autocast("cpu", enabled=False):
            return attend(
                query.float(), key.float(), value.float(), query_layout, key_layout, dropout
            )
    if dropout and query.is_cpu:
        return _WithDropout.apply(query, key, value, query_layout, key_layout, dropout)
    # torch's variable-length kernel has no dropout, so training with it stays on padded blocks.
    suits_flash = (
        query.dtype == torch.bfloat16 and query.shape[1] // key_layout.heads in _FLASH_SIZES
    )
    if query.is_cuda and suits_flash and not dropout:
        return attend_unpadded(query, key, value, query_layout, key_layout)
    return attend_in_blocks(query, key, value, query_layout, key_layout, dropout)


def attend_unpadded(
    query: Tensor, key: Tensor, value: Tensor, query_layout: Layout, key_layout: Layout
) -> Tensor:
    q, k, v = (flat.view(len(flat), key_layout.heads, -1) for flat in (query, key, value))
    longest = int(query_layout.lengths.max()), int(key_layout.lengths.max())
    attended: Any = varlen_attn(q, k, v, query_layout.offsets, key_layout.offsets, *longest)
    return attended.flatten(1)


def attend_in_blocks(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_layout: Layout,
    key_layout: Layout,
    dropout: float,
) -> Tensor:
    sides = ((query_layout, query), (key_layout, key), (key_layout, value))
    blocks = (layout.blocks(layout.pad(flat)) for layout, flat in sides)
    attended = [
        scaled_dot_product_attention(q, k, v, bias.to(q.dtype), dropout).flatten(0, 2)
        for q, k, v, bias in zip(*blocks, key_layout.biases, strict=True)
    ]
    return query_layout.flatten(torch.cat(attended))


class _WithDropout(torch.autograd.Function):
    """The fused CPU kernel has no dropout, and autograd over its parts copies each block often."""

    @staticmethod
    def forward(
        context: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        query_layout: Layout,
        key_layout: Layout,
        rate: float,
    ) -> Tensor:
        padded = [query_layout.pad(query), key_layout.pad(key), key_layout.pad(value)]
        attended, weights = torch.empty_like(padded[0]), []
        blocks = _stacks([query_layout, key_layout, key_layout, query_layout], [*padded, attended])
        for (q, k, v, out), bias in zip(blocks, key_layout.biases, strict=True):
            bias = bias.repeat_interleave(key_layout.heads, dim=0)[:, 0]
            whole = torch.baddbmm(bias, q, k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1)
            keep, context.scale = keep_mask(whole, rate)
            kept = keep.to(whole.dtype).mul_(whole)
            out.baddbmm_(kept, v, beta=0, alpha=context.scale)
            weights += [whole, kept]
        context.layouts = query_layout, key_layout
        context.save_for_backward(*padded, *weights)
        return query_layout.flatten(attended)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (query_layout, key_layout), saved = context.layouts, context.saved_tensors
        padded, wholes, kepts = saved[:3], saved[3::2], saved[4::2]
        layouts, wanted = [query_layout, key_layout, key_layout], [*map(torch.empty_like, padded)]
        above = query_layout.pad(gradient).index_fill_(0, query_layout.padding, 0)
        blocks = _stacks([*layouts, *layouts, query_layout], [*padded, *wanted, above])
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
