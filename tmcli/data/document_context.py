"""This module links each sentence to the document that it comes from.

Each sentence object refers to its whole document, so its neighbouring sentences can still be found
after subsampling or batching.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

Words = tuple[str, ...]


class InDocument(tuple[str, ...]):
    """An `InDocument` is a sentence's tuple of words that also refers to the sentence's document.

    It compares equal to the plain tuple. A model reads the document only with `--context document`.
    """

    document: tuple[Words, ...]
    place: int
    """This is the index of the sentence in `document`."""


class TextInDocument(str):
    """A `TextInDocument` is an untokenised sentence that also carries its whole document.

    It behaves as a plain string, and `document` holds all the sentences of the document.
    """

    document: tuple[str, ...]
    place: int
    """This is the index of the sentence in `document`."""


def in_documents(keyed: Iterable[tuple[Hashable, str | Words]]) -> Iterator[Any]:
    """Yield the sentence of each (key, sentence) pair, linked to its document.

    Consecutive sentences with the same key form one document. A sentence whose key is None is
    yielded unchanged.
    """
    for key, members in groupby(keyed, itemgetter(0)):
        if key is None:
            yield from (sentence for _, sentence in members)
            continue
        document = tuple(sentence for _, sentence in members)
        yield from (_linked_sentence(document, place) for place in range(len(document)))


def document_and_index(words: Words) -> tuple[tuple[Words, ...], int]:
    """Return the document that a sentence belongs to, and the sentence's index in it.

    A sentence that is linked to no document counts as a document of one sentence.
    """
    if isinstance(words, InDocument):
        return words.document, words.place
    return (words,), 0


def map_sentences(function: Callable[[Any], Words], sentences: Iterable[Any]) -> list[Words]:
    """Return `function(sentence)` for each sentence, keeping any link to the sentence's document.

    A result is linked to a copy of the document in which `function` was applied to every sentence.
    That copy is computed once for each document.
    """
    # Each entry keeps the original document alive, so that Python cannot reuse its `id`.
    documents: dict[int, tuple[Any, tuple[Words, ...]]] = {}
    mapped = []
    for sentence in sentences:
        if not isinstance(sentence, InDocument | TextInDocument):
            mapped.append(function(sentence))
            continue
        original = sentence.document
        if id(original) not in documents:
            documents[id(original)] = original, tuple(map(function, original))
        mapped.append(_linked_sentence(documents[id(original)][1], sentence.place))
    return mapped


def _linked_sentence(document: tuple[Any, ...], place: int) -> Any:
    """Return the sentence at index `place` of the document, linked to that document."""
    kind = TextInDocument if isinstance(document[place], str) else InDocument
    sentence = kind(document[place])
    sentence.document = document
    sentence.place = place
    return sentence
