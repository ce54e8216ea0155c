"""From text to pieces, on `tokenizers` alone, so that an exported model needs nothing heavier."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tmcli.engine.sequences import Encoded


@dataclass(frozen=True)
class Splitter:
    backend: Tokenizer
    filler: int
    """The piece that stands in for a word that gives none."""

    @classmethod
    def of(cls, tokenizer: Any) -> "Splitter":
        """From a `transformers` tokenizer, whose file or last call may have set a length."""
        backend, unknown = tokenizer.backend_tokenizer, tokenizer.unk_token_id
        backend.no_truncation()
        backend.no_padding()
        return cls(backend, tokenizer.mask_token_id if unknown is None else unknown)

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        found = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in found]

    def pieces_of(self, words: Collection[str]) -> dict[str, list[int]]:
        """Each word's pieces as in running text."""
        # A byte-level tokenizer such as RoBERTa's marks a word's start only after a space.
        spaced = self.pieces([f" {word}" for word in words])
        return {word: ids or [self.filler] for word, ids in zip(words, spaced, strict=True)}


class Frame:
    """The special tokens that a tokenizer puts before and after a text."""

    def __init__(self, splitter: Splitter) -> None:
        probe = splitter.backend.encode("a")
        inside = [at for at, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        ids, self._segments = np.array(probe.ids), np.array(probe.type_ids)
        self._before, self._after = ids[: inside[0]], ids[inside[-1] + 1 :]
        self.size = len(self._before) + len(self._after)

    def around(self, pieces: np.ndarray, picks: np.ndarray) -> Encoded:
        ids, segments = np.concatenate([self._before, pieces, self._after]), None
        if self._segments.any():
            segments = np.zeros_like(ids)
            segments[len(ids) - len(self._after) :] = self._segments[-len(self._after) :]
        return Encoded(ids, picks + len(self._before), segments)
