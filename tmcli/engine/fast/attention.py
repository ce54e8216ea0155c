"""Attention over a flat row of sequences: the only place where a packed batch is padded."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from tmcli.engine.devices import to_device
from tmcli.engine.fast.dropout import keep_mask
from tmcli.engine.sequences import Ints

# A further group pays for its own kernel calls once it saves this many attention scores.
_GROUP_COST = {"cpu": 40_000}
_ACCELERATOR_GROUP_COST = 20_000_000


def length_groups(lengths: Ints, heads: int, device: torch.device) -> list[slice]:
    """Cut ascending `lengths` into runs, each to be padded to its own longest."""
    worth = _GROUP_COST.get(device.type, _ACCELERATOR_GROUP_COST) / heads
    areas = lengths**2

    def cuts(start: int, stop: int) -> list[int]:
        saved = np.arange(1, stop - start + 1) * (areas[stop - 1] - areas[start:stop])
        if saved.max() < worth:
            return []
        middle = start + int(saved.argmax()) + 1
        return [*cuts(start, middle), middle, *cuts(middle, stop)]

    return [slice(*pair) for pair in pairwise([0, *cuts(0, len(lengths)), len(lengths)])]


class _Pad(torch.autograd.Function):
    """A gather whose repeated rows are padding and get no gradient, so its backward is one too."""

    @staticmethod
    def forward(context: Any, rows: Tensor, sources: Tensor, places: Tensor) -> Tensor:
        context.places = places
        return rows.index_select(0, sources)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, context.places), None, None


@dataclass(frozen=True)
class Layout:
    """How the rows of a flat batch map to padded (sequences, heads, length, size) blocks."""

    heads: int
    sources: Tensor
    """For each padded row, the flat (token, head) row that fills it."""
    places: Tensor
    """For each flat (token, head) row, its padded row."""
    biases: list[Tensor]
    """Per group (sequences, 1, 1, length): 0 at tokens and minus infinity at padding."""

    @classmethod
    def of(cls, lengths: Ints, groups: list[slice], heads: int, device: torch.device) -> "Layout":
        starts = np.cumsum(lengths) - lengths
        sources, real, biases = [], [], []
        for group in groups:
            offsets = np.arange(max(lengths[group].max(), 1))
            present = (offsets < lengths[group, None])[:, None]
            rows = (starts[group, None, None] + offsets) * heads + np.arange(heads)[:, None]
            sources.append((rows * present).ravel())
            real.append(np.broadcast_to(present, rows.shape).ravel())
            biases.append(np.where(present, 0, -np.inf).astype(np.float32)[:, None])
        source, filled = np.concatenate(sources), np.flatnonzero(np.concatenate(real))
        places = np.empty_like(filled)
        places[source[filled]] = filled
        moved = [to_device(array, device) for array in (source, places, *biases)]
        return cls(heads, moved[0], moved[1], moved[2:])

    def pad(self, flat: Tensor) -> list[Tensor]:
        """(tokens, width) to one (sequences, heads, length, size) block per group."""
        size = flat.shape[1] // self.heads
        padded = _Pad.apply(flat.reshape(-1, size), self.sources, self.places)
        blocks = padded.split([bias.numel() * self.heads for bias in self.biases])
        return [
            block.view(len(bias), self.heads, -1, size)
            for block, bias in zip(blocks, self.biases, strict=True)
        ]

    def flatten(self, blocks: list[Tensor]) -> Tensor:
        """The inverse of `pad`."""
        size = blocks[0].shape[-1]
        padded = torch.cat([block.reshape(-1, size) for block in blocks])
        return padded.index_select(0, self.places).view(-1, self.heads * size)


def attend(
    query: Tensor, key: Tensor, value: Tensor, asking: Layout, asked: Layout, dropout: float
) -> Tensor:
    """Attention of (queries, width) over (tokens, width), each within its own sequence."""
    blocks = zip(asking.pad(query), asked.pad(key), asked.pad(value), asked.biases, strict=True)
    return asking.flatten([_attend_block(q, k, v, bias, dropout) for q, k, v, bias in blocks])


def _attend_block(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    if not (rate and query.is_cpu):
        return scaled_dot_product_attention(query, key, value, bias.to(query.dtype), rate)
    # The fused CPU kernel has no dropout, and torch's fallback draws its mask slowly.
    scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    keep, scale = keep_mask(scores, rate)
    return ((scores.softmax(-1) * keep) @ value) * scale
