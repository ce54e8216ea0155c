"""Interpolated Kneser-Ney with three discounts (Chen and Goodman, 1998), in sorted arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from tmcli.pretraining.causal_lm.vocabulary import histories, preceding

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
    def count(
        cls, stream: np.ndarray, order: int, size: int, sources: np.ndarray | None = None
    ) -> "KneserNey":
        """Count a stream of words. `sources` says which text each word is from.

        With those, an n-gram of only one text is left out, since such n-grams chain up into that
        text. Its probability goes to the level below.
        """
        keys, numbers = [np.zeros(1, np.int64)], [np.zeros(len(stream), np.int64)]
        for older in histories(preceding(stream), order - 1).T:
            found, places = np.unique(numbers[-1] * size + older, return_inverse=True)
            keys.append(found)
            numbers.append(places)
        levels, rows = [], np.arange(len(stream))
        for length in reversed(range(order)):
            every = numbers[length] * size + stream
            grams, firsts, counts = np.unique(every[rows], return_index=True, return_counts=True)
            # The level below counts each gram once: in how many contexts, not how often.
            rows = rows[firsts]
            owners, taken = grams // size, _discounts(counts)[counts.clip(max=3) - 1]
            kept = np.ones(len(grams), bool)
            if sources is not None and length:
                kept = _in_several_texts(every, sources)
            totals = np.bincount(owners, counts)
            left_over = np.bincount(owners, np.where(kept, taken, counts)) / totals
            shares = ((counts - taken) / totals[owners]).astype("f4")
            levels.append(_Level(keys[length], left_over.astype("f4"), grams[kept], shares[kept]))
        return cls([*_without_idle_histories(levels[::-1], size)], size)

    def losses(self, documents: Sequence[np.ndarray]) -> Iterator[tuple[int, float]]:
        """Each document's index, and its words' summed negative log-probability."""
        stream, lengths = np.concatenate(documents), np.array([*map(len, documents)])
        probabilities = self._chances(self._histories(preceding(stream)), stream)
        return enumerate(
            np.add.reduceat(-np.log(probabilities), np.cumsum(lengths) - lengths).tolist()
        )

    def next_chances(self, read: np.ndarray) -> np.ndarray:
        return self._chances(self._histories(read)[-1:], np.arange(self.size))

    def parameter_count(self) -> int:
        return sum(len(level.shares) + len(level.left_over) for level in self.levels)

    def _histories(self, read: np.ndarray) -> np.ndarray:
        return histories(read, len(self.levels) - 1)

    def _chances(self, before: np.ndarray, words: np.ndarray) -> np.ndarray:
        probabilities = np.full(len(words), 1 / self.size)
        history, is_seen = np.zeros(len(before), np.int64), np.ones(len(before), bool)
        for length, level in enumerate(self.levels):
            if not len(level.grams):
                break
            if length:
                history, found = _look_up(level.keys, history * self.size + before[:, length - 1])
                is_seen &= found
            gram, found = _look_up(level.grams, history * self.size + words)
            mixed = level.shares[gram] * found + level.left_over[history] * probabilities
            probabilities = np.where(is_seen, mixed, probabilities)
        return probabilities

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


def _in_several_texts(grams: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return, for each different gram in sorted order, whether two different texts have it."""
    _, firsts, places = np.unique(grams, return_index=True, return_inverse=True)
    return np.bincount(places, sources != sources[firsts][places]) > 0


def _without_idle_histories(levels: list[_Level], size: int) -> Iterator[_Level]:
    """Drop the histories that no gram is left for, and number the others anew."""
    shorter = np.zeros(1, np.int64)
    for level in levels:
        used, owners = np.unique(level.grams // size, return_inverse=True)
        # The end of a gram that two texts share is shared too, so its history is in `shorter`.
        parents, oldest = np.divmod(level.keys[used], size)
        keys = np.searchsorted(shorter, parents) * size + oldest
        yield _Level(keys, level.left_over[used], owners * size + level.grams % size, level.shares)
        shorter = used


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
