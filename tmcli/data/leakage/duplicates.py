"""This module finds duplicate and near-duplicate examples, including pairs in swapped order."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tmcli.data.examples import Example, Pair
from tmcli.data.leakage.duplicate_keys import copy_key, digests
from tmcli.data.leakage.near_duplicates import ShingledTexts, Targets
from tmcli.data.leakage.shingles import BANDS

# Two fingerprints belong to near-duplicates if they agree in this many MinHash bands.
_FEWEST_SHARED_BANDS = 2
# If many fingerprints match in one band, the first few are enough to find a near-duplicate.
_MOST_MATCHES_IN_BAND = 5


@dataclass(frozen=True)
class Duplicates:
    """`Duplicates` gives each example a cluster number, which it shares with its duplicates."""

    near: np.ndarray
    """This array has a cluster id for each example, shared by duplicates and near-duplicates.

    Differences in case, spacing, punctuation and the order of a pair are ignored.
    """
    is_mostly_boilerplate: np.ndarray


def find_duplicates(examples: Sequence[Example]) -> Duplicates:
    """Return a cluster id for each example, shared by exact duplicates and near-duplicates.

    The result also says which examples are mostly boilerplate (recurring wording, such as a
    footer).
    """
    texts = _DistinctTexts.of(examples)
    clusters = np.arange(len(texts.distinct))
    is_mostly_boilerplate = np.zeros(len(clusters), bool)
    if _allows_near_duplicates(examples):
        shingled = ShingledTexts.finding_boilerplate(texts.distinct, texts.digests, texts.targets)
        links = shingled.near_duplicates(texts.targets.numbers)
        clusters = connected_components(len(clusters), links).astype(np.int64)
        is_mostly_boilerplate = shingled.is_mostly_boilerplate
    return Duplicates(
        _number_unordered_rows(clusters[texts.numbers]),
        is_mostly_boilerplate[texts.numbers].any(axis=1),
    )


def fingerprints(
    examples: Sequence[Example], boilerplate: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the examples' MinHash fingerprints, and the hashes of the boilerplate they leave out.

    The fingerprints are an array of shape (examples, 32), from which near-duplicates can be found
    without the texts. Boilerplate is recurring wording, such as a footer. If `boilerplate` is None,
    it is detected in the examples. To compare fingerprints with those of an earlier call, set
    `boilerplate` to the hashes returned by that call.

    For tagging examples, both arrays are empty, because near-duplicates are not sought in tagging.
    """
    if not _allows_near_duplicates(examples):
        return np.zeros((0, BANDS), np.uint32), np.zeros(0, np.uint64)
    texts = _DistinctTexts.of(examples)
    if boilerplate is None:
        shingled = ShingledTexts.finding_boilerplate(texts.distinct, texts.digests, texts.targets)
    else:
        shingled = ShingledTexts.with_known_boilerplate(texts.distinct, texts.digests, boilerplate)
    by_text = shingled.fingerprints(texts.digests)
    by_example = by_text[texts.numbers].sum(axis=1) >> np.uint64(32)
    return by_example.astype(np.uint32), shingled.boilerplate


def has_near_duplicate(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return for each row of `queries` whether it is a near-duplicate of some row of `known`.

    Both are arrays of shape (examples, 32), in which a row holds the MinHash values of one example.
    Two rows count as near-duplicates if they are equal in two or more columns.
    """
    # Each match of a query with a known fingerprint is coded as query * len(known) + known.
    matches = []
    for band in range(BANDS):
        order = np.argsort(known[:, band], kind="stable")
        values = known[order, band]
        starts = np.searchsorted(values, queries[:, band], "left")
        ends = np.searchsorted(values, queries[:, band], "right")
        for offset in range(_MOST_MATCHES_IN_BAND):
            matched = np.flatnonzero(starts + offset < ends)
            matches.append(matched * len(known) + order[starts[matched] + offset])
    codes, shared_bands = np.unique(np.concatenate(matches), return_counts=True)
    has_match = np.zeros(len(queries), bool)
    has_match[codes[shared_bands >= _FEWEST_SHARED_BANDS] // len(known)] = True
    return has_match


def input_duplicate_key(model_input: str | Sequence[str]) -> str:
    """Return a key that a text, a list of words or a pair shares with its exact duplicates.

    The key ignores case, spacing, punctuation, Unicode form and the order of a pair's texts.
    """
    return "\n".join(sorted(map(copy_key, _texts_in(model_input))))


def connected_components(count: int, links: np.ndarray) -> np.ndarray:
    """Return the id of the connected component of each node in a graph with `count` nodes.

    `links` is an array of shape (2, edges), in which a column holds the indices of two linked
    nodes.
    """
    from scipy.sparse import csgraph

    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Return a number for each key, counting from 0 in the order in which keys first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def _allows_near_duplicates(examples: Sequence[Example]) -> bool:
    """Return whether near-duplicates count as duplicates in the task of these examples.

    In tagging they do not. "Ann lives in Rome" and "Ann lives in Oslo" are nearly the same text,
    but they test the model on different entities.
    """
    return bool(examples) and examples[0].task != "tagging"


def _texts_in(model_input: str | Sequence[str]) -> Sequence[str]:
    """Return both texts of a pair, or else the input's one text, with any words joined."""
    if isinstance(model_input, Pair):
        return model_input
    return [model_input if isinstance(model_input, str) else " ".join(model_input)]


@dataclass(frozen=True)
class _DistinctTexts:
    """`_DistinctTexts` holds the texts of some examples, with exact duplicates merged.

    Each of a pair's two texts counts separately.
    """

    distinct: list[str]
    digests: np.ndarray
    """This array holds a hash of each distinct text, ignoring case, spacing and punctuation."""
    targets: Targets
    """This holds a label id for each distinct text, and how many of them have each label.

    A text that occurs in several examples takes the label of the first.
    """
    numbers: np.ndarray
    """This array gives, for each example, the index of each of its texts in the list `distinct`.

    Its shape is (examples, 2) for pairs of texts, and otherwise (examples, 1).
    """

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "_DistinctTexts":
        texts = [text for example in examples for text in _texts_in(example.input)]
        per_example = max(1, len(texts) // max(1, len(examples)))
        keys = digests(map(copy_key, texts))
        numbers = numbered(keys.tolist())
        _, first = np.unique(numbers, return_index=True)
        targets = _targets_of([examples[index // per_example] for index in first])
        distinct = [texts[index] for index in first]
        return cls(distinct, keys[first], targets, numbers.reshape(-1, per_example))


def _targets_of(examples: Sequence[Example]) -> Targets:
    """Return an id for each example's gold output, and the size of the class that each id names.

    The labels a, b, a give the ids [0, 1, 0] and the class sizes [2, 1]. A combination of labels,
    such as {sport, news}, gets one id, and its class size is the count of its rarest label. An
    output without labels, such as a free-text answer, gets `len(examples)` as its class size.
    """
    numbers = numbered(example.targets for example in examples)
    counts = Counter(label for example in examples for label in example.labels)
    _, first = np.unique(numbers, return_index=True)
    sizes = [
        min((counts[label] for label in examples[index].labels), default=len(examples))
        for index in first
    ]
    return Targets(numbers, np.array(sizes, int))


def _number_unordered_rows(numbers: np.ndarray) -> np.ndarray:
    """Return an id for each row of `numbers`, shared by rows with the same values in any order.

    `numbers` is an integer array with one or two columns. The rows [3, 5] and [5, 3] share an id.
    """
    codes = numbers.min(axis=1) * (numbers.max(initial=0) + 1) + numbers.max(axis=1)
    return np.unique(codes, return_inverse=True)[1]
