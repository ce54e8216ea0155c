"""Sentences that know their documents, so that a draw or a batch loses no context."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

Words = tuple[str, ...]


class InDocument(tuple[str, ...]):
    """A sentence's words, and equal to them. Only `--context document` looks further."""

    document: tuple[Words, ...]
    place: int


class TextInDocument(str):
    """The same for a sentence that is not yet split into words."""

    document: tuple[str, ...]
    place: int


def in_documents(keyed: Iterable[tuple[Hashable, str | Words]]) -> Iterator[Any]:
    """Neighbours with one key are a document. A sentence whose key is None stands alone."""
    for key, members in groupby(keyed, itemgetter(0)):
        if key is None:
            yield from (sentence for _, sentence in members)
            continue
        document = tuple(sentence for _, sentence in members)
        yield from (_placed(document, place) for place in range(len(document)))


def surroundings(words: Words) -> tuple[tuple[Words, ...], int]:
    """Its document, and its place there."""
    return (words.document, words.place) if isinstance(words, InDocument) else ((words,), 0)


def map_sentences(function: Callable[[Any], Words], sentences: Iterable[Any]) -> list[Words]:
    """Apply `function` to each sentence, and to the rest of its document, which it keeps."""
    # Each entry holds the original too, so that no other document can be given its id.
    documents: dict[int, tuple[Any, tuple[Words, ...]]] = {}
    mapped = []
    for sentence in sentences:
        if not isinstance(sentence, InDocument | TextInDocument):
            mapped.append(function(sentence))
            continue
        original = sentence.document
        if id(original) not in documents:
            documents[id(original)] = original, tuple(map(function, original))
        mapped.append(_placed(documents[id(original)][1], sentence.place))
    return mapped


def _placed(document: tuple[Any, ...], place: int) -> Any:
    kind = TextInDocument if isinstance(document[place], str) else InDocument
    sentence = kind(document[place])
    sentence.document, sentence.place = document, place
    return sentence
