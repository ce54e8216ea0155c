"""Find texts that share most of their wording, in time that is linear in the amount of text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tmcli.data.leakage.keys import digests, key_without_identifiers
from tmcli.data.leakage.shingles import BANDS, Shingles

# Near-duplicates share half of their shingles, by Dice's coefficient.
_LEAST_SIMILARITY = 0.5
# They share as many shingles as eight words in a row have.
_FEWEST_SHARED = 6
# A text of under twenty words has fewer shingles, and one word can turn its meaning.
_FEWEST_IN_LONG_TEXT = 18
# Short texts that are alike count as copies in data where they agree this often on the label.
_LEAST_AGREEMENT = 0.9
# Wording is frequent if more texts have it. In small data a tenth of the texts is enough.
_FREQUENT = 20
_FREQUENT_IN_SMALL_DATA = 4
# Copies share a label: its share is this far on the way from its share in all texts to 1.
_LEAST_PURITY = 0.6
_TEXTS_AT_ONCE = 5000


@dataclass(frozen=True)
class Targets:
    """The targets of some different texts, which tell copies from boilerplate."""

    numbers: np.ndarray
    """For each text, a number that it shares with those that have the same target."""
    class_sizes: np.ndarray
    """For each such number, how many texts its class has."""


@dataclass(frozen=True)
class Wording:
    """The wording of some different texts, without the boilerplate."""

    shingles: Shingles
    keys: np.ndarray
    """For each text, the digest of its key without identifiers, or 0 if that is boilerplate."""
    boilerplate: np.ndarray
    """The hashes of the shingles and keys that were left out."""
    is_mostly_boilerplate: np.ndarray

    @classmethod
    def learn(cls, texts: Sequence[str], exact: np.ndarray, targets: Targets) -> "Wording":
        """Find the boilerplate in the texts. `exact` has the digest of each one's copy key."""
        shingles, keys = Shingles.of(texts), _keys(texts, exact)
        different, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        by_key = _one_hot(numbers).T.tocsr()
        ties_nothing = _is_boilerplate(by_key, targets)
        # Where the numbers in texts decide their labels, they are no mere identifiers.
        later = np.flatnonzero((first[numbers] != np.arange(len(keys))) & ~ties_nothing[numbers])
        if _differences_matter(targets.numbers[later] == targets.numbers[first[numbers[later]]]):
            ties_nothing = np.diff(by_key.indptr) > 1
        frequent = shingles.hashes[_is_boilerplate(shingles.postings, targets)]
        return cls._without(shingles, keys, np.concatenate([frequent, different[ties_nothing]]))

    @classmethod
    def given(cls, texts: Sequence[str], exact: np.ndarray, boilerplate: np.ndarray) -> "Wording":
        """Leave out the boilerplate that was found in other texts."""
        return cls._without(Shingles.of(texts), _keys(texts, exact), boilerplate)

    @classmethod
    def _without(cls, shingles: Shingles, keys: np.ndarray, boilerplate: np.ndarray) -> "Wording":
        dropped = np.zeros(len(shingles.hashes), bool)
        # The hashes are sorted, and looking the few up in the many is far quicker than `isin`.
        places = np.searchsorted(shingles.hashes, boilerplate)
        inside = places < len(dropped)
        dropped[places[inside][shingles.hashes[places[inside]] == boilerplate[inside]]] = True
        own = shingles.without(dropped)
        lost = shingles.counts() - own.counts()
        is_mostly = (lost > own.counts()) & (lost * own.words_per_token >= _FEWEST_IN_LONG_TEXT)
        return cls(own, np.where(np.isin(keys, boilerplate), 0, keys), boilerplate, is_mostly)

    def near_duplicates(self, labels: np.ndarray) -> np.ndarray:
        """Return (2, pairs): the numbers of texts that are near-duplicates of each other."""
        pairs = np.hstack([np.zeros((2, 0), int), *_similar_pairs(self.shingles)])
        is_short = ~self._is_long()[pairs].all(axis=0)
        agrees = labels[pairs[0]] == labels[pairs[1]]
        kept = ~is_short if _differences_matter(agrees[is_short]) else ~is_short | agrees
        keyed = np.flatnonzero(self.keys)
        _, first, numbers = np.unique(self.keys[keyed], return_index=True, return_inverse=True)
        return np.hstack([pairs[:, kept], [keyed, keyed[first[numbers]]]])

    def fingerprints(self, exact: np.ndarray) -> np.ndarray:
        """Return (texts, BANDS) hashes, of which a near-duplicate is likely to share several.

        A short text has its key in each band, or else its digest from `exact`.
        """
        # Odd multipliers make the bands of a key differ, so that they collide independently.
        multipliers = digests(map(str, range(BANDS))) | np.uint64(1)
        fingerprints = np.where(self.keys, self.keys, exact)[:, None] * multipliers
        is_long = self._is_long()
        fingerprints[is_long] = self.shingles.bands(is_long)
        return fingerprints

    def _is_long(self) -> np.ndarray:
        return self.shingles.counts() * self.shingles.words_per_token >= _FEWEST_IN_LONG_TEXT


def _differences_matter(agrees: np.ndarray) -> bool:
    """Return whether short texts that are alike too often have different labels to be copies.

    "Turn the light on" and "turn the light off" are alike too, and only the labels show it.
    """
    return bool(agrees.sum() < _LEAST_AGREEMENT * len(agrees))


def _keys(texts: Sequence[str], exact: np.ndarray) -> np.ndarray:
    found = {at: key for at, text in enumerate(texts) if (key := key_without_identifiers(text))}
    keys = exact.copy()
    keys[list(found)] = digests(found.values())
    return keys


def _one_hot(numbers: np.ndarray) -> sparse.csr_array:
    rows = np.arange(len(numbers) + 1)
    shape = (len(numbers), numbers.max(initial=0) + 1)
    return sparse.csr_array((np.ones(len(numbers), np.int32), numbers, rows), shape=shape)


def _is_boilerplate(postings: sparse.csr_array, targets: Targets) -> np.ndarray:
    """Tell for each row of (wordings, texts) whether that wording is boilerplate.

    Frequent wording is boilerplate unless it looks like many copies of one text: its texts
    share a label, and are at most half of the texts with that label. A footer under every
    text, or under every text of one class, will be under new texts too, and leaks nothing.
    """
    labels = targets.numbers
    frequencies = np.diff(postings.indptr)
    limit = min(_FREQUENT, max(_FREQUENT_IN_SMALL_DATA, len(labels) // 10))
    is_boilerplate = frequencies > limit
    frequent = np.flatnonzero(is_boilerplate)
    by_label = (postings[frequent] @ _one_hot(labels)).tocoo()
    usual_share = np.bincount(labels)[by_label.col] / max(1, len(labels))
    share = by_label.data / frequencies[frequent[by_label.row]]
    is_pure = share >= usual_share + _LEAST_PURITY * (1 - usual_share)
    is_part_of_class = 2 * by_label.data <= targets.class_sizes[by_label.col]
    is_boilerplate[frequent[by_label.row[is_pure & is_part_of_class]]] = False
    return is_boilerplate


def _similar_pairs(shingles: Shingles) -> Iterator[np.ndarray]:
    """Yield (2, pairs) arrays of texts that share enough shingles."""
    sizes = shingles.counts()
    postings = shingles.postings[np.diff(shingles.postings.indptr) > 1]
    by_text = postings.T.tocsr()
    # Each of many copies is compared with the first few only. That still joins them all.
    ranks = np.arange(postings.nnz) - np.repeat(postings.indptr[:-1], np.diff(postings.indptr))
    postings.data[ranks >= _FREQUENT] = 0
    postings.eliminate_zeros()
    for start in range(0, len(sizes), _TEXTS_AT_ONCE):
        shared = by_text[start : start + _TEXTS_AT_ONCE] @ postings
        enough = np.flatnonzero(shared.data >= _FEWEST_SHARED)
        later = start + np.searchsorted(shared.indptr, enough, side="right") - 1
        earlier, counts = shared.indices[enough], shared.data[enough]
        is_similar = (
            (later > earlier)
            & (counts * shingles.words_per_token[later] >= _FEWEST_SHARED)
            & (2 * counts >= _LEAST_SIMILARITY * (sizes[later] + sizes[earlier]))
        )
        yield np.stack([later[is_similar], earlier[is_similar]])
