"""From text to pieces, on `tokenizers` alone, so that an exported model needs nothing heavier."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tmcli.engine.sequences import Encoded

_TEXTS_AT_ONCE = 2000


@dataclass(frozen=True)
class FastTokenizer:
    backend: Tokenizer
    filler: int
    """The piece that stands in for a word that gives none."""
    marks_segments: bool = True

    @classmethod
    def of(cls, tokenizer: Any) -> "FastTokenizer":
        """From a `transformers` tokenizer, whose file or last call may have set a length."""
        backend, unknown = tokenizer.backend_tokenizer, tokenizer.unk_token_id
        backend.no_truncation()
        backend.no_padding()
        filler = tokenizer.mask_token_id if unknown is None else unknown
        return cls(backend, filler, "token_type_ids" in tokenizer.model_input_names)

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        found = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in found]

    def arrays(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """The same, for more texts than should be split at once."""
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            for ids in self.pieces(texts[start : start + _TEXTS_AT_ONCE]):
                yield np.array(ids, dtype=np.int64)

    def located(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """A text's pieces, and (pieces, 2): the characters at which each starts and ends."""
        found = self.backend.encode(text, add_special_tokens=False)
        return np.array(found.ids, np.int64), np.array(found.offsets, np.int64).reshape(-1, 2)

    def pieces_of(self, words: Collection[str]) -> dict[str, list[int]]:
        """Each word's pieces as in running text."""
        # A byte-level tokenizer such as RoBERTa's marks a word's start only after a space.
        spaced = self.pieces([f" {word}" for word in words])
        return {word: ids or [self.filler] for word, ids in zip(words, spaced, strict=True)}


class SpecialTokens:
    """The special tokens that a tokenizer puts before and after a text."""

    def __init__(self, fast_tokenizer: FastTokenizer) -> None:
        probe = fast_tokenizer.backend.encode("a")
        inside = [at for at, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        ids, self._segments = np.array(probe.ids), np.array(probe.type_ids)
        self._before, self._after = ids[: inside[0]], ids[inside[-1] + 1 :]
        self.size = len(self._before) + len(self._after)

    def around(self, pieces: np.ndarray, positions: np.ndarray) -> Encoded:
        ids, segments = np.concatenate([self._before, pieces, self._after]), None
        if self._segments.any():
            segments = np.zeros_like(ids)
            segments[len(ids) - len(self._after) :] = self._segments[-len(self._after) :]
        return Encoded(ids, positions + len(self._before), segments)


class PairSpecialTokens:
    """The same for two texts, with the segment of every piece."""

    def __init__(self, fast_tokenizer: FastTokenizer) -> None:
        probe = fast_tokenizer.backend.encode("a", "a")
        sides = np.array([-1 if side is None else side for side in probe.sequence_ids])
        # Five runs: special tokens, a text, special tokens, a text, special tokens.
        edges = [
            edge for side in (0, 1) for edge in np.flatnonzero(sides == side)[[0, -1]] + [0, 1]
        ]
        self._ids = np.split(np.array(probe.ids, np.int64), edges)
        self._segments = np.split(np.array(probe.type_ids) * fast_tokenizer.marks_segments, edges)
        self.size = int((sides < 0).sum())

    def around(self, first: np.ndarray, second: np.ndarray) -> Encoded:
        """It picks the token that stands for the whole, and then each piece of the second text."""
        before, _, between, _, after = self._ids
        runs = [before, first, between, second, after]
        segments = [np.resize(own, len(run)) for own, run in zip(self._segments, runs, strict=True)]
        ids = np.concatenate(runs)
        end = len(ids) - len(after)
        positions = np.append(0 if len(before) else len(ids) - 1, np.arange(end - len(second), end))
        return Encoded(ids, positions, np.concatenate(segments))
