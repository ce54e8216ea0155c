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


@lru_cache(maxsize=2)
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
