"""Find the examples that are copies of each other: equal, nearly equal, or a swapped pair."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tmcli.data.examples import Example, Pair
from tmcli.data.leakage.keys import copy_key, digests
from tmcli.data.leakage.near_duplicates import Targets, Wording
from tmcli.data.leakage.shingles import BANDS

_FEWEST_SHARED_BANDS = 2
# Of many copies, the first few are enough to find one.
_MOST_MATCHES_IN_BAND = 5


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
        wording = Wording.learn(texts.different, texts.digests, texts.targets)
        links = wording.near_duplicates(texts.targets.numbers)
        clusters = connected(len(clusters), links).astype(np.int64)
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
        return np.zeros((0, BANDS), np.uint32), np.zeros(0, np.uint64)
    texts = _Texts.of(examples)
    if boilerplate is None:
        wording = Wording.learn(texts.different, texts.digests, texts.targets)
    else:
        wording = Wording.given(texts.different, texts.digests, boilerplate)
    by_text = wording.fingerprints(texts.digests)
    by_example = by_text[texts.numbers].sum(axis=1) >> np.uint64(32)
    return by_example.astype(np.uint32), wording.boilerplate


def has_near_duplicate(asked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return for each of the `asked` fingerprints whether a `known` one shares two bands."""
    pairs = []
    for band in range(BANDS):
        order = np.argsort(known[:, band], kind="stable")
        values = known[order, band]
        first, after = (np.searchsorted(values, asked[:, band], side) for side in ("left", "right"))
        for offset in range(_MOST_MATCHES_IN_BAND):
            matched = np.flatnonzero(first + offset < after)
            pairs.append(matched * len(known) + order[first[matched] + offset])
    codes, counts = np.unique(np.concatenate(pairs), return_counts=True)
    found = np.zeros(len(asked), bool)
    found[codes[counts >= _FEWEST_SHARED_BANDS] // len(known)] = True
    return found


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
    targets: Targets
    """Those of each different text's first example."""
    numbers: np.ndarray
    """(examples, texts in an example): where each text is among the different ones."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "_Texts":
        texts = [text for example in examples for text in _texts_in(example.input)]
        width = max(1, len(texts) // max(1, len(examples)))
        keys = digests(map(copy_key, texts))
        numbers = numbered(keys.tolist())
        _, first = np.unique(numbers, return_index=True)
        targets = _targets_of([examples[index // width] for index in first])
        return cls([texts[i] for i in first], keys[first], targets, numbers.reshape(-1, width))


def _targets_of(examples: Sequence[Example]) -> Targets:
    """A set of labels is in the class of its rarest label. A free answer is in no class."""
    numbers = numbered(example.targets for example in examples)
    counts = Counter(label for example in examples for label in example.labels)
    _, first = np.unique(numbers, return_index=True)
    sizes = [
        min((counts[label] for label in examples[index].labels), default=len(examples))
        for index in first
    ]
    return Targets(numbers, np.array(sizes, int))


def _same_in_any_order(numbers: np.ndarray) -> np.ndarray:
    """Return a number for each row of one or two numbers, whichever of them comes first."""
    codes = numbers.min(axis=1) * (numbers.max(initial=0) + 1) + numbers.max(axis=1)
    return np.unique(codes, return_inverse=True)[1]
