"""This module splits texts into shingles (word trigrams), and computes their MinHash bands.

Near-duplicates are found by the shingles that they share. Trained models' folders store hashes of
the shingles, so a change here needs a migration.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import regex
from scipy import sparse

from tmcli.data.leakage.duplicate_keys import digests, folded

_WORDS_IN_SHINGLE = 3
# These lists of scripts are separate from those of `tokenization.py`, because stored hashes depend
# on these lists and stored models on those.
# Scripts without spaces are read by the character. Each count below makes about three words.
_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}"
_SYLLABLES_IN_SHINGLE = 5
_ALPHABETIC = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS_IN_SHINGLE = 12

_TOKEN = regex.compile(rf"[\w--[{_SYLLABIC}{_ALPHABETIC}]]+|[\w\p{{So}}]", regex.VERSION1)
# This table turns every ASCII separator into a space. `str.split` then finds the same tokens as
# `_TOKEN` does, several times as fast.
_SEPARATORS = "".join(chr(code) if _TOKEN.match(chr(code)) else " " for code in range(128))
_IS_SYLLABIC = regex.compile(f"[{_SYLLABIC}]")
_IS_ALPHABETIC = regex.compile(f"[{_ALPHABETIC}]")
# An odd multiplier, 2**64 over the golden ratio, spreads the bits of a hash.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# With these sizes, texts that share half their shingles share two bands with a probability of 89%,
# and more similar texts almost surely do.
BANDS = 32
_HASHES_IN_BAND = 2


@dataclass(frozen=True)
class Shingles:
    """`Shingles` is an inverted index from word trigrams (shingles) to the texts with them."""

    hashes: np.ndarray
    """This sorted array holds the hash of each distinct shingle."""
    postings: sparse.csr_array
    """This matrix of shape (shingles, texts) has a 1 where a text contains a shingle.

    A shingle is an n-gram of about three words.
    """
    words_per_token: np.ndarray
    """This array holds each text's approximate ratio of words to tokens.

    The ratio is 1 if the tokens are words. It is lower for a script without spaces, such as Thai,
    whose tokens are single characters.
    """

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Shingles":
        """Split the texts into shingles (word trigrams), and index the texts by shingle."""
        # Each new token gets the next number.
        numbers: dict[str, int] = defaultdict(count().__next__)
        stream = array("i")
        lengths = []
        for text in map(folded, texts):
            tokens = text.translate(_SEPARATORS).split() if text.isascii() else _TOKEN.findall(text)
            stream.fromlist(list(map(numbers.__getitem__, tokens)))
            lengths.append(len(tokens))
        token_ids = np.asarray(stream)
        text_ids = np.repeat(np.arange(len(texts), dtype=np.int32), lengths)
        widths = np.array([_shingle_width(token) for token in numbers], np.uint8)[token_ids]
        words = np.bincount(text_ids, _WORDS_IN_SHINGLE / widths, len(texts))
        hashes, text_ids = _rolling_hashes(digests(numbers)[token_ids], text_ids, widths)
        order = np.argsort(hashes)
        hashes, text_ids = hashes[order], text_ids[order]
        del order
        is_first = np.ones(len(hashes), bool)
        is_first[1:] = hashes[1:] != hashes[:-1]
        starts = np.append(np.flatnonzero(is_first), len(hashes)).astype(np.int32)
        postings = sparse.csr_array(
            (np.ones(len(text_ids), np.int32), text_ids, starts),
            shape=(len(starts) - 1, len(texts)),
        )
        postings.sum_duplicates()
        postings.data[:] = 1
        return cls(hashes[is_first], postings, words / np.maximum(lengths, 1))

    def without(self, dropped: np.ndarray) -> "Shingles":
        """Return a copy of the index without the shingles at which the `dropped` mask is true."""
        return Shingles(self.hashes[~dropped], self.postings[~dropped], self.words_per_token)

    def counts(self) -> np.ndarray:
        """Return the number of distinct shingles that each text has."""
        return np.bincount(self.postings.indices, minlength=self.postings.shape[1])

    def bands(self, wanted: np.ndarray) -> np.ndarray:
        """Return the MinHash band hashes of the texts that the boolean mask `wanted` selects.

        The result is an array of shape (selected texts, `BANDS`). Similar texts are likely to have
        the same hash in some band. Each selected text must have at least one shingle (word n-gram).
        """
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
    """Return the number of tokens in the shingle (n-gram) that starts with `token`.

    A shingle covers about three words. So the result is 3 if `token` is a word, 5 if it is a
    Chinese or Japanese character, and 12 if it is a letter of a script such as Thai.
    """
    if token.isascii():
        return _WORDS_IN_SHINGLE
    if _IS_SYLLABIC.match(token):
        return _SYLLABLES_IN_SHINGLE
    return _LETTERS_IN_SHINGLE if _IS_ALPHABETIC.match(token) else _WORDS_IN_SHINGLE


def _rolling_hashes(
    tokens: np.ndarray, text_ids: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hash of every shingle (token n-gram) in some texts, and the index of its text.

    The arguments have one entry for each token: its digest, the index of its text, and the length
    of the shingle that starts there. A shingle that would run past the end of its text is left out.
    """
    hashes = np.zeros(len(tokens), np.uint64)
    is_whole = np.zeros(len(tokens), bool)
    for offset in range(min(len(tokens), widths.max(initial=0))):
        end = len(tokens) - offset
        is_growing = widths[:end] > offset
        partial = hashes[:end]
        np.add(partial, tokens[offset:], out=partial, where=is_growing)
        np.multiply(partial, _MULTIPLIER, out=partial, where=is_growing)
        is_whole[:end] |= (widths[:end] == offset + 1) & (text_ids[:end] == text_ids[offset:])
    return hashes[is_whole], text_ids[is_whole]
