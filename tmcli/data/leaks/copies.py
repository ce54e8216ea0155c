"""Find the examples that are copies of each other: equal, nearly equal, or a swapped pair."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tmcli.data.examples import Example, Pair
from tmcli.data.leaks.keys import copy_key, digests
from tmcli.data.leaks.near_duplicates import Wording
from tmcli.data.leaks.shingles import BANDS


@dataclass(frozen=True)
class Copies:
    """For each example, numbers that it shares with its copies."""

    equal: np.ndarray
    """Shared by examples that are equal but for case, spacing, punctuation and order."""
    near: np.ndarray
    """Shared by those too, and by all that a chain of near-duplicates joins."""
    is_mostly_boilerplate: np.ndarray


def find_copies(examples: Sequence[Example]) -> Copies:
    """Compare every example with every other."""
    texts = _Texts.of(examples)
    clusters = np.arange(len(texts.different))
    is_mostly_boilerplate = np.zeros(len(clusters), bool)
    if _has_near_duplicates(examples):
        wording = Wording.learn(texts.different, texts.digests, texts.labels)
        clusters = connected(len(clusters), wording.near_duplicates(texts.labels))
        is_mostly_boilerplate = wording.is_mostly_boilerplate
    return Copies(
        _same_in_any_order(texts.numbers),
        _same_in_any_order(clusters[texts.numbers]),
        is_mostly_boilerplate[texts.numbers].any(axis=1),
    )


def fingerprints(
    examples: Sequence[Example], boilerplate: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return (examples, BANDS) hashes by which to know near-duplicates, and the boilerplate.

    The hashes hold no text. They can be compared if they leave out the same `boilerplate`,
    which is found in the examples unless it is given.
    """
    if not _has_near_duplicates(examples):
        return np.zeros((len(examples), 0), np.uint64), np.zeros(0, np.uint64)
    texts = _Texts.of(examples)
    if boilerplate is None:
        wording = Wording.learn(texts.different, texts.digests, texts.labels)
    else:
        wording = Wording.given(texts.different, texts.digests, boilerplate)
    by_text = wording.fingerprints(texts.digests)
    return by_text[texts.numbers].sum(axis=1).reshape(-1, BANDS), wording.boilerplate


def input_copy_key(model_input: Any) -> str:
    """Return the copy key of a text, of a sentence's words, or of a pair in either order."""
    return "\n".join(sorted(map(copy_key, _texts_in(model_input))))


def connected(count: int, links: np.ndarray) -> np.ndarray:
    """Return the connected component of each of `count` items, given (2, links) of items."""
    from scipy.sparse.csgraph import connected_components

    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Return a number for each key, counting from 0 in the order in which keys first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def _has_near_duplicates(examples: Sequence[Example]) -> bool:
    """Sentences that differ in one name are different tests of a tagger, so they are no copies."""
    return bool(examples) and examples[0].task != "tagging"


def _texts_in(model_input: Any) -> Sequence[str]:
    if isinstance(model_input, Pair):
        return model_input
    return [model_input if isinstance(model_input, str) else " ".join(model_input)]


@dataclass(frozen=True)
class _Texts:
    """The different texts of some examples. A pair gives two."""

    different: list[str]
    digests: np.ndarray
    """Of each different text's copy key."""
    labels: np.ndarray
    """For each different text, a number for the target of its first example."""
    numbers: np.ndarray
    """(examples, texts in an example): where each text is among the different ones."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "_Texts":
        texts = [text for example in examples for text in _texts_in(example.input)]
        width = max(1, len(texts) // max(1, len(examples)))
        keys = digests(map(copy_key, texts))
        numbers = numbered(keys.tolist())
        _, first = np.unique(numbers, return_index=True)
        labels = numbered(examples[index // width].targets for index in first)
        return cls([texts[i] for i in first], keys[first], labels, numbers.reshape(-1, width))


def _same_in_any_order(numbers: np.ndarray) -> np.ndarray:
    return numbered(map(tuple, np.sort(numbers, axis=1).tolist()))
