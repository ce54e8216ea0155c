"""The feedforward model (Bengio et al., 2003) and the AWD-LSTM (Merity et al., 2018)."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, dropout, linear

from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import to_device
from tmcli.engine.inference import infer
from tmcli.pretraining.causal_lm.vocabulary import EDGE, histories, preceding

PRESETS = {
    "tiny": (128, 256, 2),
    "mini": (200, 512, 3),
    "small": (300, 768, 3),
    "base": (400, 1150, 3),
}
"""The embeddings' width, the hidden width, and an LSTM's layers."""
WEIGHTS_FILE = "weights.safetensors"
# ULMFiT's rates, as shares of the one on the recurrent weights.
_WORDS, _INPUTS, _BETWEEN, _OUTPUTS = 0.1, 0.8, 0.6, 0.8
_SIZE_PENALTY, _CHANGE_PENALTY = 2.0, 1.0
_INPUT_GAIN = 5.0
_STEPS_AT_ONCE, _ROWS_AT_ONCE = 2048, 512


class WordModel(nn.Module):
    """The embeddings are the output layer too."""

    lead = 0
    """How many words it must read before its prediction is sound."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.words, self.bias = nn.Embedding(size, width), nn.Parameter(torch.zeros(size))
        nn.init.uniform_(self.words.weight, -0.1, 0.1)
        self.dropout = 0.0

    def forward(self, read: np.ndarray, memory: Any = None) -> tuple[Tensor, Any]:
        """From (steps, texts) to (steps, texts, width), and what the next steps need."""
        raise NotImplementedError

    def regularised(self, states: Tensor) -> tuple[Tensor, Tensor | float]:
        """The states as the output layer reads them in training, and a penalty for each word."""
        return states, 0.0

    @property
    def device(self) -> torch.device:
        return self.bias.device

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.words.weight, self.bias)

    def states(self, texts: Sequence[np.ndarray]) -> list[Tensor]:
        """For each, (words, width). Padding comes last, where no word reads it."""
        read = np.full((max(map(len, texts)), len(texts)), EDGE)
        for column, ids in zip(read.T, texts, strict=True):
            column[: len(ids)] = ids
        memory, parts = None, []
        for start in range(0, len(read), _STEPS_AT_ONCE):
            part, memory = self(read[start : start + _STEPS_AT_ONCE], memory)
            parts.append(part)
        return [own[: len(ids)] for own, ids in zip(torch.cat(parts).unbind(1), texts, strict=True)]

    def losses(self, documents: Sequence[np.ndarray]) -> Iterator[tuple[int, float]]:
        """Each document's index, and its words' summed negative log-probability."""

        def run(batch: list[np.ndarray]) -> list[Tensor]:
            states = torch.cat(self.states([*map(preceding, batch)])).split(_ROWS_AT_ONCE)
            right = to_device(np.concatenate(batch), self.device).split(_ROWS_AT_ONCE)
            parts = zip(map(self.logits, states), right, strict=True)
            each = torch.cat([cross_entropy(*part, reduction="none") for part in parts])
            return [own.sum() for own in each.split([*map(len, batch)])]

        return ((index, float(loss)) for index, loss in infer(self, documents, run, "Scoring"))

    @torch.inference_mode()
    def next_chances(self, read: np.ndarray) -> np.ndarray:
        return self.eval().logits(self.states([read])[0][-1]).cpu().double().softmax(dim=0).numpy()

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @torch.no_grad()
    def add_words(self, counts: np.ndarray) -> None:
        """Up to `len(counts)`. Each starts as the mean word, as likely as its count says."""
        known, table = len(self.bias), self.words.weight
        rows = torch.cat([table, table.mean(dim=0).expand(len(counts) - known, -1)])
        self.words = nn.Embedding.from_pretrained(rows, freeze=False)
        self.bias = nn.Parameter(torch.cat([self.bias, log_shares(counts)[known:].to(self.device)]))

    def save(self, folder: Path) -> None:
        save_weights(self, folder / WEIGHTS_FILE)


class FeedForwardLm(WordModel):
    def __init__(self, size: int, preset: str, order: int) -> None:
        width, hidden, _ = PRESETS[preset]
        super().__init__(size, width)
        self.lead = order - 2
        self.hidden, self.output = nn.Linear((order - 1) * width, hidden), nn.Linear(hidden, width)

    def forward(self, read: np.ndarray, memory: Any = None) -> tuple[Tensor, Any]:
        whole = read if memory is None else np.concatenate([memory, read])
        recent = to_device(histories(whole, self.lead + 1)[-len(read) :], self.device)
        rows = dropout(self.words(recent).flatten(2), self.dropout, self.training)
        rows = dropout(self.hidden(rows).tanh(), self.dropout, self.training)
        return self.output(rows), whole[-self.lead - 1 :]


class AwdLstm(WordModel):
    def __init__(self, size: int, preset: str) -> None:
        width, hidden, depth = PRESETS[preset]
        super().__init__(size, width)
        widths = [width, *[hidden] * (depth - 1), width]
        self.layers = nn.ModuleList(nn.LSTM(*pair) for pair in pairwise(widths))
        # From torch's start, the words barely reach the top layer for the first hundreds of steps.
        for layer in self.layers:
            layer.get_parameter("weight_ih_l0").detach().mul_(_INPUT_GAIN)

    def forward(self, read: np.ndarray, memory: Any = None) -> tuple[Tensor, Any]:
        ids, rate, kept = to_device(read, self.device), self.dropout * self.training, []
        rows = self.words(ids)
        if rate:
            # A word is dropped wherever it stands.
            rows = rows * dropout(torch.ones_like(self.bias), rate * _WORDS)[ids, None]
        for depth, layer in enumerate(self.layers):
            rows = self._dropped(rows, _BETWEEN if depth else _INPUTS)
            weights = {"weight_hh_l0": dropout(layer.get_parameter("weight_hh_l0"), rate)}
            rows, last = functional_call(layer, weights, (rows, memory and memory[depth]))
            kept.append(last)
        return rows, kept

    def regularised(self, states: Tensor) -> tuple[Tensor, Tensor | float]:
        dropped, change = self._dropped(states, _OUTPUTS), states.diff(dim=0)
        penalty = _SIZE_PENALTY * dropped.square().mean()
        return dropped, penalty + (_CHANGE_PENALTY * change.square().mean() if len(change) else 0)

    def _dropped(self, rows: Tensor, share: float) -> Tensor:
        """With one mask for all steps."""
        return rows * dropout(torch.ones_like(rows[:1]), self.dropout * share, self.training)


def new_network(shape: dict[str, Any], size: int) -> WordModel:
    """`shape` has a run's settings `arch`, `preset` and `order`."""
    if shape["arch"] == "feedforward":
        return FeedForwardLm(size, shape["preset"], shape["order"])
    return AwdLstm(size, shape["preset"])


def load_network(folder: Path, shape: dict[str, Any], size: int) -> WordModel:
    return load_weights(new_network(shape, size), folder / WEIGHTS_FILE)


def log_shares(counts: np.ndarray) -> Tensor:
    return torch.from_numpy(np.log((counts + 1) / (counts + 1).sum())).float()
