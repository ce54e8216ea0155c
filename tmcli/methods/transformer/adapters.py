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
from tmcli.methods.transformer.windows import LONG_TEXTS, Frame, pieces_of, windows
from tmcli.progress import warn_of_share
from tmcli.settings.groups import Long
from tmcli.tasks.base import per_input

_FIRST = np.zeros(1, dtype=np.int64)
_TOKENIZER_BATCH = 2000


class Adapter(Protocol):
    default_model: str
    multilingual_model: str
    model_class: Any
    architecture: str
    """How the name of a stock model for this task ends."""

    def encode(
        self, inputs: Sequence[Any], tokenizer: Any, max_length: int, long: Long
    ) -> list[list[Encoded]]:
        """For each input, its windows: sequences that pick the places of its decisions."""

    def targets(self, windows: list[Encoded], labels: list[int]) -> list[np.ndarray]:
        """For each window of an input, the right label at each pick."""

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        """From a row for each pick to a row for each decision, with their counts by input."""

    def logits(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        """(picks, labels), from the stock head."""

    def features(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        """(picks, features), for a head on the frozen encoder."""

    def head_rate(self, examples: int) -> float:
        """The default learning rate of that head."""


class TextAdapter:
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    multilingual_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    model_class = transformers.AutoModelForSequenceClassification
    architecture = "ForSequenceClassification"

    def encode(
        self, inputs: Sequence[str], tokenizer: Any, max_length: int, long: Long
    ) -> list[list[Encoded]]:
        frame, (parts_of, outcome) = Frame(tokenizer), LONG_TEXTS[long]
        room, sequences, over = max_length - frame.size, [], 0
        for start in range(0, len(inputs), _TOKENIZER_BATCH):
            texts = list(inputs[start : start + _TOKENIZER_BATCH])
            for ids in tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]:
                pieces = np.array(ids, dtype=np.int64)
                parts = parts_of(pieces, room) if len(ids) > room else [pieces]
                sequences.append(
                    [replace(frame.around(part, _FIRST), picks=_FIRST) for part in parts]
                )
                over += len(ids) > room
        warn_of_share(over, len(inputs), f"are longer than {max_length} pieces. {outcome}")
        return sequences

    def targets(self, windows: list[Encoded], labels: list[int]) -> list[np.ndarray]:
        return [np.array(labels)] * len(windows)

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        if len(rows) > len(picks):
            rows = np.stack([own.mean(axis=0) for own in per_input(rows, picks)])
        return rows, [1] * len(picks)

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
    # A model that was tuned to give one vector for a sentence tags words poorly.
    multilingual_model = "distilbert/distilbert-base-multilingual-cased"
    model_class = transformers.AutoModelForTokenClassification
    architecture = "ForTokenClassification"

    def encode(
        self, inputs: Sequence[Sequence[str]], tokenizer: Any, max_length: int, long: Long
    ) -> list[list[Encoded]]:
        pieces = pieces_of({word for words in inputs for word in words}, tokenizer)
        frame = Frame(tokenizer)
        room = max_length - frame.size
        return [
            [frame.around(*window) for window in windows([pieces[word] for word in words], room)]
            for words in inputs
        ]

    def targets(self, windows: list[Encoded], labels: list[int]) -> list[np.ndarray]:
        return per_input(np.array(labels), [len(window.picks) for window in windows])

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        return rows, picks

    def logits(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        return encoder.token_logits(batch)

    def features(self, encoder: Encoder, batch: Sequence[Encoded]) -> Tensor:
        """Each word's first piece in the last four layers, as in the BERT paper."""
        depth = min(4, encoder.model.config.num_hidden_layers + 1)
        return encoder.states(batch, layers=range(-depth, 0))

    def head_rate(self, examples: int) -> float:
        return 0.05


ADAPTERS: dict[str, Adapter] = {"classification": TextAdapter(), "tagging": WordAdapter()}
