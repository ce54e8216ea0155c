"""Pairs of texts that share most of their wording, found in time linear in the text."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmcli.data.splits import text_key
from tmcli.data.words import terms

_RUN, _FEWEST_SHARED, _LEAST_SIMILARITY = 3, 6, 0.5
# A stock phrase would pair every text with every other, so each run points to a few texts only.
_MOST_TEXTS_A_RUN = 20
_TEXTS_AT_ONCE = 2000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Match(NamedTuple):
    known: int
    asked: int
    similarity: float
    is_equal: bool


def matches(known: Sequence[str], asked: Sequence[str]) -> list[Match]:
    """Equal texts, and those that share half their runs of three words (Dice's coefficient).

    Texts with fewer than eight words match only when they are equal.
    """
    places: dict[str, list[int]] = {}
    for index, text in enumerate(known):
        places.setdefault(text_key(text), []).append(index)
    found = {
        (first, index): Match(first, index, 1.0, True)
        for index, text in enumerate(asked)
        for first in places.get(text_key(text), ())[:_MOST_TEXTS_A_RUN]
    }
    for match in _near(known, asked):
        found.setdefault(match[:2], match)
    return list(found.values())


def _near(known: Sequence[str], asked: Sequence[str]) -> Iterator[Match]:
    runs = _runs([*known, *asked])
    sizes = np.diff(runs.indptr)
    index = runs[: len(known)].T.tocsr()
    places = np.arange(index.nnz) - np.repeat(index.indptr[:-1], np.diff(index.indptr))
    index.data[places >= _MOST_TEXTS_A_RUN] = 0
    index.eliminate_zeros()
    for start in range(len(known), runs.shape[0], _TEXTS_AT_ONCE):
        shared = (runs[start : start + _TEXTS_AT_ONCE] @ index).tocoo()
        similarity = 2 * shared.data / (sizes[shared.row + start] + sizes[shared.col])
        for at in np.flatnonzero(
            (shared.data >= _FEWEST_SHARED) & (similarity >= _LEAST_SIMILARITY)
        ):
            asker = int(shared.row[at]) + start - len(known)
            yield Match(int(shared.col[at]), asker, float(similarity[at]), False)


def _runs(texts: Sequence[str]) -> sparse.csr_array:
    """(texts, runs of words): 1 where the text has the run."""
    numbers: dict[str, int] = {}
    fresh = count(1)
    rows = [np.fromiter(map(numbers.setdefault, terms(text), fresh), np.uint64) for text in texts]
    words = np.concatenate(rows)
    owners = np.repeat(np.arange(len(rows), dtype=np.int32), [*map(len, rows)])
    length = max(0, len(words) - _RUN + 1)
    digests = np.zeros(length, np.uint64)
    for offset in range(_RUN):
        digests = (digests + words[offset : offset + length]) * _MIXER
    within = owners[:length] == owners[_RUN - 1 :][:length]
    kinds, columns = np.unique(digests[within], return_inverse=True)
    entries = np.ones(len(columns), np.int32), (owners[:length][within], columns)
    matrix = sparse.csr_array(entries, shape=(len(texts), max(1, len(kinds))))
    matrix.data[:] = 1
    return matrix
