"""The words that a language model knows."""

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
from tmcli.runs.record import read_description

UNKNOWN, EDGE = 0, 1
"""`EDGE` stands before and after each document."""
LEXICON_FILE = "words.json"
_SPECIAL = ["<unk>", "<eos>"]
# Words seen once stay unknown, or a model would never learn that unknown words occur.
_FEWEST_TIMES = 2


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    cased: bool
    fold: CaseFolding = fold_case

    @classmethod
    def learn(cls, documents: Iterable[str], size: int, cased: bool, public: bool) -> "Vocabulary":
        return cls(_SPECIAL, cased).extended(documents, size - len(_SPECIAL), public)

    def extended(self, documents: Iterable[str], size: int, public: bool) -> "Vocabulary":
        """With those added that it lacks of the documents' `size` commonest words.

        Unless the documents are `public`, a word that only one of them has is left out.
        """
        counts = WordCounts(self.cased, public)
        for text in documents:
            counts.add(
                text, [part for word in running_words(text) for part in split_unspaced(word)]
            )
        common = [*counts.commonest(_FEWEST_TIMES)][:size]
        new = [word for word in common if self._key(word) not in self._ids]
        return replace(self, words=self.words + new)

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, text: str) -> np.ndarray:
        """Each word's number, and then `EDGE`. A script without spaces goes by the character."""
        ids = []
        for word in map(self._key, running_words(text)):
            if word in self._ids:
                ids.append(self._ids[word])
            else:
                ids += [self._ids.get(part, UNKNOWN) for part in split_unspaced(word)]
        return np.array([*ids, EDGE])

    def _key(self, word: str) -> str:
        return word if self.cased else self.fold(word)

    @cached_property
    def _ids(self) -> dict[str, int]:
        """Where two words fold to one, the first, which is the commoner, stands for both."""
        return {self._key(word): number for number, word in reversed([*enumerate(self.words)])}

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.words, self.cased]).encode()).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        content = json.dumps({"words": self.words, "cased": self.cased})
        (folder / LEXICON_FILE).write_text(content, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        """Read a run's words, to predict as that run did."""
        stored = json.loads((folder / LEXICON_FILE).read_text(encoding="utf-8"))
        return cls(**stored, fold=CASE_FOLDINGS[read_description(folder).encoder.case_folding])

    @classmethod
    def inherit(cls, folder: Path) -> "Vocabulary":
        """Read a run's words for a new run, which ignores capitals as every new run does."""
        check_if_run(folder)
        return replace(cls.load(folder), fold=fold_case)


def histories(ids: np.ndarray, count: int) -> np.ndarray:
    """(*ids.shape, count): at each place of axis 0, its word and those before, the latest first.

    Before a document's start, and before the first place, there is only `EDGE`.
    """
    padded = np.concatenate([np.full((count - 1, *ids.shape[1:]), EDGE, ids.dtype), ids])
    recent = np.lib.stride_tricks.sliding_window_view(padded, count, axis=0)[..., ::-1]
    return np.where(np.logical_or.accumulate(recent == EDGE, axis=-1), EDGE, recent)


def preceding(ids: np.ndarray) -> np.ndarray:
    """What a model reads to predict each of `ids`."""
    return np.insert(ids[:-1], 0, EDGE)
