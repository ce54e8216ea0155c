"""This module holds two neural causal language models.

They are the feedforward model (Bengio et al., 2003) and the AWD-LSTM (Merity et al., 2018).
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, dropout, linear

from tmcli.engine.batch_inference import infer
from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import to_device
from tmcli.pretraining.causal_lm.vocabulary import END_OF_DOCUMENT, histories, preceding

PRESETS = {
    "tiny": (128, 256, 2),
    "mini": (200, 512, 3),
    "small": (300, 768, 3),
    "base": (400, 1150, 3),
}
"""Each preset gives the embedding size, the hidden size and the number of LSTM layers."""
WEIGHTS_FILE = "weights.safetensors"
# These are ULMFiT's dropout rates, as multiples of the dropout rate on the recurrent weights.
_EMBEDDING_DROPOUT = 0.1
_INPUT_DROPOUT = 0.8
_HIDDEN_DROPOUT = 0.6
_OUTPUT_DROPOUT = 0.8
# These weight the AWD-LSTM's activation regularisation (AR) and its temporal form (TAR).
_AR_WEIGHT = 2.0
_TAR_WEIGHT = 1.0
_INPUT_GAIN = 5.0
# These bound the memory of scoring: time steps in one forward call, and rows of logits.
_STEPS_AT_ONCE = 2048
_ROWS_AT_ONCE = 512


class WordModel(nn.Module):
    """A `WordModel` is a neural causal language model over words, with tied embeddings.

    The input embeddings are also the weights of the output layer.
    """

    context_words = 0
    """This many positions at the start of a training sequence are left out of the loss.

    They only give context, as the feedforward model needs several words before its first
    prediction.
    """

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary_size, width)
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))
        nn.init.uniform_(self.words.weight, -0.1, 0.1)
        self.dropout = 0.0

    def forward(self, input_ids: np.ndarray, memory: Any = None) -> tuple[Tensor, Any]:
        """Map word ids of shape (steps, texts) to hidden states of shape (steps, texts, width).

        Also return the `memory` to pass to the next call, if that call continues the same texts.
        """
        raise NotImplementedError

    def regularised(self, states: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the hidden states after output dropout, and a regularisation term for the loss.

        This default applies no dropout, and its term is 0.
        """
        return states, 0.0

    @property
    def device(self) -> torch.device:
        return self.bias.device

    def logits(self, states: Tensor) -> Tensor:
        """Map hidden states of shape (..., width) to logits of shape (..., vocabulary size)."""
        return linear(states, self.words.weight, self.bias)

    def states(self, texts: Sequence[np.ndarray]) -> list[Tensor]:
        """Return a tensor of hidden states for each text, of shape (words, hidden size).

        Each text is given as an array of word ids.
        """
        input_ids = np.full((max(map(len, texts)), len(texts)), END_OF_DOCUMENT)
        for column, ids in zip(input_ids.T, texts, strict=True):
            column[: len(ids)] = ids
        memory = None
        parts = []
        for start in range(0, len(input_ids), _STEPS_AT_ONCE):
            part, memory = self(input_ids[start : start + _STEPS_AT_ONCE], memory)
            parts.append(part)
        padded_states = torch.cat(parts).unbind(1)
        return [states[: len(ids)] for states, ids in zip(padded_states, texts, strict=True)]

    def losses(self, documents: Sequence[np.ndarray]) -> Iterator[tuple[int, float]]:
        """Yield each document's index and its summed negative log-likelihood, longest first."""

        def run(batch: list[np.ndarray]) -> list[Tensor]:
            states = torch.cat(self.states([preceding(ids) for ids in batch])).split(_ROWS_AT_ONCE)
            targets = to_device(np.concatenate(batch), self.device).split(_ROWS_AT_ONCE)
            parts = zip(map(self.logits, states), targets, strict=True)
            word_losses = torch.cat([cross_entropy(*part, reduction="none") for part in parts])
            return [losses.sum() for losses in word_losses.split([len(ids) for ids in batch])]

        return ((index, float(loss)) for index, loss in infer(self, documents, run, "Scoring"))

    @torch.inference_mode()
    def next_word_probabilities(self, context_ids: np.ndarray) -> np.ndarray:
        """Return the probability of each word in the vocabulary following the context."""
        self.eval()
        last_state = self.states([context_ids])[0][-1]
        return self.logits(last_state).cpu().double().softmax(dim=0).numpy()

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @torch.no_grad()
    def add_words(self, counts: np.ndarray) -> None:
        """Grow the vocabulary to `len(counts)` words, given each word's count in the corpus.

        Each new word starts with the mean embedding, and with its unigram log-probability as its
        bias.
        """
        old_size = len(self.bias)
        table = self.words.weight
        rows = torch.cat([table, table.mean(dim=0).expand(len(counts) - old_size, -1)])
        self.words = nn.Embedding.from_pretrained(rows, freeze=False)
        new_biases = unigram_log_probabilities(counts)[old_size:].to(self.device)
        self.bias = nn.Parameter(torch.cat([self.bias, new_biases]))

    def save(self, folder: Path) -> None:
        save_weights(self, folder / WEIGHTS_FILE)


class FeedForwardLm(WordModel):
    """This language model predicts a word from the `order - 1` words before it, with an MLP."""

    def __init__(self, vocabulary_size: int, preset: str, order: int) -> None:
        width, hidden, _ = PRESETS[preset]
        super().__init__(vocabulary_size, width)
        self.context_words = order - 2
        self.hidden = nn.Linear((order - 1) * width, hidden)
        self.output = nn.Linear(hidden, width)

    def forward(self, input_ids: np.ndarray, memory: Any = None) -> tuple[Tensor, Any]:
        all_ids = input_ids if memory is None else np.concatenate([memory, input_ids])
        recent = to_device(
            histories(all_ids, self.context_words + 1)[-len(input_ids) :], self.device
        )
        rows = dropout(self.words(recent).flatten(2), self.dropout, self.training)
        rows = dropout(self.hidden(rows).tanh(), self.dropout, self.training)
        return self.output(rows), all_ids[-self.context_words - 1 :]


class AwdLstm(WordModel):
    """This is the AWD-LSTM language model: stacked LSTMs with dropout on the recurrent weights."""

    def __init__(self, vocabulary_size: int, preset: str) -> None:
        width, hidden, depth = PRESETS[preset]
        super().__init__(vocabulary_size, width)
        widths = [width, *[hidden] * (depth - 1), width]
        self.layers = nn.ModuleList(nn.LSTM(*pair) for pair in pairwise(widths))
        # With torch's initialisation, the input barely reaches the top layer for hundreds of steps.
        for layer in self.layers:
            layer.get_parameter("weight_ih_l0").detach().mul_(_INPUT_GAIN)

    def forward(self, input_ids: np.ndarray, memory: Any = None) -> tuple[Tensor, Any]:
        ids = to_device(input_ids, self.device)
        dropout_rate = self.dropout if self.training else 0.0
        rows = self.words(ids)
        if dropout_rate:
            # Embedding dropout drops a word at all of its occurrences in the batch.
            word_mask = dropout(torch.ones_like(self.bias), dropout_rate * _EMBEDDING_DROPOUT)
            rows = rows * word_mask[ids, None]
        next_memory = []
        for depth, layer in enumerate(self.layers):
            rows = self._variational_dropout(rows, _HIDDEN_DROPOUT if depth else _INPUT_DROPOUT)
            weights = {"weight_hh_l0": dropout(layer.get_parameter("weight_hh_l0"), dropout_rate)}
            state = memory[depth] if memory else None
            rows, state = functional_call(layer, weights, (rows, state))
            next_memory.append(state)
        return rows, next_memory

    def regularised(self, states: Tensor) -> tuple[Tensor, Tensor | float]:
        dropped = self._variational_dropout(states, _OUTPUT_DROPOUT)
        change = states.diff(dim=0)
        penalty = _AR_WEIGHT * dropped.square().mean()
        if len(change):
            penalty = penalty + _TAR_WEIGHT * change.square().mean()
        return dropped, penalty

    def _variational_dropout(self, rows: Tensor, multiple: float) -> Tensor:
        """Apply dropout to `rows`, with the same mask at every time step (axis 0).

        The dropout probability is `self.dropout * multiple`.
        """
        return rows * dropout(torch.ones_like(rows[:1]), self.dropout * multiple, self.training)


def new_network(architecture: dict[str, Any], vocabulary_size: int) -> WordModel:
    """Build an untrained feedforward or AWD-LSTM language model.

    `architecture` holds the settings `arch`, `preset` and `order`, as stored in `run.json`.
    """
    if architecture["arch"] == "feedforward":
        return FeedForwardLm(vocabulary_size, architecture["preset"], architecture["order"])
    return AwdLstm(vocabulary_size, architecture["preset"])


def load_network(folder: Path, architecture: dict[str, Any], vocabulary_size: int) -> WordModel:
    """Build the language model that `architecture` describes, with the weights in `folder`."""
    return load_weights(new_network(architecture, vocabulary_size), folder / WEIGHTS_FILE)


def unigram_log_probabilities(counts: np.ndarray) -> Tensor:
    """Return each word's log-probability from its count, with add-one smoothing."""
    return torch.from_numpy(np.log((counts + 1) / (counts + 1).sum())).float()
