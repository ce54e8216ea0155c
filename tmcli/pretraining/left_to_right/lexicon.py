"""The words that a language model knows."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from tmcli.data.words import running_words

UNKNOWN, EDGE = 0, 1
"""`EDGE` stands before and after each document."""
LEXICON_FILE = "words.json"
_SPECIAL = ["<unk>", "<eos>"]
# Words seen once stay unknown, or a model would never learn that unknown words occur.
_FEWEST_TIMES = 2


@dataclass(frozen=True)
class Lexicon:
    words: list[str]
    cased: bool

    @classmethod
    def learn(cls, documents: Iterable[str], size: int, cased: bool) -> "Lexicon":
        return cls(_SPECIAL, cased).extended(documents, size - len(_SPECIAL))

    def extended(self, documents: Iterable[str], size: int) -> "Lexicon":
        """With those added that it lacks of the documents' `size` commonest words."""
        counts = Counter(word for text in documents for word in running_words(text, self.cased))
        common = (word for word, count in counts.most_common(size) if count >= _FEWEST_TIMES)
        return Lexicon(self.words + [word for word in common if word not in self._ids], self.cased)

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, text: str) -> np.ndarray:
        """Each word's number, and then `EDGE`."""
        ids = [self._ids.get(word, UNKNOWN) for word in running_words(text, self.cased)]
        return np.array([*ids, EDGE])

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.words, self.cased]).encode()).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        content = json.dumps({"words": self.words, "cased": self.cased})
        (folder / LEXICON_FILE).write_text(content, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Lexicon":
        return cls(**json.loads((folder / LEXICON_FILE).read_text(encoding="utf-8")))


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
