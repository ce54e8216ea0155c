"""Interpolated Kneser-Ney with three discounts (Chen and Goodman, 1998), in sorted arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from tmcli.pretraining.left_to_right.lexicon import histories, preceding

_FILE = "ngram.safetensors"
_SMALL_DISCOUNTS = np.array([0.5, 1.0, 1.5])


@dataclass(frozen=True)
class _Level:
    """All histories of one length. A history's number is its place in `keys`."""

    keys: np.ndarray
    """The number of the history without its oldest word, times the vocabulary, plus that word."""
    left_over: np.ndarray
    """For each history, the probability that it leaves to the level below."""
    grams: np.ndarray
    """A history's number times the vocabulary, plus a word that followed it."""
    shares: np.ndarray


@dataclass(frozen=True)
class KneserNey:
    levels: list[_Level]
    size: int

    @classmethod
    def count(cls, stream: np.ndarray, order: int, size: int) -> "KneserNey":
        keys, numbers = [np.zeros(1, np.int64)], [np.zeros(len(stream), np.int64)]
        for older in histories(preceding(stream), order - 1).T:
            found, places = np.unique(numbers[-1] * size + older, return_inverse=True)
            keys.append(found)
            numbers.append(places)
        levels, rows = [], np.arange(len(stream))
        for known, history in zip(keys[::-1], numbers[::-1], strict=True):
            grams, firsts, counts = np.unique(
                history[rows] * size + stream[rows], return_index=True, return_counts=True
            )
            # The level below counts each gram once: in how many contexts, not how often.
            rows = rows[firsts]
            owners, taken = grams // size, _discounts(counts)[counts.clip(max=3) - 1]
            totals = np.bincount(owners, counts)
            left_over = np.bincount(owners, taken) / totals
            shares = (counts - taken) / totals[owners]
            levels.append(_Level(known, left_over.astype("f4"), grams, shares.astype("f4")))
        return cls(levels[::-1], size)

    def losses(self, documents: Sequence[np.ndarray]) -> Iterator[tuple[int, float]]:
        """Each document's index, and its words' summed negative log-probability."""
        stream, lengths = np.concatenate(documents), np.array([*map(len, documents)])
        chances = self._chances(self._histories(preceding(stream)), stream)
        return enumerate(np.add.reduceat(-np.log(chances), np.cumsum(lengths) - lengths).tolist())

    def next_chances(self, read: np.ndarray) -> np.ndarray:
        return self._chances(self._histories(read)[-1:], np.arange(self.size))

    def parameter_count(self) -> int:
        return sum(len(level.shares) + len(level.left_over) for level in self.levels)

    def _histories(self, read: np.ndarray) -> np.ndarray:
        return histories(read, len(self.levels) - 1)

    def _chances(self, before: np.ndarray, words: np.ndarray) -> np.ndarray:
        chances = np.full(len(words), 1 / self.size)
        history, is_seen = np.zeros(len(before), np.int64), np.ones(len(before), bool)
        for length, level in enumerate(self.levels):
            if length:
                history, found = _look_up(level.keys, history * self.size + before[:, length - 1])
                is_seen &= found
            gram, found = _look_up(level.grams, history * self.size + words)
            mixed = level.shares[gram] * found + level.left_over[history] * chances
            chances = np.where(is_seen, mixed, chances)
        return chances

    def save(self, folder: Path) -> None:
        arrays = {
            f"{name}.{length}": array
            for length, level in enumerate(self.levels)
            for name, array in vars(level).items()
        }
        (folder / _FILE).write_bytes(safetensors.save(arrays))

    @classmethod
    def load(cls, folder: Path, order: int, size: int) -> "KneserNey":
        arrays, names = safetensors.load_file(folder / _FILE), _Level.__annotations__
        levels = [
            _Level(*(arrays[f"{name}.{length}"] for name in names)) for length in range(order)
        ]
        return cls(levels, size)


def _discounts(counts: np.ndarray) -> np.ndarray:
    """For counts of 1, 2, and 3 or more. A small corpus gives no sound estimate."""
    times, seen = np.bincount(counts.clip(max=5), minlength=5)[1:5], np.arange(1, 4)
    if not times.all():
        return _SMALL_DISCOUNTS
    found = seen - (seen + 1) * times[0] / (times[0] + 2 * times[1]) * times[1:] / times[:-1]
    return found if (found > 0).all() else _SMALL_DISCOUNTS


def _look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return places, keys[places] == wanted
