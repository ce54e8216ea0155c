"""Sentences that know their documents, so that a draw or a batch loses no context."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

Words = tuple[str, ...]


class InDocument(tuple[str, ...]):
    """A sentence's words, and equal to them. Only `--context document` looks further."""

    document: tuple[Words, ...]
    place: int


def in_documents(keyed: Iterable[tuple[Hashable, Words]]) -> Iterator[Words]:
    """Neighbours with one key are a document. A sentence whose key is None stands alone."""
    for key, members in groupby(keyed, itemgetter(0)):
        if key is None:
            yield from (words for _, words in members)
            continue
        document = tuple(words for _, words in members)
        for place, words in enumerate(document):
            sentence = InDocument(words)
            sentence.document, sentence.place = document, place
            yield sentence


def surroundings(words: Words) -> tuple[tuple[Words, ...], int]:
    """Its document, and its place there."""
    return (words.document, words.place) if isinstance(words, InDocument) else ((words,), 0)
