"""A vector for each word, and the questions that cosines answer."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmcli.data.text.tokenization import fold_case
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError, listed

_SPELLINGS = 5


@dataclass(frozen=True)
class Vectors:
    words: list[str]
    """Commonest first, as in the published files."""
    matrix: np.ndarray
    """(words, dimension)"""

    @cached_property
    def rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    @cached_property
    def units(self) -> np.ndarray:
        return unit_length(self.matrix)

    def lower_cased(self, most: int | None = None) -> "Vectors":
        """Of the first `most` words. Where some differ only in case, the commonest stays."""
        firsts: dict[str, int] = {}
        for row, word in enumerate(self.words[:most]):
            firsts.setdefault(fold_case(word), row)
        return Vectors([*firsts], self.matrix[[*firsts.values()]])

    def row_of(self, word: str) -> int:
        for spelling in (word, composed(word), word.casefold()):
            if spelling in self.rows:
                return self.rows[spelling]
        folded = fold_case(word)
        for row, known in enumerate(self.words):
            if fold_case(known) == folded:
                return row
        near = difflib.get_close_matches(folded, self.words, _SPELLINGS)
        remedy = f"Near spellings: {listed(near)}." if near else "No word is spelt like it."
        raise InputError(f"{word!r} is not among these {len(self.words):,} words. {remedy}")

    def similar(self, word: str, count: int) -> list[tuple[str, float]]:
        row = self.row_of(word)
        return self._nearest(self.units[row], [row], count)

    def analogy(self, words: Sequence[str], count: int) -> list[tuple[str, float]]:
        """The first is to the second as the third is to these."""
        rows = [*map(self.row_of, words)]
        return self._nearest(self.analogy_points(np.array([rows]))[0], rows, count)

    def analogy_points(self, rows: np.ndarray) -> np.ndarray:
        """From (questions, 3) to (questions, dimension)."""
        first, second, third = self.units[rows.T]
        return unit_length(second - first + third)

    def _nearest(self, point: np.ndarray, given: list[int], count: int) -> list[tuple[str, float]]:
        cosines = self.units @ point
        order = np.argsort(-cosines, kind="stable")[: count + len(given)]
        return [(self.words[row], float(cosines[row])) for row in order if row not in given][:count]


def unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
