"""Plain text as a stream of documents, so that a corpus need not fit in memory."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tmcli.data.corpus.sources import Documents, open_corpus
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 2000


@dataclass(frozen=True)
class Corpus:
    parts: list[Documents]
    size: int
    words: int
    fingerprint: str
    held_out_keys: frozenset[bytes]
    part_fingerprints: list[str]

    def documents(self, held_out: bool | None = None) -> Iterator[str]:
        """All documents, or those on one side of the held-out cut."""
        for text in _stream(self.parts):
            if held_out is None or (_key(text) in self.held_out_keys) == held_out:
                yield text


def load_corpus(
    names: Sequence[str], settings: ReadSettings, split: str | None = "train"
) -> Corpus:
    """Open the sources and count them.

    Of labelled data only `split` is read, cut as for training. None takes a lone file whole.
    """
    parts = [part for name in names for part in open_corpus(name, settings, split)]
    digest, size, words = hashlib.sha256(), 0, 0
    # The documents with the smallest digests are held out: equal texts share a side, and a
    # vocabulary and a model built apart agree on which they are.
    smallest: list[bytes] = []
    part_fingerprints = []
    for part in parts:
        own = hashlib.sha256()
        for text in _stream([part]):
            digest.update(key := _key(text))
            own.update(key)
            size, words = size + 1, words + len(text.split())
            smallest.append(key)
            if len(smallest) > 10 * _MOST_HELD_OUT:
                smallest = heapq.nsmallest(_MOST_HELD_OUT, set(smallest))
        part_fingerprints.append(own.hexdigest()[:16])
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
    return (composed(text.strip()) for part in parts for text in part() if text.strip())
