"""This module pads concatenated sequences in groups of similar length, and unpads them again."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.devices import to_device
from tmcli.engine.sequences import Ints

# Another group is worth its extra kernel calls if it saves computing this many attention scores.
_GROUP_COST = {"cpu": 40_000}
_ACCELERATOR_GROUP_COST = 20_000_000


def length_groups(lengths: Ints, heads: int, device: torch.device) -> list[slice]:
    """Split ascending `lengths` into groups of similar length, and return each group's slice.

    Each group will be padded to its longest sequence. A group is split only if the attention
    computation that this saves on padding outweighs the cost of running one more group.
    """
    min_saving = _GROUP_COST.get(device.type, _ACCELERATOR_GROUP_COST) / heads
    areas = lengths**2

    def split_points(start: int, stop: int) -> list[int]:
        saved = np.arange(1, stop - start + 1) * (areas[stop - 1] - areas[start:stop])
        if saved.max() < min_saving:
            return []
        middle = start + int(saved.argmax()) + 1
        return [*split_points(start, middle), middle, *split_points(middle, stop)]

    return [slice(*pair) for pair in pairwise([0, *split_points(0, len(lengths)), len(lengths)])]


def equal_length_groups(lengths: Ints, counts: Ints) -> list[slice]:
    """Return a slice for each run of sequences that are equal in both `lengths` and `counts`."""
    changes = np.flatnonzero((np.diff(lengths) != 0) | (np.diff(counts) != 0)) + 1
    return [slice(*pair) for pair in pairwise([0, *changes.tolist(), len(lengths)])]


class _Gather(torch.autograd.Function):
    """This autograd function pads a batch by indexing, and un-pads the gradient by indexing.

    The usual backward pass would sum the gradients of rows that were selected more than once. No
    sum is needed here, because the only repeats are padding, whose gradient is zero.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, flat_indices: Tensor, padded_indices: Tensor) -> Tensor:
        context.padded_indices = padded_indices
        return rows.index_select(0, flat_indices)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, context.padded_indices), None, None


@dataclass(frozen=True)
class Layout:
    """A `Layout` converts concatenated sequences to a padded form for attention, and back.

    The unpadded (flat) form is a tensor of shape (tokens, hidden size). For the padded form, each
    group of similar-length sequences is padded to the shape (sequences, heads, length, head size).
    The groups are then flattened and concatenated into one matrix of head-sized rows.
    """

    lengths: Ints
    groups: list[slice]
    heads: int
    device: torch.device

    def pad(self, flat: Tensor) -> Tensor:
        """Pad concatenated sequences for attention, and split each token's vector by head.

        `flat` is a tensor of shape (tokens, hidden size). The result is a tensor of shape (rows,
        head size), with a row for each head at each token or padding position. The padding rows are
        not zeros but copies of row 0, so attention must mask them.
        """
        return _Gather.apply(flat.reshape(len(flat) * self.heads, -1), *self._indices)

    def flatten(self, padded: Tensor) -> Tensor:
        """Undo `pad`, and return a tensor of shape (tokens, hidden size) without the padding."""
        return padded.index_select(0, self._indices[1]).view(-1, self.heads * padded.shape[1])

    def blocks(self, padded: Tensor) -> list[Tensor]:
        """Split the output of `pad` into one view for each group of similar-length sequences.

        Each view has the shape (sequences, heads, length, head size).
        """
        parts = padded.split([mask.size for mask in self._token_masks])
        return [
            part.view(*mask.shape, -1) for part, mask in zip(parts, self._token_masks, strict=True)
        ]

    @cached_property
    def needs_padding(self) -> bool:
        """Return whether any group has sequences of different lengths."""
        return any(np.ptp(self.lengths[group]) for group in self.groups)

    def unpadded_blocks(self, flat: Tensor) -> list[Tensor]:
        """Return what `blocks(pad(flat))` would, without a copy, if no group needs padding."""
        shapes = [(group.stop - group.start, self.lengths[group.start]) for group in self.groups]
        parts = flat.split([int(count * length) for count, length in shapes])
        return [
            part.view(*shape, self.heads, flat.shape[1] // self.heads).transpose(1, 2)
            for part, shape in zip(parts, shapes, strict=True)
        ]

    @cached_property
    def biases(self) -> list[Tensor]:
        """Return an additive attention mask for each group of similar-length sequences.

        A mask has the shape (sequences, 1, 1, length), with 0 at tokens and -inf at padding.
        """
        biases = (np.where(mask[:, :1, None], 0, -np.inf) for mask in self._token_masks)
        return [to_device(bias.astype(np.float32), self.device) for bias in biases]

    @cached_property
    def padding(self) -> Tensor:
        """Return the indices of the rows in the output of `pad` that hold padding, not a token."""
        return to_device(np.flatnonzero(~self._is_token), self.device)

    @cached_property
    def offsets(self) -> Tensor:
        """Return the cumulative sequence lengths, from 0: lengths [2, 3] give [0, 2, 5]."""
        return to_device(np.append(0, np.cumsum(self.lengths)).astype(np.int32), self.device)

    @cached_property
    def _token_masks(self) -> list[np.ndarray]:
        """Return a mask for each group of similar-length sequences, which is false at padding.

        Each mask has the shape (sequences, heads, length).
        """
        sizes = (self.lengths[group, None, None] for group in self.groups)
        return [(np.arange(max(s.max(), 1)) < s).repeat(self.heads, axis=1) for s in sizes]

    @cached_property
    def _is_token(self) -> np.ndarray:
        return np.concatenate([mask.ravel() for mask in self._token_masks])

    @cached_property
    def _indices(self) -> tuple[Tensor, Tensor]:
        """Return two index tensors: one that adds padding to a batch, and one that removes it.

        Both select rows of a matrix that has a row for each attention head at each position. That
        is, `padded = unpadded[first]` and `unpadded = padded[second]`.
        """
        starts = np.cumsum(self.lengths) - self.lengths
        rows = []
        for group, mask in zip(self.groups, self._token_masks, strict=True):
            tokens = starts[group, None, None] + np.arange(mask.shape[-1])
            rows.append((tokens * self.heads + np.arange(self.heads)[:, None]).ravel())
        flat_indices = np.where(self._is_token, np.concatenate(rows), 0)
        filled = np.flatnonzero(self._is_token)
        padded_indices = np.empty_like(filled)
        padded_indices[flat_indices[filled]] = filled
        return to_device(flat_indices, self.device), to_device(padded_indices, self.device)
