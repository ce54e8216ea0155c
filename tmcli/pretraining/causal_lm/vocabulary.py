"""This module holds the word-level vocabulary of a causal language model."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from tmcli.data.text.tokenization import (
    CASE_FOLDINGS,
    CaseFolding,
    fold_case,
    running_words,
    split_unspaced,
)
from tmcli.pretraining.word_counts import WordCounts
from tmcli.runs.integrity import check_if_run
from tmcli.runs.record import description_of, read_run

UNKNOWN = 0
"""This is the id of `<unk>`, which stands for any word outside the vocabulary."""
END_OF_DOCUMENT = 1
"""This is the id of `<eos>`, which stands before and after each document."""
VOCABULARY_FILE = "words.json"
_SPECIAL = ["<unk>", "<eos>"]
# Words seen once stay unknown, or a model would never learn that unknown words occur.
_MIN_COUNT = 2


@dataclass(frozen=True)
class Vocabulary:
    """A `Vocabulary` maps the words of a causal language model to ids."""

    words: list[str]
    cased: bool
    fold: CaseFolding = fold_case

    @classmethod
    def learn(cls, documents: Iterable[str], size: int, cased: bool, public: bool) -> "Vocabulary":
        """Build a vocabulary of at most `size` entries from the documents' most frequent words.

        Case is folded unless `cased` is set. Unless `public` is set, a word that only one document
        has is left out, since it could be confidential.
        """
        return cls(_SPECIAL, cased).extended(documents, size - len(_SPECIAL), public)

    def extended(self, documents: Iterable[str], size: int, public: bool) -> "Vocabulary":
        """Return a copy of the vocabulary that also has the documents' `size` most frequent words.

        Existing words keep their ids, and a word that occurs only once is not added. Unless
        `public` is set, neither is a word that only one document has, since it could be
        confidential.
        """
        counts = WordCounts(self.cased, public)
        for text in documents:
            counts.add(
                text, [part for word in running_words(text) for part in split_unspaced(word)]
            )
        common = list(counts.commonest(_MIN_COUNT))[:size]
        new = [word for word in common if self._key(word) not in self._ids]
        return replace(self, words=self.words + new)

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, text: str) -> np.ndarray:
        """Return the ids of a text's words, followed by the end-of-document id `END_OF_DOCUMENT`.

        Text in a script without spaces is split into characters.
        """
        ids = []
        for word in map(self._key, running_words(text)):
            if word in self._ids:
                ids.append(self._ids[word])
            else:
                ids += [self._ids.get(part, UNKNOWN) for part in split_unspaced(word)]
        return np.array([*ids, END_OF_DOCUMENT])

    def _key(self, word: str) -> str:
        return word if self.cased else self.fold(word)

    @cached_property
    def _ids(self) -> dict[str, int]:
        """Return a mapping from each word to its id, case-folded unless the vocabulary is cased.

        If two words fold to the same form, the first one, which is more frequent, stands for both.
        """
        ids: dict[str, int] = {}
        for word_id, word in enumerate(self.words):
            ids.setdefault(self._key(word), word_id)
        return ids

    @property
    def fingerprint(self) -> str:
        """Return a short digest of the vocabulary, which shows whether two models share it."""
        return hashlib.sha256(json.dumps([self.words, self.cased]).encode()).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        content = json.dumps({"words": self.words, "cased": self.cased})
        (folder / VOCABULARY_FILE).write_text(content, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        """Load a saved model's vocabulary, folding case as that model did in training."""
        stored = json.loads((folder / VOCABULARY_FILE).read_text(encoding="utf-8"))
        encoder = description_of(read_run(folder), folder).encoder
        return cls(**stored, fold=CASE_FOLDINGS[encoder.case_folding])

    @classmethod
    def inherit(cls, folder: Path) -> "Vocabulary":
        """Load a saved model's vocabulary for further training, checking its files for damage.

        An uncased vocabulary will fold case with `fold_case`, even if the saved model used
        `str.casefold`.
        """
        check_if_run(folder)
        return replace(cls.load(folder), fold=fold_case)


def histories(ids: np.ndarray, count: int) -> np.ndarray:
    """Return, for each position in `ids`, its word id and the `count - 1` ids before it.

    The latest comes first: `[5, 6, 7]` with a count of 2 gives `[[5, 1], [6, 5], [7, 6]]`. Anything
    before the start of the document or the array is `END_OF_DOCUMENT`, which is 1. Positions run
    along axis 0, and the result has the shape (*ids.shape, count).
    """
    padded = np.concatenate([np.full((count - 1, *ids.shape[1:]), END_OF_DOCUMENT, ids.dtype), ids])
    recent = np.lib.stride_tricks.sliding_window_view(padded, count, axis=0)[..., ::-1]
    return np.where(
        np.logical_or.accumulate(recent == END_OF_DOCUMENT, axis=-1), END_OF_DOCUMENT, recent
    )


def preceding(ids: np.ndarray) -> np.ndarray:
    """Return the id of the word before each word: `[5, 6, 7]` gives `[END_OF_DOCUMENT, 5, 6]`."""
    return np.insert(ids[:-1], 0, END_OF_DOCUMENT)
