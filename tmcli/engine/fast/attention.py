"""This module computes attention for a packed batch: sequences concatenated without padding.

Where an attention kernel needs padding, the batch is padded for that computation only.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

from tmcli.engine.fast.dropout import keep_mask
from tmcli.engine.fast.layout import Layout

_FLASH_HEAD_SIZES = range(8, 257, 8)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_layout: Layout,
    key_layout: Layout,
    dropout: float,
    biases: list[Tensor] | None = None,
) -> Tensor:
    """Compute multi-head attention for concatenated sequences, each attending only to itself.

    `query` and the result are tensors of shape (total queries, hidden size). `key` and `value` have
    shape (total tokens, hidden size). `query_layout` gives each sequence's number of queries, and
    `key_layout` its number of keys. `biases` can replace the additive masks of `key_layout`. The
    fastest suitable kernel is used.
    """
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        # In bf16, the CPU would compile a kernel for each new shape of block.
        with torch.autocast("cpu", enabled=False):
            return attend(
                query.float(), key.float(), value.float(), query_layout, key_layout, dropout, biases
            )
    needs_padding = query_layout.needs_padding or key_layout.needs_padding
    if query.is_cpu and not (dropout or needs_padding):
        return _attend_in_equal_blocks(query, key, value, query_layout, key_layout, biases)
    if biases:
        return attend_in_blocks(query, key, value, query_layout, key_layout, dropout, biases)
    if dropout and query.is_cpu:
        return _AttentionWithDropout.apply(query, key, value, query_layout, key_layout, dropout)
    # torch's variable-length kernel has no dropout, so training with it stays on padded blocks.
    if query.is_cuda and not dropout and suits_flash(query, key_layout.heads):
        return attend_unpadded(query, key, value, query_layout, key_layout)
    return attend_in_blocks(query, key, value, query_layout, key_layout, dropout)


def suits_flash(query: Tensor, heads: int) -> bool:
    """Return whether flash attention can take these queries. Windows builds of torch lack it."""
    has_shape = query.dtype == torch.bfloat16 and query.shape[1] // heads in _FLASH_HEAD_SIZES
    return has_shape and torch.backends.cuda.is_flash_attention_available()


def attend_unpadded(
    query: Tensor, key: Tensor, value: Tensor, query_layout: Layout, key_layout: Layout
) -> Tensor:
    """Compute attention for concatenated sequences, each attending only to itself.

    This uses the variable-length CUDA kernel, which needs no padding and has no dropout. The
    arguments and the result are as for `attend`.
    """
    q, k, v = (flat.view(len(flat), key_layout.heads, -1) for flat in (query, key, value))
    max_queries = int(query_layout.lengths.max())
    max_keys = int(key_layout.lengths.max())
    attended: Any = varlen_attn(
        q, k, v, query_layout.offsets, key_layout.offsets, max_queries, max_keys
    )
    return attended.flatten(1)


def attend_in_blocks(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_layout: Layout,
    key_layout: Layout,
    dropout: float,
    biases: list[Tensor] | None = None,
) -> Tensor:
    """Compute attention for concatenated sequences, each attending only to itself.

    Sequences of similar length are padded into one block, and each block is computed separately.
    The arguments and the result are as for `attend`.
    """
    inputs = ((query_layout, query), (key_layout, key), (key_layout, value))
    blocks = (layout.blocks(layout.pad(flat)) for layout, flat in inputs)
    # The MPS kernel refuses dropout if its inputs need no gradient, as in a frozen layer.
    kernel = _plain_attention if dropout and _is_mps(query) else scaled_dot_product_attention
    attended = [
        kernel(q, k, v, bias.to(q.dtype), dropout).flatten(0, 2)
        for q, k, v, bias in zip(*blocks, biases or key_layout.biases, strict=True)
    ]
    return query_layout.flatten(torch.cat(attended))


def _attend_in_equal_blocks(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_layout: Layout,
    key_layout: Layout,
    biases: list[Tensor] | None,
) -> Tensor:
    """Compute attention without dropout, where the sequences of each group have the same length.

    Nothing is padded or masked, so a sequence's result does not depend on the other sequences.
    """
    blocks = zip(
        query_layout.unpadded_blocks(query),
        key_layout.unpadded_blocks(key),
        key_layout.unpadded_blocks(value),
        strict=True,
    )
    attended = []
    for group, (q, k, v) in enumerate(blocks):
        if q.numel():
            block = scaled_dot_product_attention(q, k, v, biases[group] if biases else None)
            attended.append(block.transpose(1, 2).flatten(0, 1))
    return torch.cat(attended).flatten(1) if attended else query


def _is_mps(tensor: Tensor) -> bool:
    return tensor.device.type == "mps"


def _plain_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, dropout: float) -> Tensor:
    probabilities = (q @ k.mT * q.shape[-1] ** -0.5 + bias).softmax(dim=-1)
    return torch.nn.functional.dropout(probabilities, dropout) @ v


class _AttentionWithDropout(torch.autograd.Function):
    """This function computes attention with dropout on a CPU, and has its own backward pass.

    The fused CPU kernel has no dropout, and autograd over the separate operations would copy each
    block many times.
    """

    @staticmethod
    def forward(
        context: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        query_layout: Layout,
        key_layout: Layout,
        dropout: float,
    ) -> Tensor:
        padded = [query_layout.pad(query), key_layout.pad(key), key_layout.pad(value)]
        attended = torch.empty_like(padded[0])
        weights = []
        blocks = _blocks_by_group(
            [query_layout, key_layout, key_layout, query_layout], [*padded, attended]
        )
        for (q, k, v, out), bias in zip(blocks, key_layout.biases, strict=True):
            bias = bias.repeat_interleave(key_layout.heads, dim=0)[:, 0]
            probabilities = torch.baddbmm(bias, q, k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1)
            keep, context.scale = keep_mask(probabilities, dropout)
            kept = keep.to(probabilities.dtype).mul_(probabilities)
            out.baddbmm_(kept, v, beta=0, alpha=context.scale)
            weights += [probabilities, kept]
        context.layouts = query_layout, key_layout
        context.save_for_backward(*padded, *weights)
        return query_layout.flatten(attended)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query_layout, key_layout = context.layouts
        saved = context.saved_tensors
        # The padded query, key and value are followed by each group's attention probabilities,
        # before and after dropout.
        padded = saved[:3]
        weights = zip(saved[3::2], saved[4::2], strict=True)
        layouts = [query_layout, key_layout, key_layout]
        input_gradients = [torch.empty_like(tensor) for tensor in padded]
        output_gradient = query_layout.pad(gradient).index_fill_(0, query_layout.padding, 0)
        blocks = _blocks_by_group(
            [*layouts, *layouts, query_layout], [*padded, *input_gradients, output_gradient]
        )
        for (q, k, v, dq, dk, dv, d_out), (probabilities, kept) in zip(
            blocks, weights, strict=True
        ):
            dv.baddbmm_(kept.mT, d_out, beta=0, alpha=context.scale)
            # For probabilities p with gradient g, the scores' gradient is p * g - p * sum(p * g).
            # Multiplying by `kept` applies both p and the dropout mask.
            d_scores = (d_out @ v.mT).mul_(kept)
            d_scores.addcmul_(probabilities, d_scores.sum(-1, keepdim=True), value=-1)
            scale = context.scale * q.shape[-1] ** -0.5
            dq.baddbmm_(d_scores, k, beta=0, alpha=scale)
            dk.baddbmm_(d_scores.mT, q, beta=0, alpha=scale)
        return (*map(Layout.flatten, layouts, input_gradients), None, None, None)


def _blocks_by_group(layouts: list[Layout], padded: list[Tensor]) -> list[list[Tensor]]:
    """Split padded attention tensors, such as queries, keys and values, by group of sequences.

    A group is a set of sequences that are padded to the same length. `layouts[i]` says where the
    groups lie in `padded[i]`. In the result, item `[g][i]` is group `g`'s part of `padded[i]`, as a
    tensor of shape (sequences * heads, length, head size).
    """
    groups = zip(*map(Layout.blocks, layouts, padded), strict=True)
    return [[block.flatten(0, 1) for block in blocks] for blocks in groups]
