"""This module holds an n-gram language model with interpolated modified Kneser-Ney smoothing.

It uses three discounts for each order (Chen and Goodman, 1998), and stores n-grams in sorted
arrays.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from tmcli.pretraining.causal_lm.vocabulary import histories, preceding

_FILE = "ngram.safetensors"
_FALLBACK_DISCOUNTS = np.array([0.5, 1.0, 1.5])


@dataclass(frozen=True)
class _Level:
    """A `_Level` holds an n-gram model's tables for one order, such as all its trigrams.

    An n-gram's history is its first n - 1 words, and a history's id is its index in `keys`. The
    field names are also used in the saved file, so they must not change.
    """

    keys: np.ndarray
    """These are the histories (the first n - 1 words of the n-grams), each encoded as an integer.

    The history "a b c" is `shorter_id * vocabulary_size + id of "a"`, where `shorter_id` is the
    index of "b c" in the `keys` of the next lower order.
    """
    left_over: np.ndarray
    """This is each history's back-off weight: the probability mass left to the next lower order."""
    grams: np.ndarray
    """These are the n-grams, each encoded as `history_id * vocabulary_size + last_word_id`.

    `history_id` is the index in `keys` of the n-gram's first n - 1 words.
    """
    shares: np.ndarray
    """This is each n-gram's discounted probability given its history, before interpolation."""


@dataclass(frozen=True)
class KneserNey:
    """A `KneserNey` is an n-gram language model with interpolated modified Kneser-Ney smoothing."""

    levels: list[_Level]
    size: int
    """This is the number of words in the vocabulary."""

    @classmethod
    def count(
        cls, stream: np.ndarray, order: int, size: int, sources: np.ndarray | None = None
    ) -> "KneserNey":
        """Estimate an n-gram model, with n = `order`, from the word ids in `stream`.

        `size` is the number of words in the vocabulary. `sources`, if given, holds the id of each
        word's document. N-grams of two or more words that occur in only one document are then left
        out, so that the document cannot be rebuilt from the model. The model backs off to shorter
        n-grams in their place.
        """
        keys = [np.zeros(1, np.int64)]
        # For each length of history, this holds the id of the history before each word.
        word_histories = [np.zeros(len(stream), np.int64)]
        for older_words in histories(preceding(stream), order - 1).T:
            distinct, indices = np.unique(
                word_histories[-1] * size + older_words, return_inverse=True
            )
            keys.append(distinct)
            word_histories.append(indices)
        levels = []
        rows = np.arange(len(stream))
        for length in reversed(range(order)):
            all_grams = word_histories[length] * size + stream
            grams, first_indices, counts = np.unique(
                all_grams[rows], return_index=True, return_counts=True
            )
            # Lower orders use continuation counts, so each distinct n-gram counts only once there.
            rows = rows[first_indices]
            history_ids = grams // size
            discounts = _discounts(counts)[counts.clip(max=3) - 1]
            kept = np.ones(len(grams), bool)
            if sources is not None and length:
                kept = _in_several_texts(all_grams, sources)
            totals = np.bincount(history_ids, counts)
            left_over = np.bincount(history_ids, np.where(kept, discounts, counts)) / totals
            shares = ((counts - discounts) / totals[history_ids]).astype("f4")
            levels.append(_Level(keys[length], left_over.astype("f4"), grams[kept], shares[kept]))
        return cls(list(_without_unused_histories(levels[::-1], size)), size)

    def losses(self, documents: Sequence[np.ndarray]) -> Iterator[tuple[int, float]]:
        """Yield each document's index and its summed negative log-likelihood."""
        stream = np.concatenate(documents)
        lengths = np.array([len(ids) for ids in documents])
        probabilities = self._probabilities(self._histories(preceding(stream)), stream)
        return enumerate(
            np.add.reduceat(-np.log(probabilities), np.cumsum(lengths) - lengths).tolist()
        )

    def next_word_probabilities(self, context_ids: np.ndarray) -> np.ndarray:
        """Return the probability of each word in the vocabulary following the context."""
        return self._probabilities(self._histories(context_ids)[-1:], np.arange(self.size))

    def parameter_count(self) -> int:
        return sum(len(level.shares) + len(level.left_over) for level in self.levels)

    def _histories(self, context_ids: np.ndarray) -> np.ndarray:
        return histories(context_ids, len(self.levels) - 1)

    def _probabilities(self, contexts: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Return the probability of each of `words` after its context.

        `contexts` is an array of word ids, of shape (len(words), order - 1), with the latest word
        first in each row. If it has only one row, that context is used for all the words.
        """
        probabilities = np.full(len(words), 1 / self.size)
        history = np.zeros(len(contexts), np.int64)
        is_seen = np.ones(len(contexts), bool)
        for length, level in enumerate(self.levels):
            if not len(level.grams):
                break
            if length:
                history, found = _look_up(level.keys, history * self.size + contexts[:, length - 1])
                is_seen &= found
            gram, found = _look_up(level.grams, history * self.size + words)
            interpolated = level.shares[gram] * found + level.left_over[history] * probabilities
            probabilities = np.where(is_seen, interpolated, probabilities)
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
        arrays = safetensors.load_file(folder / _FILE)
        names = _Level.__annotations__
        levels = [
            _Level(*(arrays[f"{name}.{length}"] for name in names)) for length in range(order)
        ]
        return cls(levels, size)


def _in_several_texts(grams: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return, for each distinct n-gram in sorted order, whether it occurs in several documents.

    `grams` holds the code of each n-gram occurrence, and `sources` the id of its document.
    """
    _, first_indices, indices = np.unique(grams, return_index=True, return_inverse=True)
    return np.bincount(indices, sources != sources[first_indices][indices]) > 0


def _without_unused_histories(levels: list[_Level], size: int) -> Iterator[_Level]:
    """Yield each n-gram order's tables without the histories (contexts) that no n-gram uses.

    The remaining histories are renumbered.
    """
    shorter = np.zeros(1, np.int64)
    for level in levels:
        used, history_ids = np.unique(level.grams // size, return_inverse=True)
        # If two texts share an n-gram, they share its suffix, whose history is thus in `shorter`.
        parents, oldest = np.divmod(level.keys[used], size)
        keys = np.searchsorted(shorter, parents) * size + oldest
        yield _Level(
            keys, level.left_over[used], history_ids * size + level.grams % size, level.shares
        )
        shorter = used


def _discounts(counts: np.ndarray) -> np.ndarray:
    """Estimate the Kneser-Ney discounts for n-grams with counts of 1, 2, and 3 or more.

    Fixed discounts are returned if the corpus is too small to give a sound estimate.
    """
    # In Chen and Goodman's notation, `n` holds n1 to n4: how many n-grams occur 1 to 4 times.
    n = np.bincount(counts.clip(max=5), minlength=5)[1:5]
    if not n.all():
        return _FALLBACK_DISCOUNTS
    count = np.arange(1, 4)
    discounts = count - (count + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
    return discounts if (discounts > 0).all() else _FALLBACK_DISCOUNTS


def _look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each wanted value in the sorted `keys`, and whether it is there."""
    indices = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return indices, keys[indices] == wanted
