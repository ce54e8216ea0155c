"""Shingles, the word trigrams by which near-duplicates are found, and their MinHash bands.

Runs store hashes of these, so a change here needs a migration.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import regex
from scipy import sparse

from tmcli.data.leakage.keys import digests, folded

_WORDS_IN_SHINGLE = 3
# These lists are apart from those of `words.py`, which stored models depend on in turn.
# Scripts without spaces are read by the character. These many make about three words.
_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}"
_SYLLABLES_IN_SHINGLE = 5
_ALPHABETIC = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS_IN_SHINGLE = 12

_TOKEN = regex.compile(rf"[\w--[{_SYLLABIC}{_ALPHABETIC}]]+|[\w\p{{So}}]", regex.VERSION1)
# With spaces for these, `split` finds the same tokens in ASCII text, several times as fast.
_SEPARATORS = "".join(chr(code) if _TOKEN.match(chr(code)) else " " for code in range(128))
_IS_SYLLABIC = regex.compile(f"[{_SYLLABIC}]")
_IS_ALPHABETIC = regex.compile(f"[{_ALPHABETIC}]")
# An odd multiplier, 2**64 over the golden ratio, spreads the bits of a hash.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Texts that share half their shingles then share two bands with a chance of 89%, and nearer
# ones almost surely.
BANDS = 32
_HASHES_IN_BAND = 2


@dataclass(frozen=True)
class Shingles:
    """The shingles of some texts."""

    hashes: np.ndarray
    """The hash of each different shingle."""
    postings: sparse.csr_array
    """(shingles, texts): 1 where the text has the shingle."""
    words_per_token: np.ndarray
    """For each text. It is 1, but less in a script without spaces."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Shingles":
        """Split the texts into shingles."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        stream, lengths = array("i"), []
        for text in map(folded, texts):
            tokens = text.translate(_SEPARATORS).split() if text.isascii() else _TOKEN.findall(text)
            stream.fromlist(list(map(numbers.__getitem__, tokens)))
            lengths.append(len(tokens))
        token_ids = np.asarray(stream)
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), lengths)
        widths = np.array([_shingle_width(token) for token in numbers], np.uint8)[token_ids]
        words = np.bincount(owners, _WORDS_IN_SHINGLE / widths, len(texts))
        hashes, owners = _rolling_hashes(digests(numbers)[token_ids], owners, widths)
        order = np.argsort(hashes)
        hashes, owners = hashes[order], owners[order]
        del order
        is_first = np.ones(len(hashes), bool)
        is_first[1:] = hashes[1:] != hashes[:-1]
        starts = np.append(np.flatnonzero(is_first), len(hashes)).astype(np.int32)
        postings = sparse.csr_array(
            (np.ones(len(owners), np.int32), owners, starts), shape=(len(starts) - 1, len(texts))
        )
        postings.sum_duplicates()
        postings.data[:] = 1
        return cls(hashes[is_first], postings, words / np.maximum(lengths, 1))

    def without(self, dropped: np.ndarray) -> "Shingles":
        """Return these shingles, but for those where `dropped` is true."""
        return Shingles(self.hashes[~dropped], self.postings[~dropped], self.words_per_token)

    def counts(self) -> np.ndarray:
        """Return the number of shingles that each text has."""
        return np.bincount(self.postings.indices, minlength=self.postings.shape[1])

    def bands(self, wanted: np.ndarray) -> np.ndarray:
        """Return (texts, BANDS) MinHash bands for the `wanted` texts, which all have shingles."""
        by_text = self.postings.T.tocsr()[wanted]
        bands = np.zeros((by_text.shape[0], BANDS), np.uint64)
        if not by_text.shape[0]:
            return bands
        hashes = self.hashes[by_text.indices]
        for number in range(BANDS * _HASHES_IN_BAND):
            # Each multiplication puts the shingles in another order.
            hashes *= _MULTIPLIER
            band = bands[:, number // _HASHES_IN_BAND]
            band += np.minimum.reduceat(hashes, by_text.indptr[:-1])
            band ^= band >> np.uint64(32)
            band *= _MULTIPLIER
        return bands


def _shingle_width(token: str) -> int:
    """Return how many tokens a shingle has if it starts with this one."""
    if token.isascii():
        return _WORDS_IN_SHINGLE
    if _IS_SYLLABIC.match(token):
        return _SYLLABLES_IN_SHINGLE
    return _LETTERS_IN_SHINGLE if _IS_ALPHABETIC.match(token) else _WORDS_IN_SHINGLE


def _rolling_hashes(
    tokens: np.ndarray, owners: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hash and the text of each shingle that ends within the text where it starts."""
    hashes = np.zeros(len(tokens), np.uint64)
    is_whole = np.zeros(len(tokens), bool)
    for offset in range(min(len(tokens), widths.max(initial=0))):
        end = len(tokens) - offset
        growing, own = widths[:end] > offset, hashes[:end]
        np.add(own, tokens[offset:], out=own, where=growing)
        np.multiply(own, _MULTIPLIER, out=own, where=growing)
        is_whole[:end] |= (widths[:end] == offset + 1) & (owners[:end] == owners[offset:])
    return hashes[is_whole], owners[is_whole]
