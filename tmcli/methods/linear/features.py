"""Sparse features: TF-IDF of words and word pairs for a text, a window of words for a tag."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from string import ascii_lowercase
from typing import Any, Literal

import numpy as np
from scipy import sparse

from tmcli.data.text.private_terms import TermIndex
from tmcli.data.text.tokenization import CaseFolding, fold_case, terms
from tmcli.methods.linear.pair_features import OVERLAPS, overlaps, pair_features
from tmcli.settings.tasks import InputShape

OWN_WORD = "word="
"""The start of the feature that names the word to be tagged."""


def text_features(text: str, fold: CaseFolding = fold_case) -> list[list[str]]:
    words = terms(text, fold)
    return [words + [f"{first} {second}" for first, second in pairwise(words)]]


def window_features(tokens: Sequence[str], fold: CaseFolding) -> list[list[str]]:
    """For each word: its spelling, and the words and shapes up to two places away."""
    words = ["<s>", "<s>", *map(fold, tokens), "</s>", "</s>"]
    shapes = ["<s>", "<s>", *map(_shape, tokens), "</s>", "</s>"]
    headline = not any(map(str.islower, "".join(tokens)))
    return [
        [
            *_spelling(token, words[at]),
            *(f"word{away}={words[at + away]}" for away in (-2, -1, 1, 2)),
            *(f"shape{away}={shapes[at + away]}" for away in (-2, -1, 1, 2)),
            *(f"end{away}={words[at + away][-3:]}" for away in (-1, 1)),
            f"before={words[at - 1]} {words[at]}",
            f"after={words[at]} {words[at + 1]}",
            f"led={words[at - 1]} {shapes[at]}",
            f"leads={shapes[at]} {words[at + 1]}",
            f"shapes={shapes[at - 1]} {shapes[at]} {shapes[at + 1]}",
            f"headline={headline} {shapes[at]}",
        ]
        for at, token in enumerate(tokens, start=2)
    ]


_NEIGHBOURS = {
    "before": (-1, 0),
    "led": (-1, 0),
    "after": (0, 1),
    "leads": (0, 1),
    "shapes": (-1, 0, 1),
}


def reach_of(name: str) -> tuple[int, ...]:
    """Which words a feature of `window_features` is about, by their distance."""
    kind = name.partition("=")[0]
    return (
        (int(kind.lstrip(ascii_lowercase)),) if kind[-1].isdigit() else _NEIGHBOURS.get(kind, (0,))
    )


@lru_cache(maxsize=50_000)
def _spelling(token: str, word: str) -> tuple[str, ...]:
    """Return the features of a token, whose case-folded form is `word`."""
    sizes = range(1, min(len(word), 4) + 1)
    return (
        f"token={token}",
        OWN_WORD + word,
        f"shape={_shape(token)}",
        *(f"prefix={token[:size]}" for size in sizes),
        *(f"suffix={word[-size:]}" for size in sizes),
    )


@lru_cache(maxsize=50_000)
def _shape(token: str) -> str:
    """`McCoy-2` is `XxXx-d`."""
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in token
    )
    return "".join(kind for kind, _ in groupby(kinds))


@dataclass(frozen=True)
class Extractor:
    """Stored runs depend on what `names` gives, so a change needs a new entry, not an edit."""

    kind: str
    """This is its name in a model's description."""
    names: Callable[[Any, CaseFolding], list[list[str]]]
    """An input's features, for each decision."""
    weighting: Literal["count", "tf-idf", "mean"]
    figures: tuple[str, ...] = ()
    """Further features, which every input has. They are the first columns."""
    values: Callable[[Any, Callable[[str], float], CaseFolding], list[float]] | None = None
    """Those of an input, given each word's IDF."""


EXTRACTORS: dict[InputShape, Extractor] = {
    "text": Extractor("tf-idf", text_features, "tf-idf"),
    "pair": Extractor("pair-tf-idf", pair_features, "tf-idf", OVERLAPS, overlaps),
    "words": Extractor("word-features", window_features, "count"),
}
MEAN_OF_WORDS = Extractor("mean-vectors", lambda text, fold: [terms(text, fold)], "mean")
EXTRACTORS_BY_KIND = {one.kind: one for one in (*EXTRACTORS.values(), MEAN_OF_WORDS)}


@dataclass(frozen=True)
class SparseFeatures:
    extractor: Extractor
    columns: TermIndex
    idf: np.ndarray | None = None
    fold: CaseFolding = fold_case

    @classmethod
    def learn(
        cls, extractor: Extractor, inputs: Sequence[Any]
    ) -> tuple["SparseFeatures", sparse.csr_array]:
        """The features that occur in `inputs`, and the matrix of those inputs."""
        from sklearn.feature_extraction.text import TfidfTransformer

        columns = TermIndex(extractor.figures)
        rows = (row for item in inputs for row in extractor.names(item, fold_case))
        counts = _counts(
            ([columns.setdefault(name, len(columns)) for name in row] for row in rows), columns
        )
        has_idf = extractor.weighting == "tf-idf" and columns
        idf = TfidfTransformer().fit(counts).idf_ if has_idf else None
        features = cls(extractor, columns, idf)
        return features, features._with_figures(features._weighted(counts), inputs)

    def names(self, item: Any) -> list[list[str]]:
        """Return the names of an input's features, for each decision."""
        return self.extractor.names(item, self.fold)

    def knows_token(self, token: str) -> bool:
        """Return whether a tagger's training saw the token. With no features, none is strange."""
        return not self.columns or self.columns.find(OWN_WORD + self.fold(token)) is not None

    def matrix(self, inputs: Sequence[Any]) -> tuple[sparse.csr_array, list[int]]:
        """(decisions, features), and the number of decisions in each input."""
        sizes: list[int] = []

        def rows() -> Iterator[list[int]]:
            for item in inputs:
                decisions = self.names(item)
                sizes.append(len(decisions))
                for row in decisions:
                    yield [column for column in map(self.columns.find, row) if column is not None]

        return self._with_figures(self._weighted(_counts(rows(), self.columns)), inputs), sizes

    def _with_figures(self, matrix: sparse.csr_array, inputs: Sequence[Any]) -> sparse.csr_array:
        values, idf, count = self.extractor.values, self.idf, len(self.extractor.figures)
        if values is None or idf is None or not inputs:
            return matrix

        def idf_of(word: str) -> float:
            # No text has a figure's name, so column 0 has the IDF of an unseen word.
            return float(idf[self.columns.find(word) or 0])

        figures = sparse.csr_array(np.array([values(item, idf_of, self.fold) for item in inputs]))
        return sparse.hstack([figures, matrix[:, count:]], format="csr")

    def _weighted(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Sublinear TF-IDF, as scikit-learn has it. Done here, so that `predict` starts quickly."""
        if self.idf is not None:
            counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
            counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
        elif self.extractor.weighting == "mean":
            counts.data /= np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        return counts


def _counts(rows: Iterable[list[int]], columns: dict[str, int]) -> sparse.csr_array:
    indices: list[int] = []
    ends = [0]
    for row in rows:
        indices += row
        ends.append(len(indices))
    layout = (np.ones(len(indices)), np.array(indices, np.int32), np.array(ends, np.int32))
    matrix = sparse.csr_array(layout, shape=(len(ends) - 1, len(columns)))
    matrix.sum_duplicates()
    return matrix
