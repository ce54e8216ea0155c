"""This module loads a corpus as a stream of documents, so that it need not fit in memory."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tmcli.data.corpus.sources import Documents, open_corpus
from tmcli.data.text.tokenization import word_count
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

# This share of the documents is held out for scoring, up to this number of documents.
_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT = 2000


@dataclass(frozen=True)
class Corpus:
    """A `Corpus` streams unlabelled documents, of which a few are held out for evaluation."""

    parts: list[Documents]
    size: int
    """This is the number of documents in the corpus, including the held-out ones."""
    words: int
    """This is the number of words in the corpus, as `word_count` counts them."""
    fingerprint: str
    """This digest identifies the text of all documents, in their order."""
    held_out_keys: frozenset[bytes]
    """These are the hashes of the documents that are kept out of training, for evaluation."""
    part_fingerprints: list[str]
    """This list holds a hash of the documents of each file or data set that is in the corpus."""

    def documents(self, held_out: bool | None = None) -> Iterator[str]:
        """Yield the held-out documents (`held_out=True`), the others (False), or all (None)."""
        for text in _stream(self.parts):
            if held_out is None or (_key(text) in self.held_out_keys) == held_out:
                yield text


def load_corpus(
    names: Sequence[str], settings: ReadSettings, split: str | None = "train"
) -> Corpus:
    """Open the files, folders or data sets in `names` as one corpus of documents.

    The corpus is read once, to count its documents and words and to hold out a few documents for
    evaluation. Labelled data is first divided into train, dev and test splits, as it is for
    training, and the corpus gets only the texts of the split named `split`. If `split` is None, a
    labelled file is not divided, so all its texts are read.
    """
    parts = [part for name in names for part in open_corpus(name, settings, split)]
    digest = hashlib.sha256()
    size = 0
    words = 0
    # The documents with the smallest digests are held out. So equal texts fall on the same side,
    # and a vocabulary and a model that are built separately hold out the same documents.
    smallest: list[bytes] = []
    part_fingerprints = []
    for part in parts:
        part_digest = hashlib.sha256()
        for text in _stream([part]):
            key = _key(text)
            digest.update(key)
            part_digest.update(key)
            size += 1
            words += word_count(text)
            smallest.append(key)
            if len(smallest) > 10 * _MOST_HELD_OUT:
                smallest = heapq.nsmallest(_MOST_HELD_OUT, set(smallest))
        part_fingerprints.append(part_digest.hexdigest()[:16])
    if not size:
        raise InputError(f"The corpus {listed(names)} is empty. Give files that hold text.")
    distinct = sorted(set(smallest))
    count = min(max(2, round(_HELD_OUT_SHARE * size)), _MOST_HELD_OUT, len(distinct) // 2)
    log.info(f"Size     {size:,} documents, {words:,} words")
    return Corpus(
        parts, size, words, digest.hexdigest()[:16], frozenset(distinct[:count]), part_fingerprints
    )


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


def _stream(parts: Sequence[Documents]) -> Iterator[str]:
    """Call each function in `parts`, and yield its non-blank documents, stripped and in NFC."""
    return (composed(text.strip()) for part in parts for text in part() if text.strip())
