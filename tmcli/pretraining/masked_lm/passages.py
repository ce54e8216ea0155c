"""This module tokenises documents into passages that fit the model, and stores them on disk."""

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

# These say what starts at a token. A higher value is a better place to split a text.
INSIDE_WORD = 0
WORD = 1
SENTENCE = 2

_SENTENCE_BREAK = regex.compile(
    rf"""
    \s*\n\s*
    | (?<=[.!?])\s+(?=["“(]?[^\W\da-z])
    | (?<=[{SENTENCE_TERMINATOR}--[.!?]])  # Those of other scripts need no space or capital.
    """,
    regex.VERBOSE | regex.VERSION1,
)
_CHARACTERS_AT_ONCE = 500_000
# A sequence has room for `[CLS]` and two `[SEP]` tokens.
SPECIAL_TOKEN_COUNT = 3
_STORED_TOKEN = np.dtype([("id", np.int32), ("start", np.int8)])


@dataclass(frozen=True)
class Passage:
    """A `Passage` is a span of one document's token ids that is short enough for the model."""

    ids: np.ndarray
    starts: np.ndarray
    """Each token has a code here: 2 starts a sentence, 1 starts a word and 0 continues one."""
    document: int
    """This is the index of the document that the passage comes from."""


class Passages:
    """`Passages` holds a corpus's tokenised passages in an anonymous, memory-mapped file.

    The file disappears with the process. No other user can open it, and not even a crash leaves a
    copy of the texts behind.
    """

    def __init__(
        self,
        corpus: Corpus,
        held_out: bool | None,
        tokenizer: Any,
        max_length: int,
        scratch: Path | None = None,
    ) -> None:
        """Tokenise the corpus into a file in `scratch`, or in the system's temporary folder.

        `held_out` selects the held-out documents (True), the training documents (False), or all
        (None).
        """
        documents = corpus.documents(held_out)
        max_tokens = max_length - SPECIAL_TOKEN_COUNT
        self._offsets = array("q", [0])
        self._documents = array("q")
        with tempfile.TemporaryFile(dir=scratch) as file:
            for passage in split_documents(documents, _plain_tokenizer(tokenizer), max_tokens):
                tokens = np.empty(len(passage.ids), _STORED_TOKEN)
                tokens["id"] = passage.ids
                tokens["start"] = passage.starts
                file.write(tokens.tobytes())
                self._offsets.append(self._offsets[-1] + len(tokens))
                self._documents.append(passage.document)
            if not self._documents:
                raise InputError("The corpus is too small to train and score on. Give more text.")
            file.flush()
            self._tokens = np.asarray(np.memmap(file, _STORED_TOKEN, "r"))

    def __len__(self) -> int:
        return len(self._documents)

    def take(self, indices: Sequence[int] | np.ndarray) -> list[Passage]:
        """Read the passages with these indices from the file."""
        passages = []
        for index in indices:
            tokens = self._tokens[self._offsets[index] : self._offsets[index + 1]]
            ids = tokens["id"].astype(np.int64)
            starts = tokens["start"].copy()
            passages.append(Passage(ids, starts, self._documents[index]))
        return passages


class InMemoryPassages(list[Passage]):
    """`InMemoryPassages` holds the tokenised passages of a small set of documents in memory."""

    def __init__(self, documents: Iterable[str], tokenizer: Any, max_length: int) -> None:
        super().__init__(
            split_documents(
                documents, _plain_tokenizer(tokenizer), max_length - SPECIAL_TOKEN_COUNT
            )
        )

    def take(self, indices: Sequence[int] | np.ndarray) -> list[Passage]:
        """Return the passages with these indices, with their token ids as int64."""
        return [replace(self[index], ids=self[index].ids.astype(np.int64)) for index in indices]


def _plain_tokenizer(tokenizer: Any) -> Tokenizer:
    """Return a copy of the tokenizer's backend that neither truncates nor pads."""
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    # A "[MASK]" in the corpus is ordinary text, and must not become the special token.
    backend.encode_special_tokens = True
    return backend


def split_documents(
    documents: Iterable[str], backend: Tokenizer, max_tokens: int
) -> Iterator[Passage]:
    """Tokenise the documents, and yield passages of at most `max_tokens` tokens.

    Every token of every document is in exactly one passage.
    """
    document_index = 0
    for batch in _sentence_batches(documents):
        all_sentences = [sentence for sentences in batch for sentence in sentences]
        encodings = iter(backend.encode_batch(all_sentences, add_special_tokens=False))
        for sentences in batch:
            ids: list[int] = []
            starts: list[int] = []
            for encoding in islice(encodings, len(sentences)):
                ids += encoding.ids
                word_ids = encoding.word_ids
                if word_ids:
                    starts.append(SENTENCE)
                    starts += [INSIDE_WORD if a == b else WORD for a, b in pairwise(word_ids)]
            yield from _split_to_fit(
                np.array(ids, np.int32), np.array(starts, np.int8), document_index, max_tokens
            )
            document_index += 1


def _sentence_batches(documents: Iterable[str]) -> Iterator[list[list[str]]]:
    """Split each document into sentences, and yield the documents in batches for the tokenizer."""
    batch: list[list[str]] = []
    characters = 0
    for text in documents:
        first, *others = _SENTENCE_BREAK.split(text)
        # A byte-level tokenizer knows a word's start by the space before it.
        batch.append([first, *(f" {sentence}" for sentence in others if sentence)])
        characters += len(text)
        if characters > _CHARACTERS_AT_ONCE:
            yield batch
            batch = []
            characters = 0
    yield batch


def _split_to_fit(
    ids: np.ndarray, starts: np.ndarray, document: int, max_tokens: int
) -> Iterator[Passage]:
    """Split one document's token `ids` into passages of at most `max_tokens` tokens.

    A cut is made between sentences if possible, or else between words. `starts` has a code for each
    token: 2 if it starts a sentence, 1 if it starts a word, and otherwise 0. `document` is the
    document's index.
    """
    start = 0
    while len(ids) - start > max_tokens:
        # The split is at the last of the strongest boundaries in the second half of the passage.
        # It leaves at least a quarter of a passage for the next one.
        low = start + max_tokens // 2
        high = min(start + max_tokens, len(ids) - max_tokens // 4)
        end = high - int(starts[low : high + 1][::-1].argmax())
        yield Passage(ids[start:end], starts[start:end], document)
        start = end
    if start < len(ids):
        yield Passage(ids[start:], starts[start:], document)
