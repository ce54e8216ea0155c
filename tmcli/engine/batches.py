"""This module makes training batches that depend only on the seed and the step number.

Resumed training therefore gets the same batches as uninterrupted training.
"""

import math
from collections.abc import Sequence, Sized
from functools import lru_cache
from typing import Generic, Protocol, TypeVar

import numpy as np

T = TypeVar("T")
S = TypeVar("S", bound=Sized)


class Batches(Protocol):
    """A `Batches` object gives the training loop the batch for any step."""

    @property
    def per_epoch(self) -> int:
        """Return the number of steps in one epoch."""

    def at(self, step: int) -> Sequence[Sized]:
        """Return the whole batch for a training step, before it is divided among the processes.

        The `len` of each item in the batch is its number of tokens.
        """


class Shuffled(Generic[T]):
    """`Shuffled` divides items into random batches of at most `size` items, anew in each epoch."""

    def __init__(self, items: Sequence[T], size: int, seed: int) -> None:
        self.per_epoch = math.ceil(len(items) / size)
        self._items = items
        self._seed = seed

    def at(self, step: int) -> list[T]:
        epoch, index = divmod(step, self.per_epoch)
        count = len(self._items)
        # The sizes are evened out, so that no epoch ends on a noisy step of one or two examples.
        start = count * index // self.per_epoch
        stop = count * (index + 1) // self.per_epoch
        return [self._items[i] for i in epoch_order(count, self._seed, epoch)[start:stop].tolist()]


class WeightBalancedBatches(Generic[T]):
    """This class divides items into `count` random batches per epoch, of about equal total weight.

    `weights` gives each item's size. Use this class where the sizes differ widely.
    """

    def __init__(self, items: Sequence[T], weights: Sequence[int], count: int, seed: int) -> None:
        self.per_epoch = min(count, len(items))
        self._items = items
        self._weights = np.array(weights)
        self._seed = seed

    def at(self, step: int) -> list[T]:
        epoch, index = divmod(step, self.per_epoch)
        order = epoch_order(len(self._items), self._seed, epoch)
        ends = np.cumsum(self._weights[order])
        numbers = np.arange(self.per_epoch + 1)
        edges = np.searchsorted(ends, numbers * ends[-1] / self.per_epoch, side="right")
        # Each edge lies past the one before, so that a heavy item leaves no batch empty.
        edges = (
            np.maximum.accumulate(edges - numbers).clip(max=len(order) - self.per_epoch) + numbers
        )
        return [self._items[i] for i in order[edges[index] : edges[index + 1]].tolist()]


class JoinedBatches:
    """A `JoinedBatches` combines several `Batches`, concatenating one batch from each per step.

    An epoch has as many steps as an epoch of the first `Batches`.
    """

    def __init__(self, sources: Sequence[Batches]) -> None:
        self.per_epoch = sources[0].per_epoch
        self._sources = sources

    def at(self, step: int) -> list[Sized]:
        return [item for source in self._sources for item in source.at(step)]


@lru_cache(maxsize=8)
def epoch_order(count: int, seed: int, epoch: int) -> np.ndarray:
    """Return a random permutation of `count` items that depends only on the seed and the epoch."""
    return np.random.default_rng([seed, epoch]).permutation(count)


def split_into_micro_batches(items: Sequence[S], max_tokens: int | None) -> list[Sequence[S]]:
    """Split a batch into micro-batches of at most `max_tokens` tokens, for gradient accumulation.

    An item that is longer than the limit gets a micro-batch to itself. With no limit, the batch
    stays whole.
    """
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
    return list(parts)
