"""Batches as a pure function of the step, which is what makes a resumed run exact."""

import math
from collections.abc import Sequence, Sized
from functools import lru_cache
from typing import Generic, Protocol, TypeVar

import numpy as np

T = TypeVar("T")
S = TypeVar("S", bound=Sized)


class Batches(Protocol):
    @property
    def per_epoch(self) -> int:
        """The number of steps in one pass over the data."""

    def at(self, step: int) -> Sequence[Sized]:
        """The whole batch of a step, over all processes. An item's length is its tokens."""


class Shuffled(Generic[T]):
    """Random batches of a list, in a new order each epoch."""

    def __init__(self, items: Sequence[T], size: int, seed: int) -> None:
        self.per_epoch = math.ceil(len(items) / size)
        self._items, self._seed = items, seed

    def at(self, step: int) -> list[T]:
        epoch, index = divmod(step, self.per_epoch)
        count = len(self._items)
        # Even sizes, so that no epoch ends on a noisy step of one or two examples.
        start, stop = (count * edge // self.per_epoch for edge in (index, index + 1))
        return [self._items[i] for i in epoch_order(count, self._seed, epoch)[start:stop].tolist()]


class ByWeight(Generic[T]):
    """Random batches of about equal weight, for items whose sizes differ widely."""

    def __init__(self, items: Sequence[T], weights: Sequence[int], count: int, seed: int) -> None:
        self.per_epoch = min(count, len(items))
        self._items, self._weights, self._seed = items, np.array(weights), seed

    def at(self, step: int) -> list[T]:
        epoch, index = divmod(step, self.per_epoch)
        order = epoch_order(len(self._items), self._seed, epoch)
        ends, numbers = np.cumsum(self._weights[order]), np.arange(self.per_epoch + 1)
        edges = np.searchsorted(ends, numbers * ends[-1] / self.per_epoch, side="right")
        # Each edge lies past the one before, so that a heavy item leaves no batch empty.
        edges = (
            np.maximum.accumulate(edges - numbers).clip(max=len(order) - self.per_epoch) + numbers
        )
        return [self._items[i] for i in order[edges[index] : edges[index + 1]].tolist()]


class Joined:
    """Each step takes a batch from every source. The first sets the length of an epoch."""

    def __init__(self, sources: Sequence[Batches]) -> None:
        self.per_epoch, self._sources = sources[0].per_epoch, sources

    def at(self, step: int) -> list[Sized]:
        return [item for source in self._sources for item in source.at(step)]


@lru_cache(maxsize=8)
def epoch_order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def passes(items: Sequence[S], max_tokens: int | None) -> list[Sequence[S]]:
    """Split a batch that is too large for one pass through the network."""
    if max_tokens is None:
        return [items]
    parts: list[list[S]] = [[]]
    tokens = 0
    for item in items:
        if parts[-1] and tokens + len(item) > max_tokens:
            parts.append([])
            tokens = 0
        parts[-1].append(item)
        tokens += len(item)
    return [*parts]
