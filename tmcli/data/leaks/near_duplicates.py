"""Find texts that share most of their wording, in time that is linear in the amount of text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tmcli.data.leaks.keys import digests, key_without_identifiers
from tmcli.data.leaks.shingles import BANDS, Shingles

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
class Wording:
    """The wording of some different texts, without the boilerplate."""

    shingles: Shingles
    keys: np.ndarray
    """For each text, the digest of its key without identifiers, or 0 if that is boilerplate."""
    boilerplate: np.ndarray
    """The hashes of the shingles and keys that were left out."""
    is_mostly_boilerplate: np.ndarray

    @classmethod
    def learn(cls, texts: Sequence[str], exact: np.ndarray, labels: np.ndarray) -> "Wording":
        """Find the boilerplate in the texts themselves.

        `exact` has the digest of each text's copy key, and `labels` a number for its target.
        """
        shingles, keys = Shingles.of(texts), _keys(texts, exact)
        different_keys, key_numbers = np.unique(keys, return_inverse=True)
        by_key = _one_hot(key_numbers).T.tocsr()
        boilerplate = np.concatenate(
            [
                shingles.hashes[_is_boilerplate(shingles.postings, labels)],
                different_keys[_is_boilerplate(by_key, labels)],
            ]
        )
        return cls._without(shingles, keys, boilerplate)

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
        # "Turn the light on" and "turn the light off" are alike too. Only the labels show
        # whether the words in which short texts differ are words that matter.
        words_matter = agrees[is_short].sum() < _LEAST_AGREEMENT * is_short.sum()
        kept = ~is_short if words_matter else ~is_short | agrees
        keyed = np.flatnonzero(self.keys)
        _, first, numbers = np.unique(self.keys[keyed], return_index=True, return_inverse=True)
        return np.hstack([pairs[:, kept], [keyed, keyed[first[numbers]]]])

    def fingerprints(self, exact: np.ndarray) -> np.ndarray:
        """Return (texts, BANDS) hashes, of which a near-duplicate is likely to share one.

        A short text has its key in each band, or else its digest from `exact`.
        """
        fingerprints = np.repeat(np.where(self.keys, self.keys, exact)[:, None], BANDS, axis=1)
        is_long = self._is_long()
        fingerprints[is_long] = self.shingles.bands(is_long)
        return fingerprints

    def _is_long(self) -> np.ndarray:
        return self.shingles.counts() * self.shingles.words_per_token >= _FEWEST_IN_LONG_TEXT


def _keys(texts: Sequence[str], exact: np.ndarray) -> np.ndarray:
    found = {at: key for at, text in enumerate(texts) if (key := key_without_identifiers(text))}
    keys = exact.copy()
    keys[list(found)] = digests(found.values())
    return keys


def _one_hot(numbers: np.ndarray) -> sparse.csr_array:
    rows = np.arange(len(numbers) + 1)
    shape = (len(numbers), numbers.max(initial=0) + 1)
    return sparse.csr_array((np.ones(len(numbers), np.int32), numbers, rows), shape=shape)


def _is_boilerplate(postings: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Tell for each row of (wordings, texts) whether that wording is boilerplate.

    Frequent wording is boilerplate unless it looks like many copies of one text: its texts
    share a label, and are at most half of the texts with that label. A footer under every
    text, or under every text of one class, will be under new texts too, and leaks nothing.
    """
    frequencies = np.diff(postings.indptr)
    limit = min(_FREQUENT, max(_FREQUENT_IN_SMALL_DATA, len(labels) // 10))
    is_boilerplate = frequencies > limit
    frequent = np.flatnonzero(is_boilerplate)
    by_label = (postings[frequent] @ _one_hot(labels)).tocoo()
    class_sizes = np.bincount(labels)[by_label.col]
    usual_share = class_sizes / max(1, len(labels))
    share = by_label.data / frequencies[frequent[by_label.row]]
    is_pure = share >= usual_share + _LEAST_PURITY * (1 - usual_share)
    is_boilerplate[frequent[by_label.row[is_pure & (2 * by_label.data <= class_sizes)]]] = False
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
        shared = (by_text[start : start + _TEXTS_AT_ONCE] @ postings).tocoo()
        enough = shared.data >= _FEWEST_SHARED
        later, earlier, counts = shared.row[enough] + start, shared.col[enough], shared.data[enough]
        is_similar = (
            (later > earlier)
            & (counts * shingles.words_per_token[later] >= _FEWEST_SHARED)
            & (2 * counts >= _LEAST_SIMILARITY * (sizes[later] + sizes[earlier]))
        )
        yield np.stack([later[is_similar], earlier[is_similar]])
