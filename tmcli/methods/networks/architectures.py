"""The small networks: feedforward, convolutional, and bidirectional LSTMs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import Tensor, nn

from tmcli.data.text.private_terms import TermIndex
from tmcli.data.text.tokenization import CaseFolding, fold_case, terms
from tmcli.engine.bilstm import BiLstm
from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import to_device
from tmcli.engine.fast.dropout import Dropout
from tmcli.engine.pooling import attended, pooled
from tmcli.methods.losses import TaskLoss
from tmcli.methods.networks.base import EncodedWords, Network
from tmcli.methods.networks.embeddings import Embeddings
from tmcli.methods.networks.layers import Convolution, crf_loss
from tmcli.tasks.base import DecisionRule

_WORDS_FILE, _WEIGHTS_FILE, _FIXED_FILE = "words.json", "weights.safetensors", "vectors.safetensors"
_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
_SPANS = (3, 4, 5)
_LETTER_WIDTH, _LETTER_FILTERS, _LETTER_SPANS = 24, 32, (3, 5)


@dataclass(frozen=True)
class Shape:
    hidden: list[int]
    activation: str
    dropout: float
    labels: int
    letters: str = ""
    fold: CaseFolding = fold_case


class OverWords(Network):
    """The embeddings, and the files. A classifier reads a text's terms."""

    word_dropout = 0.6
    """The share of words that training hides, as a share of the dropout rate."""

    def __init__(self, embeddings: Embeddings, shape: Shape) -> None:
        super().__init__()
        self.embeddings, self.shape, self.dropout = embeddings, shape, Dropout(shape.dropout)
        self.activation = _ACTIVATIONS[shape.activation]()

    @staticmethod
    def words_of(item: Any, fold: CaseFolding) -> list[str]:
        return terms(item, fold)

    def encode(self, item: str) -> EncodedWords:
        # A text with no words is one unknown word.
        return EncodedWords(self.embeddings.ids(self.words_of(item, self.shape.fold) or [""]))

    def embedded(self, batch: Sequence[EncodedWords]) -> tuple[Tensor, list[int]]:
        forgotten = self.word_dropout * self.shape.dropout
        return self.embeddings([item.ids for item in batch], forgotten), [*map(len, batch)]

    def save(self, folder: Path) -> None:
        index = self.embeddings.words
        words = {"words": [*index], "salt": index.salt, "letters": self.shape.letters}
        (folder / _WORDS_FILE).write_text(json.dumps(words), encoding="utf-8")
        (folder / _FIXED_FILE).write_bytes(safetensors.save({"fixed": self.embeddings.fixed.cpu()}))
        save_weights(self, folder / _WEIGHTS_FILE)

    @classmethod
    def load(cls, folder: Path, shape: Shape) -> "OverWords":
        stored = json.loads((folder / _WORDS_FILE).read_text(encoding="utf-8"))
        fixed = safetensors.load_file(folder / _FIXED_FILE)["fixed"]
        learnt = len(stored["words"]) - len(fixed)
        index = TermIndex(stored["words"], stored.get("salt", ""))
        embeddings = Embeddings(index, learnt, nn.functional.pad(fixed, (0, 0, learnt + 1, 0)))
        network = cls(embeddings, replace(shape, letters=stored["letters"]))
        return load_weights(network, folder / _WEIGHTS_FILE)


class FeedForward(OverWords):
    """On the mean of a text's embeddings (Iyyer et al., 2015)."""

    word_dropout = 1.0

    def __init__(self, embeddings: Embeddings, shape: Shape) -> None:
        super().__init__(embeddings, shape)
        widths = [embeddings.width, *shape.hidden]
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.output = nn.Linear(widths[-1], shape.labels)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows = pooled(*self.embedded(batch), "mean")
        for layer in self.hidden:
            rows = self.dropout(self.activation(layer(rows)))
        return self.output(rows)


class Convolutional(OverWords):
    """Kim's (2014): each filter's strongest match anywhere in the text."""

    def __init__(self, embeddings: Embeddings, shape: Shape) -> None:
        super().__init__(embeddings, shape)
        self.hidden, width = nn.ModuleList(), embeddings.width
        for filters in shape.hidden:
            self.hidden.append(Convolution(width, filters, _SPANS))
            width = filters * len(_SPANS)
        self.output = nn.Linear(width, shape.labels)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        for layer in self.hidden:
            rows = self.activation(layer(self.dropout(rows), sizes))
        return self.output(self.dropout(pooled(rows, sizes, "max")))


class _Recurrent(OverWords):
    def __init__(self, embeddings: Embeddings, shape: Shape, more_inputs: int = 0) -> None:
        super().__init__(embeddings, shape)
        widths = [embeddings.width + more_inputs, *(2 * width for width in shape.hidden)]
        self.hidden = nn.ModuleList(map(BiLstm, widths, shape.hidden))
        self.output = nn.Linear(widths[-1], shape.labels)

    def states(self, rows: Tensor, sizes: list[int]) -> Tensor:
        for layer in self.hidden:
            rows = layer(self.dropout(rows), sizes)
        return rows


class AttentiveLstm(_Recurrent):
    def __init__(self, embeddings: Embeddings, shape: Shape) -> None:
        super().__init__(embeddings, shape)
        self.attention = nn.Linear(self.output.in_features, 1, bias=False)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        rows = self.states(rows, sizes)
        return self.output(self.dropout(attended(rows, self.attention(rows), sizes)))


class Tagger(_Recurrent):
    """Ma and Hovy's (2016): convolutions over each word's letters, a BiLSTM, and a CRF."""

    word_dropout = 0.2

    head_kind = "crf"

    def __init__(self, embeddings: Embeddings, shape: Shape) -> None:
        spelling = Convolution(_LETTER_WIDTH, _LETTER_FILTERS, _LETTER_SPANS)
        super().__init__(embeddings, shape, spelling.width)
        # An unknown letter is row 0, which stays zero.
        self.letters = nn.Embedding(len(shape.letters) + 1, _LETTER_WIDTH, padding_idx=0)
        self.spelling = spelling
        self.transitions = nn.Parameter(torch.zeros(shape.labels, shape.labels))
        self._letter_ids = {letter: at for at, letter in enumerate(shape.letters, start=1)}

    @staticmethod
    def words_of(item: Sequence[str], fold: CaseFolding) -> list[str]:
        return [*map(fold, item)]

    def knows_token(self, token: str) -> bool:
        # Pretrained vectors may have a mark too, but only training gives it a spelling.
        return all(letter in self._letter_ids for letter in token)

    def encode(self, item: Sequence[str]) -> EncodedWords:
        return EncodedWords(self.embeddings.ids(self.words_of(item, self.shape.fold)), item)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        spelt = self._spelt([word for item in batch for word in item.spellings])
        return self.output(self.dropout(self.states(torch.cat([rows, spelt], dim=1), sizes)))

    def _spelt(self, words: list[str]) -> Tensor:
        """Each different word is read once."""
        places = {word: at for at, word in enumerate(dict.fromkeys(words))}
        ids = [self._letter_ids.get(letter, 0) for word in places for letter in word or " "]
        sizes = [len(word) or 1 for word in places]
        rows = self.spelling(self.letters(to_device(np.array(ids), self.device)), sizes)
        order = to_device(np.array([places[word] for word in words]), self.device)
        return pooled(rows, sizes, "max").tanh().index_select(0, order)

    def decisions(self, item: EncodedWords) -> int:
        return len(item)

    def summed_loss(self, batch: Sequence[EncodedWords], targets: Tensor, loss: TaskLoss) -> Tensor:
        return crf_loss(self(batch), self.transitions, targets, [*map(len, batch)])

    def decision_rule(self, plain: DecisionRule) -> DecisionRule:
        return replace(plain, transitions=self.transitions.detach().cpu().numpy())
