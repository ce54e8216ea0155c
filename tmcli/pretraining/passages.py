"""Documents as passages of token ids, tokenised once into an Arrow file that is read from disk."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

import datasets
import numpy as np
from tokenizers import Tokenizer

from tmcli.data.corpus import Corpus
from tmcli.errors import InputError

INSIDE_WORD, WORD, SENTENCE = 0, 1, 2
"""What begins at a piece."""

_SENTENCE_BREAK = re.compile(r"\s*\n\s*|(?<=[.!?])\s+(?=[\"“(]?[^\W\da-z])|(?<=[。！？])")  # noqa: RUF001
_CHARACTERS_AT_ONCE = 500_000
_SPECIAL_PLACES = 3
# Part of the cache's key: raise it when the same text would give other passages.
_LAYOUT_VERSION = 2


@dataclass(frozen=True)
class Passage:
    ids: np.ndarray
    starts: np.ndarray
    document: int


class Passages:
    """A list of passages that lives in the `datasets` cache."""

    def __init__(
        self, corpus: Corpus, held_out: bool | None, tokenizer: Any, max_length: int
    ) -> None:
        backend = _backend(tokenizer)
        key = repr((_LAYOUT_VERSION, corpus.fingerprint, held_out, max_length, backend.to_str()))

        def rows() -> Iterator[dict[str, Any]]:
            found = split_documents(
                corpus.documents(held_out), backend, max_length - _SPECIAL_PLACES
            )
            yield from map(vars, found)

        if not list(islice(rows(), 1)):
            raise InputError("The corpus has too little text to train and score on. Give more.")
        columns = {
            "ids": datasets.List(datasets.Value("int32")),
            "starts": datasets.List(datasets.Value("int8")),
            "document": datasets.Value("int64"),
        }
        datasets.disable_progress_bars()
        self._rows = datasets.Dataset.from_generator(
            rows,
            datasets.Features(columns),
            fingerprint=hashlib.sha256(key.encode()).hexdigest()[:32],
        ).with_format("arrow")

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, indices: Sequence[int] | np.ndarray) -> list[Passage]:
        table = self._rows[np.asarray(indices).tolist()]
        columns = (table[name].to_numpy() for name in ("ids", "starts", "document"))
        return [
            Passage(ids.astype(np.int64), starts, int(document))
            for ids, starts, document in zip(*columns, strict=True)
        ]


class HeldPassages(list[Passage]):
    """The passages of a few documents, in memory."""

    def __init__(self, documents: Iterable[str], tokenizer: Any, max_length: int) -> None:
        super().__init__(
            split_documents(documents, _backend(tokenizer), max_length - _SPECIAL_PLACES)
        )

    def take(self, indices: Sequence[int] | np.ndarray) -> list[Passage]:
        return [replace(self[at], ids=self[at].ids.astype(np.int64)) for at in indices]


def _backend(tokenizer: Any) -> Tokenizer:
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    # A corpus that speaks of "[MASK]" means the word.
    backend.encode_special_tokens = True
    return backend


def split_documents(documents: Iterable[str], backend: Tokenizer, room: int) -> Iterator[Passage]:
    """Passages of at most `room` pieces that hold every piece of every document once."""
    number = 0
    for batch in _bundles(documents):
        encodings = iter(
            backend.encode_batch([s for text in batch for s in text], add_special_tokens=False)
        )
        for sentences in batch:
            ids: list[int] = []
            starts: list[int] = []
            for encoding in islice(encodings, len(sentences)):
                ids += encoding.ids
                words = encoding.word_ids
                starts += [SENTENCE] * bool(words) + [a != b for a, b in pairwise(words)]
            yield from _cut_to_fit(np.array(ids, np.int32), np.array(starts, np.int8), number, room)
            number += 1


def _bundles(documents: Iterable[str]) -> Iterator[list[list[str]]]:
    """Documents as lists of sentences, as many as the tokenizer should take at once."""
    bundle: list[list[str]] = []
    characters = 0
    for text in documents:
        first, *others = _SENTENCE_BREAK.split(text)
        # A byte-level tokenizer knows a word's start by the space before it.
        bundle.append([first, *(f" {sentence}" for sentence in others if sentence)])
        characters += len(text)
        if characters > _CHARACTERS_AT_ONCE:
            yield bundle
            bundle, characters = [], 0
    yield bundle


def _cut_to_fit(ids: np.ndarray, starts: np.ndarray, document: int, room: int) -> Iterator[Passage]:
    at = 0
    while len(ids) - at > room:
        # Late, at the strongest boundary there, and never leaving only a stub behind.
        low, high = at + room // 2, min(at + room, len(ids) - room // 4)
        end = high - int(starts[low : high + 1][::-1].argmax())
        yield Passage(ids[at:end], starts[at:end], document)
        at = end
    if at < len(ids):
        yield Passage(ids[at:], starts[at:], document)
