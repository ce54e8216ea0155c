"""This module extracts the sparse features of the linear models.

A text has the TF-IDF of its unigrams and bigrams. A word to tag has features of its spelling and of
its neighbours.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from string import ascii_lowercase
from typing import Any, Literal

import numpy as np
from scipy import sparse

from tmcli.data.formats import limits
from tmcli.data.text.private_terms import TermIndex
from tmcli.data.text.tokenization import CaseFolding, fold_case, terms
from tmcli.methods.linear.pair_features import OVERLAPS, overlaps, pair_features
from tmcli.progress import log
from tmcli.settings.tasks import InputShape

WORD_FEATURE_PREFIX = "word="
"""This prefix starts the name of the feature that holds the word being tagged."""


def text_features(text: str, fold: CaseFolding = fold_case) -> list[list[str]]:
    """Return a text's unigrams and bigrams, as a single row of feature names."""
    words = terms(text, fold)
    return [words + [f"{first} {second}" for first, second in pairwise(words)]]


def window_features(tokens: Sequence[str], fold: CaseFolding) -> list[list[str]]:
    """Return a row of feature names for each word of a sentence.

    The features are the word's spelling, and the words and word shapes up to two positions away.
    """
    words = ["<s>", "<s>", *map(fold, tokens), "</s>", "</s>"]
    shapes = ["<s>", "<s>", *map(_word_shape, tokens), "</s>", "</s>"]
    is_all_caps = not any(map(str.islower, "".join(tokens)))
    return [
        [
            *_spelling_features(token, words[i]),
            *(f"word{offset}={words[i + offset]}" for offset in (-2, -1, 1, 2)),
            *(f"shape{offset}={shapes[i + offset]}" for offset in (-2, -1, 1, 2)),
            *(f"end{offset}={words[i + offset][-3:]}" for offset in (-1, 1)),
            f"before={words[i - 1]} {words[i]}",
            f"after={words[i]} {words[i + 1]}",
            f"led={words[i - 1]} {shapes[i]}",
            f"leads={shapes[i]} {words[i + 1]}",
            f"shapes={shapes[i - 1]} {shapes[i]} {shapes[i + 1]}",
            f"headline={is_all_caps} {shapes[i]}",
        ]
        for i, token in enumerate(tokens, start=2)
    ]


_FEATURE_OFFSETS = {
    "before": (-1, 0),
    "led": (-1, 0),
    "after": (0, 1),
    "leads": (0, 1),
    "shapes": (-1, 0, 1),
}


def feature_word_offsets(name: str) -> tuple[int, ...]:
    """Return the positions, relative to the word being tagged, of the words that a feature uses.

    `name` comes from `window_features`. For example, `word-1=the` gives `(-1,)`.
    """
    kind = name.partition("=")[0]
    if kind[-1].isdigit():
        return (int(kind.lstrip(ascii_lowercase)),)
    return _FEATURE_OFFSETS.get(kind, (0,))


@lru_cache(maxsize=50_000)
def _spelling_features(token: str, word: str) -> tuple[str, ...]:
    """Return the identity, shape and affix features of a token. `word` is its case-folded form."""
    sizes = range(1, min(len(word), 4) + 1)
    return (
        f"token={token}",
        WORD_FEATURE_PREFIX + word,
        f"shape={_word_shape(token)}",
        *(f"prefix={token[:size]}" for size in sizes),
        *(f"suffix={word[-size:]}" for size in sizes),
    )


@lru_cache(maxsize=50_000)
def _word_shape(token: str) -> str:
    """Return a token's word shape, with repeats collapsed: `McCoy-2` gives `XxXx-d`."""
    return "".join(kind for kind, _ in groupby(token, _character_class))


def _character_class(character: str) -> str:
    if character.isupper():
        return "X"
    if character.isalpha():
        return "x"
    if character.isdigit():
        return "d"
    return character


@dataclass(frozen=True)
class Extractor:
    """An `Extractor` defines how one kind of input becomes sparse features.

    Saved models look their weights up by feature name, so add a new extractor rather than change
    the names that an existing one gives.
    """

    kind: str
    """This name is saved with a model, so that loading can find the same extractor."""
    names: Callable[[Any, CaseFolding], list[list[str]]]
    """This function returns an input's feature names: one row for a text, or one for each word."""
    weighting: Literal["count", "tf-idf", "mean"]
    dense_names: tuple[str, ...] = ()
    """These name the real-valued features, which fill the first columns of the feature matrix."""
    dense_values: Callable[[Any, Callable[[str], float], CaseFolding], list[float]] | None = None
    """This function computes an input's real-valued features, in the order of `dense_names`.

    Its arguments are the input, a function that returns a word's IDF, and a case-folding function.
    """


EXTRACTORS: dict[InputShape, Extractor] = {
    "text": Extractor("tf-idf", text_features, "tf-idf"),
    "pair": Extractor("pair-tf-idf", pair_features, "tf-idf", OVERLAPS, overlaps),
    "words": Extractor("word-features", window_features, "count"),
}
MEAN_OF_WORDS = Extractor("mean-vectors", lambda text, fold: [terms(text, fold)], "mean")
EXTRACTORS_BY_KIND = {
    extractor.kind: extractor for extractor in (*EXTRACTORS.values(), MEAN_OF_WORDS)
}


@dataclass(frozen=True)
class SparseFeatures:
    """`SparseFeatures` turns inputs into a sparse matrix, with a vocabulary fixed in training."""

    extractor: Extractor
    columns: TermIndex
    idf: np.ndarray | None = None
    fold: CaseFolding = fold_case

    @classmethod
    def learn(
        cls, extractor: Extractor, inputs: Sequence[Any], most: int | None = None
    ) -> tuple["SparseFeatures", sparse.csr_array]:
        """Learn the feature vocabulary and the IDF from `inputs`.

        Return the fitted `SparseFeatures`, and the feature matrix of those inputs. Only the `most`
        features that are in the most rows are kept.
        """
        from sklearn.feature_extraction.text import TfidfTransformer

        columns = TermIndex(extractor.dense_names)
        rows = (row for item in inputs for row in extractor.names(item, fold_case))
        counts = _count_matrix(
            ([columns.setdefault(name, len(columns)) for name in row] for row in rows), columns
        )
        if most is not None and len(columns) > most:
            log.warning(
                f"With so many labels, only the commonest {most:,} of {len(columns):,} features "
                f"are kept. {limits.REMEDY}"
            )
            frequencies = np.bincount(counts.indices, minlength=len(columns)).astype(float)
            frequencies[: len(extractor.dense_names)] = np.inf
            kept = np.sort(np.argsort(-frequencies, kind="stable")[:most])
            names = list(columns)
            columns, counts = TermIndex([names[column] for column in kept]), counts[:, kept]
        idf = None
        if extractor.weighting == "tf-idf" and columns:
            idf = TfidfTransformer().fit(counts).idf_
        features = cls(extractor, columns, idf)
        return features, features._with_dense_features(features._weighted(counts), inputs)

    def names(self, item: Any) -> list[list[str]]:
        """Return an input's feature names: one row for a text, or one row for each word to tag."""
        return self.extractor.names(item, self.fold)

    def knows_token(self, token: str) -> bool:
        """Return whether the token occurred in a tagger's training data.

        The majority baseline has no features to check, so it returns True for every token.
        """
        return (
            not self.columns
            or self.columns.find(WORD_FEATURE_PREFIX + self.fold(token)) is not None
        )

    def lacks_words_of(self, item: Any) -> bool:
        """Return whether the input is a text of which training saw no word.

        Punctuation does not count, and a model without features, such as `majority`, lacks none.
        """
        if not isinstance(item, str) or not self.columns:
            return False
        words = (term for term in terms(item, self.fold) if any(map(str.isalnum, term)))
        return all(self.columns.find(word) is None for word in words)

    def matrix(self, inputs: Sequence[Any]) -> tuple[sparse.csr_array, list[int]]:
        """Return the sparse feature matrix of `inputs`, and the number of rows that each input has.

        A text or a pair has one row, and a sentence to tag has one for each word.
        """
        sizes: list[int] = []

        def rows() -> Iterator[list[int]]:
            for item in inputs:
                name_rows = self.names(item)
                sizes.append(len(name_rows))
                for row in name_rows:
                    yield [column for column in map(self.columns.find, row) if column is not None]

        return self._with_dense_features(
            self._weighted(_count_matrix(rows(), self.columns)), inputs
        ), sizes

    def _with_dense_features(
        self, matrix: sparse.csr_array, inputs: Sequence[Any]
    ) -> sparse.csr_array:
        """Return the matrix with the extractor's real-valued features in its first columns."""
        dense_values = self.extractor.dense_values
        idf = self.idf
        if dense_values is None or idf is None or not inputs:
            return matrix

        def idf_of(word: str) -> float:
            # Column 0 is a dense feature, which occurs in no text, so it has an unseen word's IDF.
            return float(idf[self.columns.find(word) or 0])

        dense = np.array([dense_values(item, idf_of, self.fold) for item in inputs])
        dense_count = len(self.extractor.dense_names)
        return sparse.hstack([sparse.csr_array(dense), matrix[:, dense_count:]], format="csr")

    def _weighted(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Apply the extractor's weighting to a matrix of feature counts, in place.

        The TF-IDF is sublinear and equals scikit-learn's. It is computed here so that `predict`
        starts quickly, without importing scikit-learn.
        """
        if self.idf is not None:
            counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
            counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
        elif self.extractor.weighting == "mean":
            counts.data /= np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        return counts


def _count_matrix(rows: Iterable[list[int]], columns: dict[str, int]) -> sparse.csr_array:
    """Return a sparse matrix that counts how often each of `rows` lists each column index.

    `columns`, the vocabulary, only sets the width. With three columns, `[0, 2, 2]` gives `[1, 0,
    2]`.
    """
    indices: list[int] = []
    ends = [0]
    for row in rows:
        indices += row
        ends.append(len(indices))
    layout = (np.ones(len(indices)), np.array(indices, np.int32), np.array(ends, np.int32))
    matrix = sparse.csr_array(layout, shape=(len(ends) - 1, len(columns)))
    matrix.sum_duplicates()
    return matrix
