"""The per-task part of using an encoder: how inputs become sequences, and where labels are read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
import transformers
from torch import Tensor

from tmcli.engine.encoders import Encoder
from tmcli.engine.sequences import Encoded
from tmcli.progress import log

_FIRST = np.zeros(1, dtype=np.int64)
_TOKENIZER_BATCH = 2000


class Adapter(Protocol):
    default_model: str
    model_class: Any
    architecture: str
    """How the name of a stock model for this task ends."""

    def encode(self, inputs: Sequence[Any], tokenizer: Any, max_length: int) -> list[list[Encoded]]:
        """For each input, sequences whose picks are its decisions, in order."""

    def logits(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        """(picks, labels), from the stock head."""

    def features(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        """(picks, features), for a head on the frozen encoder."""

    def head_rate(self, examples: int) -> float:
        """The default learning rate of that head."""


class TextAdapter:
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    model_class = transformers.AutoModelForSequenceClassification
    architecture = "ForSequenceClassification"

    def encode(self, inputs: Sequence[str], tokenizer: Any, max_length: int) -> list[list[Encoded]]:
        sequences, cut = [], 0
        for start in range(0, len(inputs), _TOKENIZER_BATCH):
            texts = list(inputs[start : start + _TOKENIZER_BATCH])
            for encoding in tokenizer(texts, truncation=True, max_length=max_length).encodings:
                segments = np.array(encoding.type_ids) if any(encoding.type_ids) else None
                sequences.append([Encoded(np.array(encoding.ids), _FIRST, segments)])
                cut += bool(encoding.overflowing)
        if cut:
            log.warning(
                f"{cut:,} of {len(inputs):,} texts ({cut / len(inputs):.1%}) are longer than "
                f"{max_length} pieces. The model reads only their start; see --max-length."
            )
        return sequences

    def logits(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        return encoder.sequence_logits(batch)

    def features(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        """The mean of the last layer, at unit length."""
        states = encoder.states([replace(item, picks=np.arange(len(item))) for item in batch])
        means = [part.float().mean(dim=0) for part in states.split([len(item) for item in batch])]
        return torch.nn.functional.normalize(torch.stack(means), dim=1)

    def head_rate(self, examples: int) -> float:
        """A low rate keeps the head near the classes' means, which is best with few labels."""
        return round(min(0.05, 2.5e-4 * examples**0.5), 4)


class WordAdapter:
    default_model = "distilbert/distilbert-base-cased"
    model_class = transformers.AutoModelForTokenClassification
    architecture = "ForTokenClassification"

    def encode(
        self, inputs: Sequence[Sequence[str]], tokenizer: Any, max_length: int
    ) -> list[list[Encoded]]:
        pieces = _pieces({word for words in inputs for word in words}, tokenizer)
        frame = _Frame(tokenizer)
        room = max_length - frame.size
        return [
            [frame.around(*window) for window in windows([pieces[word] for word in words], room)]
            for words in inputs
        ]

    def logits(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        return encoder.token_logits(batch)

    def features(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        """Each word's first piece in the last four layers, as in the BERT paper."""
        depth = min(4, encoder.model.config.num_hidden_layers + 1)
        return encoder.states(batch, layers=range(-depth, 0))

    def head_rate(self, examples: int) -> float:
        return 0.05


ADAPTERS: dict[str, Adapter] = {"classification": TextAdapter(), "tagging": WordAdapter()}


def windows(words: list[list[int]], room: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Half-overlapping windows of pieces, each with the places of the words that it tags.

    A word is tagged once, by the window whose middle is nearest, so it has context on both sides.
    """
    if not words:
        return []
    pieces, lengths = np.concatenate(words), np.array([len(word) for word in words])
    firsts = np.cumsum(lengths) - lengths
    if len(pieces) <= room:
        return [(pieces, firsts)]
    starts = np.array([*range(0, len(pieces) - room, max(1, room // 2)), len(pieces) - room])
    middles = starts + (room - 1) / 2
    owners = np.searchsorted((middles[:-1] + middles[1:]) / 2, firsts)
    used, begins = np.unique(owners, return_index=True)
    return [
        (pieces[start : start + room], owned - start)
        for start, owned in zip(starts[used], np.split(firsts, begins[1:]), strict=True)
    ]


def _pieces(words: set[str], tokenizer: Any) -> dict[str, list[int]]:
    """Each word's pieces as in running text. One that gives none gets a stand-in to tag."""
    if not words:
        return {}
    # A byte-level tokenizer such as RoBERTa's marks a word's start only if a space precedes it.
    spaced = tokenizer([f" {word}" for word in words], add_special_tokens=False, verbose=False)
    filler = tokenizer.mask_token_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id
    return {word: ids or [filler] for word, ids in zip(words, spaced["input_ids"], strict=True)}


class _Frame:
    """The special tokens that a tokenizer puts before and after a text."""

    def __init__(self, tokenizer: Any) -> None:
        probe = tokenizer("a").encodings[0]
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
