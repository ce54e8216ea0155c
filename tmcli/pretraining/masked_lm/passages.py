"""Documents as passages of token ids, tokenised once into a file that is read from disk."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import regex
from tokenizers import Tokenizer

from tmcli.data.corpus.load import Corpus
from tmcli.data.text.tokenization import SENTENCE_TERMINATOR
from tmcli.errors import InputError

INSIDE_WORD, WORD, SENTENCE = 0, 1, 2
"""What begins at a piece."""

_SENTENCE_BREAK = regex.compile(
    rf"""
    \s*\n\s*
    | (?<=[.!?])\s+(?=["“(]?[^\W\da-z])
    | (?<=[{SENTENCE_TERMINATOR}--[.!?]])  # Those of other scripts need no space or capital.
    """,
    regex.VERBOSE | regex.VERSION1,
)
_CHARACTERS_AT_ONCE = 500_000
_SPECIAL_PLACES = 3
_STORED_TOKEN = np.dtype([("id", np.int32), ("start", np.int8)])


@dataclass(frozen=True)
class Passage:
    ids: np.ndarray
    starts: np.ndarray
    document: int


class Passages:
    """A list of passages in a file with no name, which goes when the process does.

    No other user can open it, and not even a crash leaves a copy of the texts behind.
    """

    def __init__(
        self,
        corpus: Corpus,
        held_out: bool | None,
        tokenizer: Any,
        max_length: int,
        scratch: Path | None = None,
    ) -> None:
        """The file takes its space in the folder `scratch`, or in the system's temporary one."""
        documents, room = corpus.documents(held_out), max_length - _SPECIAL_PLACES
        self._edges, self._documents = array("q", [0]), array("q")
        with tempfile.TemporaryFile(dir=scratch) as file:
            for passage in split_documents(documents, _backend(tokenizer), room):
                tokens = np.empty(len(passage.ids), _STORED_TOKEN)
                tokens["id"], tokens["start"] = passage.ids, passage.starts
                file.write(tokens.tobytes())
                self._edges.append(self._edges[-1] + len(tokens))
                self._documents.append(passage.document)
            if not self._documents:
                raise InputError("The corpus has too little text to train and score on. Give more.")
            file.flush()
            self._tokens = np.asarray(np.memmap(file, _STORED_TOKEN, "r"))

    def __len__(self) -> int:
        return len(self._documents)

    def take(self, indices: Sequence[int] | np.ndarray) -> list[Passage]:
        passages = []
        for at in indices:
            tokens = self._tokens[self._edges[at] : self._edges[at + 1]]
            ids, starts = tokens["id"].astype(np.int64), tokens["start"].copy()
            passages.append(Passage(ids, starts, self._documents[at]))
        return passages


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
