"""This module splits texts into subword tokens, and adds a model's special tokens.

It uses only the `tokenizers` library, so that an exported model needs nothing heavier.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tmcli.engine.sequences import Encoded

_TEXTS_AT_ONCE = 2000


@dataclass(frozen=True)
class FastTokenizer:
    """A `FastTokenizer` splits texts into subword tokens, without special tokens or truncation."""

    backend: Tokenizer
    filler: int
    """This token id stands in for a word for which the tokenizer gives no tokens."""
    uses_segment_ids: bool = True
    """This is true if the model takes `token_type_ids` to tell the texts of a pair apart."""

    @classmethod
    def of(cls, tokenizer: Any) -> "FastTokenizer":
        """Wrap a `transformers` tokenizer, and switch off its truncation and padding.

        The tokenizer's files, or its last call, may have switched them on.
        """
        backend = tokenizer.backend_tokenizer
        unknown = tokenizer.unk_token_id
        backend.no_truncation()
        backend.no_padding()
        filler = tokenizer.mask_token_id if unknown is None else unknown
        return cls(backend, filler, "token_type_ids" in tokenizer.model_input_names)

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the subword token ids of each text."""
        encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def arrays(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """Yield each text's subword token ids as an array, tokenizing in chunks to limit memory."""
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            for ids in self.token_ids(texts[start : start + _TEXTS_AT_ONCE]):
                yield np.array(ids, dtype=np.int64)

    def located(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a text's subword token ids, and each token's start and end character offsets.

        The offsets are an array of shape (tokens, 2).
        """
        encoding = self.backend.encode(text, add_special_tokens=False)
        return np.array(encoding.ids, np.int64), np.array(encoding.offsets, np.int64).reshape(-1, 2)

    def word_token_ids(self, words: Collection[str]) -> dict[str, list[int]]:
        """Return the subword token ids that each word has in running text."""
        # A byte-level tokenizer such as RoBERTa's marks a word's start only after a space.
        spaced = self.token_ids([f" {word}" for word in words])
        return {word: ids or [self.filler] for word, ids in zip(words, spaced, strict=True)}


class SpecialTokens:
    """`SpecialTokens` adds the tokens, such as `[CLS]`, that a model expects around one text."""

    def __init__(self, fast_tokenizer: FastTokenizer) -> None:
        probe = fast_tokenizer.backend.encode("a")
        inside = [
            index for index, sequence in enumerate(probe.sequence_ids) if sequence is not None
        ]
        ids = np.array(probe.ids)
        self._segments = np.array(probe.type_ids)
        self._before = ids[: inside[0]]
        self._after = ids[inside[-1] + 1 :]
        self.size = len(self._before) + len(self._after)

    def wrap(self, tokens: np.ndarray, positions: np.ndarray) -> Encoded:
        """Add the special tokens, such as `[CLS]` and `[SEP]`, around a text's token ids.

        `positions` holds indices into `tokens`. In the result, they are shifted to index the same
        tokens.
        """
        ids = np.concatenate([self._before, tokens, self._after])
        segments = None
        if self._segments.any():
            segments = np.zeros_like(ids)
            segments[len(ids) - len(self._after) :] = self._segments[-len(self._after) :]
        return Encoded(ids, positions + len(self._before), segments)


class PairSpecialTokens:
    """`PairSpecialTokens` adds the special tokens and segment ids that a pair of texts needs."""

    def __init__(self, fast_tokenizer: FastTokenizer) -> None:
        probe = fast_tokenizer.backend.encode("a", "a")
        sides = np.array([-1 if side is None else side for side in probe.sequence_ids])
        # A pair has five parts: special tokens, a text, special tokens, a text, special tokens.
        edges = []
        for side in (0, 1):
            positions = np.flatnonzero(sides == side)
            edges += [positions[0], positions[-1] + 1]
        self._ids = np.split(np.array(probe.ids, np.int64), edges)
        segments = np.array(probe.type_ids)
        if not fast_tokenizer.uses_segment_ids:
            segments = np.zeros_like(segments)
        self._segments = np.split(segments, edges)
        self.size = int((sides < 0).sum())

    def wrap(self, first: np.ndarray, second: np.ndarray) -> Encoded:
        """Join the tokens of two texts into one sequence, with special tokens and segment ids.

        The result's `positions` field holds the index of the classification token, such as `[CLS]`,
        and then the index of each token of the second text.
        """
        before, _, between, _, after = self._ids
        parts = [before, first, between, second, after]
        segments = [
            np.resize(template, len(part))
            for template, part in zip(self._segments, parts, strict=True)
        ]
        ids = np.concatenate(parts)
        end = len(ids) - len(after)
        cls_position = 0 if len(before) else len(ids) - 1
        positions = np.append(cls_position, np.arange(end - len(second), end))
        return Encoded(ids, positions, np.concatenate(segments))
