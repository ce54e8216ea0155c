"""This module holds word vectors, and finds nearest neighbours and analogies by cosine."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmcli.data.text.tokenization import fold_case
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError, listed

_MAX_SUGGESTIONS = 5


@dataclass(frozen=True)
class Vectors:
    """A `Vectors` holds a list of words and one static embedding for each."""

    words: list[str]
    """These are the words, most frequent first, as in word2vec and GloVe files."""
    matrix: np.ndarray
    """This holds one vector for each word, with shape (words, dimension)."""

    @cached_property
    def rows(self) -> dict[str, int]:
        """Return a mapping from each word to its row in the matrix."""
        return {word: row for row, word in enumerate(self.words)}

    @cached_property
    def units(self) -> np.ndarray:
        """Return the vectors scaled to unit length, as an array of shape (words, dimension)."""
        return unit_length(self.matrix)

    def lower_cased(self, limit: int | None = None) -> "Vectors":
        """Return the vectors of the first `limit` words, or of all, with the words case-folded.

        Where several words differ only in case, the most frequent one's vector is kept.
        """
        first_rows: dict[str, int] = {}
        for row, word in enumerate(self.words[:limit]):
            first_rows.setdefault(fold_case(word), row)
        return Vectors(list(first_rows), self.matrix[list(first_rows.values())])

    def row_of(self, word: str) -> int:
        """Return the index of a word's vector, ignoring case and Unicode form if no word is equal.

        An unknown word raises an error that suggests similar spellings.
        """
        for spelling in (word, composed(word), word.casefold()):
            if spelling in self.rows:
                return self.rows[spelling]
        folded = fold_case(word)
        for row, known in enumerate(self.words):
            if fold_case(known) == folded:
                return row
        suggestions = difflib.get_close_matches(folded, self.words, _MAX_SUGGESTIONS)
        remedy = (
            f"Near spellings: {listed(suggestions)}."
            if suggestions
            else "No word is spelled like it."
        )
        raise InputError(f"{word!r} is not among these {len(self.words):,} words. {remedy}")

    def similar(self, word: str, count: int) -> list[tuple[str, float]]:
        """Return the `count` nearest neighbours of a word, each with its cosine similarity."""
        row = self.row_of(word)
        return self._nearest(self.units[row], [row], count)

    def analogy(self, words: Sequence[str], count: int) -> list[tuple[str, float]]:
        """Return the `count` best answers to "a is to b as c is to what?", with their cosines.

        `words` holds a, b and c.
        """
        rows = [self.row_of(word) for word in words]
        return self._nearest(self.analogy_points(np.array([rows]))[0], rows, count)

    def analogy_points(self, rows: np.ndarray) -> np.ndarray:
        """Return the unit vector of b - a + c for each analogy "a is to b as c is to what?".

        `rows` is an array of shape (analogies, 3) that holds the indices of the words a, b and c.
        The result has shape (analogies, dimension).
        """
        first, second, third = self.units[rows.T]
        return unit_length(second - first + third)

    def _nearest(
        self, point: np.ndarray, excluded_rows: list[int], count: int
    ) -> list[tuple[str, float]]:
        cosines = self.units @ point
        order = np.argsort(-cosines, kind="stable")[: count + len(excluded_rows)]
        return [
            (self.words[row], float(cosines[row])) for row in order if row not in excluded_rows
        ][:count]


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Scale each row of a matrix to an L2 norm of 1."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
