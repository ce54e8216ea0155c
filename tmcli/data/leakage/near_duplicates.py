"""This module finds near-duplicate texts, in time that is linear in the amount of text.

Near-duplicates are texts that share most of their shingles (word trigrams). Boilerplate, such as a
footer under many texts, is left out of the comparison.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tmcli.data.leakage.duplicate_keys import digests, key_without_identifiers
from tmcli.data.leakage.shingles import BANDS, Shingles

# Near-duplicates share half of their shingles, by Dice's coefficient.
_LEAST_SIMILARITY = 0.5
# Near-duplicates also share at least as many shingles as eight consecutive words have.
_FEWEST_SHARED = 6
# A text of under twenty words has fewer shingles than this, and one word can reverse its meaning.
_FEWEST_IN_LONG_TEXT = 18
# Similar short texts count as duplicates only in data where they agree this often on the label.
_LEAST_AGREEMENT = 0.9
# A shingle or key is frequent if more than this many texts have it. In small data the limit is a
# tenth of the texts, but no lower than the second number.
_FREQUENT = 20
_FREQUENT_IN_SMALL_DATA = 4
# Duplicates share a label. Among them, the label's share must be at least this fraction of the way
# from its share among all texts to 1.
_LEAST_PURITY = 0.6
_TEXTS_AT_ONCE = 5000


@dataclass(frozen=True)
class Targets:
    """`Targets` holds an id for each text's gold label, and the number of texts with each label.

    Labels help to explain why texts share wording: copies of one text usually have the same label,
    whereas texts that merely share a footer need not.
    """

    numbers: np.ndarray
    """This array has an id for each text, shared by texts with the same label or answer."""
    class_sizes: np.ndarray
    """`class_sizes[i]` is the number of texts that have the label whose id is `i`."""


@dataclass(frozen=True)
class ShingledTexts:
    """`ShingledTexts` holds the hashes by which near-duplicates among some texts are found.

    They are hashes of each text's shingles (word trigrams), and of the whole text without
    identifiers such as order numbers. Boilerplate, such as a footer under many texts, is left out.
    """

    shingles: Shingles
    keys: np.ndarray
    """This array holds a hash of each whole text, ignoring identifiers such as order numbers.

    Texts with equal hashes count as duplicates, unless the hash is 0. A text gets 0 if it fills in
    a template that unrelated texts use too, such as "Where is order 12345?".
    """
    boilerplate: np.ndarray
    """These are the hashes of the word trigrams and whole texts that are ignored as boilerplate.

    Boilerplate is recurring wording, such as a footer, that does not make texts duplicates.
    """
    is_mostly_boilerplate: np.ndarray

    @classmethod
    def finding_boilerplate(
        cls, texts: Sequence[str], exact: np.ndarray, targets: Targets
    ) -> "ShingledTexts":
        """Index the texts by word trigram, leaving out the boilerplate that is detected in them.

        Boilerplate is wording that many texts share, such as a footer. The labels in `targets` help
        tell boilerplate from duplicated texts. `exact` holds a hash of each text that ignores case,
        spacing and punctuation.
        """
        shingles = Shingles.of(texts)
        keys = _key_digests(texts, exact)
        distinct_keys, first, key_numbers = np.unique(keys, return_index=True, return_inverse=True)
        texts_by_key = _one_hot(key_numbers).T.tocsr()
        is_ignored = _is_boilerplate(texts_by_key, targets)
        # If texts that differ only in their numbers often differ in label, those numbers are not
        # mere identifiers, and no shared key makes texts duplicates.
        originals = first[key_numbers]
        repeats = np.flatnonzero((originals != np.arange(len(keys))) & ~is_ignored[key_numbers])
        if _differences_matter(targets.numbers[repeats] == targets.numbers[originals[repeats]]):
            is_ignored = np.diff(texts_by_key.indptr) > 1
        boilerplate_shingles = shingles.hashes[_is_boilerplate(shingles.postings, targets)]
        boilerplate = np.concatenate([boilerplate_shingles, distinct_keys[is_ignored]])
        return cls._without_boilerplate(shingles, keys, boilerplate)

    @classmethod
    def with_known_boilerplate(
        cls, texts: Sequence[str], exact: np.ndarray, boilerplate: np.ndarray
    ) -> "ShingledTexts":
        """Index the texts by word trigram, leaving out boilerplate that was found in other texts.

        `boilerplate` holds the hashes of the trigrams and whole texts to ignore, such as those of a
        footer. `exact` holds a hash of each text that ignores case, spacing and punctuation, from
        which the `keys` of the texts are made.
        """
        return cls._without_boilerplate(Shingles.of(texts), _key_digests(texts, exact), boilerplate)

    @classmethod
    def _without_boilerplate(
        cls, shingles: Shingles, keys: np.ndarray, boilerplate: np.ndarray
    ) -> "ShingledTexts":
        # The hashes are sorted, and a binary search for the few boilerplate hashes is far quicker
        # than `np.isin`.
        positions = np.searchsorted(shingles.hashes, boilerplate)
        in_range = positions < len(shingles.hashes)
        positions = positions[in_range]
        is_present = shingles.hashes[positions] == boilerplate[in_range]
        dropped = np.zeros(len(shingles.hashes), bool)
        dropped[positions[is_present]] = True
        kept = shingles.without(dropped)
        lost = shingles.counts() - kept.counts()
        is_mostly = (lost > kept.counts()) & (lost * kept.words_per_token >= _FEWEST_IN_LONG_TEXT)
        return cls(kept, np.where(np.isin(keys, boilerplate), 0, keys), boilerplate, is_mostly)

    def near_duplicates(self, labels: np.ndarray) -> np.ndarray:
        """Return an array of shape (2, pairs), with the indices of two near-duplicates per column.

        Texts are paired if they differ only in identifiers such as order numbers, or share about
        half of their word trigrams. Shared trigrams are weak evidence if either text has under
        about twenty words. Such a pair is kept only if its two labels agree, and the labels agree
        in at least 90% of all such pairs. `labels` holds a label id for each text.
        """
        pairs = np.hstack([np.zeros((2, 0), int), *_similar_pairs(self.shingles)])
        is_short = ~self._is_long()[pairs].all(axis=0)
        agrees = labels[pairs[0]] == labels[pairs[1]]
        kept = ~is_short
        if not _differences_matter(agrees[is_short]):
            kept |= agrees
        # Each text is also paired with the first text that has the same key.
        keyed = np.flatnonzero(self.keys)
        _, first, numbers = np.unique(self.keys[keyed], return_index=True, return_inverse=True)
        return np.hstack([pairs[:, kept], [keyed, keyed[first[numbers]]]])

    def fingerprints(self, exact: np.ndarray) -> np.ndarray:
        """Return an array of shape (texts, 32), with a row of hashes for each text.

        The rows of near-duplicates are likely to agree in several columns. A text of about twenty
        words or more gets MinHash values. A shorter text is hashed whole, ignoring identifiers such
        as order numbers.

        `exact` holds a hash of each text that includes its identifiers. That hash is used for a
        short text that fills in a common template, such as "Where is order 12345?", so that the
        text matches only its exact duplicates.
        """
        # Odd multipliers make the bands of a key differ, so that they collide independently.
        multipliers = digests(map(str, range(BANDS))) | np.uint64(1)
        fingerprints = np.where(self.keys, self.keys, exact)[:, None] * multipliers
        is_long = self._is_long()
        fingerprints[is_long] = self.shingles.bands(is_long)
        return fingerprints

    def _is_long(self) -> np.ndarray:
        """Return for each text whether it has about twenty words or more, not counting boilerplate.

        Boilerplate is wording that many texts share, such as a footer.
        """
        return self.shingles.counts() * self.shingles.words_per_token >= _FEWEST_IN_LONG_TEXT


def _differences_matter(agrees: np.ndarray) -> bool:
    """Return whether similar texts differ in label too often to be treated as duplicates.

    `agrees` says for each pair of similar texts whether their labels are equal. The result is True
    if under 90% of the pairs agree. This happens in data where one word decides the label, as in
    "turn the light on" and "turn the light off".
    """
    return bool(agrees.sum() < _LEAST_AGREEMENT * len(agrees))


def _key_digests(texts: Sequence[str], exact: np.ndarray) -> np.ndarray:
    """Return a hash of each text that ignores identifiers, such as order numbers and links.

    `exact` holds each text's hash with identifiers included. That hash is kept for a text that has
    no identifiers, or has fewer than two other words.
    """
    stripped = {
        index: key for index, text in enumerate(texts) if (key := key_without_identifiers(text))
    }
    keys = exact.copy()
    keys[list(stripped)] = digests(stripped.values())
    return keys


def _one_hot(numbers: np.ndarray) -> sparse.csr_array:
    rows = np.arange(len(numbers) + 1)
    shape = (len(numbers), numbers.max(initial=0) + 1)
    return sparse.csr_array((np.ones(len(numbers), np.int32), numbers, rows), shape=shape)


def _is_boilerplate(postings: sparse.csr_array, targets: Targets) -> np.ndarray:
    """Return for each piece of wording whether it is boilerplate, such as a common footer.

    A piece is a word trigram or a whole text. `postings` is a matrix of shape (pieces, texts), with
    1 where a text contains the piece. `targets` holds the texts' labels.

    A frequent piece is boilerplate unless it seems to come from many copies of one text. It seems
    so if the texts that contain it mostly have one label, and make up at most half of the texts
    with that label. For example, a sentence in 30 of 1,000 spam messages and nowhere else suggests
    copies, but a footer under all 1,000 is boilerplate.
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
    """Yield batches of pairs of texts that share about half of their word trigrams, or more.

    Each batch is an array of shape (2, pairs), in which a column holds the indices of two texts.
    """
    sizes = shingles.counts()
    postings = shingles.postings[np.diff(shingles.postings.indptr) > 1]
    by_text = postings.T.tocsr()
    # A text is compared with only the first few texts that have a shingle. That still joins many
    # duplicates into one cluster.
    ranks = np.arange(postings.nnz) - np.repeat(postings.indptr[:-1], np.diff(postings.indptr))
    postings.data[ranks >= _FREQUENT] = 0
    postings.eliminate_zeros()
    for start in range(0, len(sizes), _TEXTS_AT_ONCE):
        shared = by_text[start : start + _TEXTS_AT_ONCE] @ postings
        enough = np.flatnonzero(shared.data >= _FEWEST_SHARED)
        later = start + np.searchsorted(shared.indptr, enough, side="right") - 1
        earlier = shared.indices[enough]
        counts = shared.data[enough]
        is_similar = (
            (later > earlier)
            & (counts * shingles.words_per_token[later] >= _FEWEST_SHARED)
            & (2 * counts >= _LEAST_SIMILARITY * (sizes[later] + sizes[earlier]))
        )
        yield np.stack([later[is_similar], earlier[is_similar]])
