"""How a flat row of sequences maps to padded blocks of like length."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.devices import to_device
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


class _Gather(torch.autograd.Function):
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
    """Flat is (tokens, width). Padded is (rows, size), which is the groups' blocks end to end."""

    lengths: Ints
    groups: list[slice]
    heads: int
    device: torch.device

    def pad(self, flat: Tensor) -> Tensor:
        """The padding repeats the first row."""
        return _Gather.apply(flat.reshape(len(flat) * self.heads, -1), *self._indices)

    def flatten(self, padded: Tensor) -> Tensor:
        return padded.index_select(0, self._indices[1]).view(-1, self.heads * padded.shape[1])

    def blocks(self, padded: Tensor) -> list[Tensor]:
        """A (sequences, heads, length, size) view for each group."""
        parts = padded.split([present.size for present in self._present])
        return [
            part.view(*present.shape, -1)
            for part, present in zip(parts, self._present, strict=True)
        ]

    @cached_property
    def biases(self) -> list[Tensor]:
        """Per group (sequences, 1, 1, length): 0 at tokens and minus infinity at padding."""
        biases = (np.where(present[:, :1, None], 0, -np.inf) for present in self._present)
        return [to_device(bias.astype(np.float32), self.device) for bias in biases]

    @cached_property
    def padding(self) -> Tensor:
        """The padded rows that hold no token."""
        return to_device(np.flatnonzero(~self._filled), self.device)

    @cached_property
    def offsets(self) -> Tensor:
        """Where each sequence starts in the flat row, and where the last ends."""
        return to_device(np.append(0, np.cumsum(self.lengths)).astype(np.int32), self.device)

    @cached_property
    def _present(self) -> list[np.ndarray]:
        """Per group (sequences, heads, length): whether a token is there."""
        sizes = (self.lengths[group, None, None] for group in self.groups)
        return [(np.arange(max(s.max(), 1)) < s).repeat(self.heads, axis=1) for s in sizes]

    @cached_property
    def _filled(self) -> np.ndarray:
        return np.concatenate([present.ravel() for present in self._present])

    @cached_property
    def _indices(self) -> tuple[Tensor, Tensor]:
        """For each padded row its flat (token, head) row, and for each of those its padded row."""
        starts, rows = np.cumsum(self.lengths) - self.lengths, []
        for group, present in zip(self.groups, self._present, strict=True):
            tokens = starts[group, None, None] + np.arange(present.shape[-1])
            rows.append((tokens * self.heads + np.arange(self.heads)[:, None]).ravel())
        sources, filled = np.concatenate(rows) * self._filled, np.flatnonzero(self._filled)
        places = np.empty_like(filled)
        places[sources[filled]] = filled
        return to_device(sources, self.device), to_device(places, self.device)
