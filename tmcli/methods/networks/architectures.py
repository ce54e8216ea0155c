"""This module defines the small networks: a feedforward network, a CNN and two BiLSTMs."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import Tensor, nn

from tmcli.data.text.private_terms import TermIndex
from tmcli.data.text.tokenization import CaseFolding, fold_case, running_words, terms
from tmcli.engine.bilstm import BiLstm
from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.convolution import Convolution
from tmcli.engine.devices import to_device
from tmcli.engine.fast.dropout import Dropout
from tmcli.engine.pooling import attention_pooled, pooled
from tmcli.methods.losses import TaskLoss
from tmcli.methods.networks.base import EncodedWords, Network
from tmcli.methods.networks.contextual import ContextualVectors
from tmcli.methods.networks.crf import crf_loss
from tmcli.methods.networks.embeddings import Embeddings
from tmcli.pretraining.bidirectional.encoders import ContextConfig
from tmcli.tasks.decision_rule import DecisionRule

_WORDS_FILE = "words.json"
_WEIGHTS_FILE = "weights.safetensors"
_FIXED_FILE = "vectors.safetensors"
_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
_KERNEL_SIZES = (3, 4, 5)
# These size the tagger's character-level CNN.
_CHARACTER_WIDTH = 24
_CHARACTER_FILTERS = 32
_CHARACTER_KERNEL_SIZES = (3, 5)


@dataclass(frozen=True)
class NetworkConfig:
    """A `NetworkConfig` holds the hyperparameters and sizes from which a small network is built."""

    hidden: list[int]
    activation: str
    dropout: float
    labels: int
    letters: str = ""
    """These are the characters for which a tagger has embeddings."""
    fold: CaseFolding = fold_case
    context: ContextConfig | None = None
    """If set, each word also gets a frozen vector from this ELMo or Flair."""


class EmbeddingNetwork(Network):
    """`EmbeddingNetwork` is the base class of the small networks, which start from word embeddings.

    It holds the embeddings, and saves and loads the network's files.
    """

    word_dropout = 0.6
    """The word dropout probability is this factor times the network's dropout probability."""

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        super().__init__()
        self.embeddings = embeddings
        self.config = config
        self.dropout = Dropout(config.dropout)
        self.context = ContextualVectors(config.context) if config.context else None
        self.input_width = embeddings.width + (self.context.encoder.width if self.context else 0)
        self.activation = _ACTIVATIONS[config.activation]()

    @staticmethod
    def words_of(item: Any, fold: CaseFolding) -> list[str]:
        """Return the case-folded words of one input, as they are looked up in the embeddings."""
        return terms(item, fold)

    @staticmethod
    def spellings_of(item: Any) -> tuple[str, ...]:
        """Return the words and punctuation of one input as written, for contextual vectors."""
        return tuple(running_words(item)) or ("",)

    def encode(self, item: str) -> EncodedWords:
        if self.context:
            spellings = self.spellings_of(item)
            return EncodedWords(self.embeddings.ids(map(self.config.fold, spellings)), spellings)
        # A text with no words is one unknown word.
        return EncodedWords(self.embeddings.ids(self.words_of(item, self.config.fold) or [""]))

    def embedded(self, batch: Sequence[EncodedWords]) -> tuple[Tensor, list[int]]:
        """Return the embeddings of all words in `batch` as one tensor, and each input's length."""
        word_dropout = self.word_dropout * self.config.dropout
        rows = self.embeddings([item.ids for item in batch], word_dropout)
        if self.context:
            sentences = [tuple(item.spellings[: len(item)]) for item in batch]
            rows = torch.cat([rows, self.context(sentences)], dim=1)
        return rows, [len(item) for item in batch]

    def save(self, folder: Path) -> None:
        index = self.embeddings.words
        words: dict[str, Any] = {
            "words": list(index),
            "salt": index.salt,
            "letters": self.config.letters,
        }
        if self.config.context:
            words["context"] = asdict(self.config.context)
        (folder / _WORDS_FILE).write_text(json.dumps(words), encoding="utf-8")
        (folder / _FIXED_FILE).write_bytes(safetensors.save({"fixed": self.embeddings.fixed.cpu()}))
        save_weights(self, folder / _WEIGHTS_FILE)

    @classmethod
    def load(cls, folder: Path, config: NetworkConfig) -> "EmbeddingNetwork":
        """Load a network from the files that `save` wrote into `folder`."""
        stored = json.loads((folder / _WORDS_FILE).read_text(encoding="utf-8"))
        fixed = safetensors.load_file(folder / _FIXED_FILE)["fixed"]
        learnt = len(stored["words"]) - len(fixed)
        index = TermIndex(stored["words"], stored.get("salt", ""))
        embeddings = Embeddings(index, learnt, nn.functional.pad(fixed, (0, 0, learnt + 1, 0)))
        context = ContextConfig(**stored["context"]) if "context" in stored else None
        network = cls(embeddings, replace(config, letters=stored["letters"], context=context))
        return load_weights(network, folder / _WEIGHTS_FILE)


class FeedForward(EmbeddingNetwork):
    """`FeedForward` classifies the mean of a text's word embeddings (Iyyer et al., 2015)."""

    word_dropout = 1.0

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        super().__init__(embeddings, config)
        widths = [self.input_width, *config.hidden]
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.output = nn.Linear(widths[-1], config.labels)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows = pooled(*self.embedded(batch), "mean")
        for layer in self.hidden:
            rows = self.dropout(self.activation(layer(rows)))
        return self.output(rows)


class Convolutional(EmbeddingNetwork):
    """`Convolutional` is a CNN text classifier with max pooling over time (Kim, 2014)."""

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        super().__init__(embeddings, config)
        self.hidden = nn.ModuleList()
        width = self.input_width
        for filters in config.hidden:
            self.hidden.append(Convolution(width, filters, _KERNEL_SIZES))
            width = filters * len(_KERNEL_SIZES)
        self.output = nn.Linear(width, config.labels)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        for layer in self.hidden:
            rows = self.activation(layer(self.dropout(rows), sizes))
        return self.output(self.dropout(pooled(rows, sizes, "max")))


class _Recurrent(EmbeddingNetwork):
    """`_Recurrent` is the base class of the networks that run stacked BiLSTM layers over words."""

    def __init__(self, embeddings: Embeddings, config: NetworkConfig, extra_width: int = 0) -> None:
        super().__init__(embeddings, config)
        widths = [self.input_width + extra_width, *(2 * width for width in config.hidden)]
        self.hidden = nn.ModuleList(map(BiLstm, widths, config.hidden))
        self.output = nn.Linear(widths[-1], config.labels)

    def states(self, rows: Tensor, sizes: list[int]) -> Tensor:
        """Run the BiLSTM layers, and return a tensor of shape (words, 2 * hidden size).

        `rows` holds the word vectors of concatenated texts, whose lengths are `sizes`.
        """
        for layer in self.hidden:
            rows = layer(self.dropout(rows), sizes)
        return rows


class AttentiveLstm(_Recurrent):
    """`AttentiveLstm` classifies a text from its BiLSTM states, which it pools by attention."""

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        super().__init__(embeddings, config)
        self.attention = nn.Linear(self.output.in_features, 1, bias=False)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        rows = self.states(rows, sizes)
        return self.output(self.dropout(attention_pooled(rows, self.attention(rows), sizes)))


class Tagger(_Recurrent):
    """`Tagger` tags words with a character-level CNN, a BiLSTM and a CRF (Ma and Hovy, 2016)."""

    word_dropout = 0.2

    head_kind = "crf"

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        spelling = Convolution(_CHARACTER_WIDTH, _CHARACTER_FILTERS, _CHARACTER_KERNEL_SIZES)
        super().__init__(embeddings, config, spelling.width)
        # An unknown character is row 0, which stays zero.
        self.letters = nn.Embedding(len(config.letters) + 1, _CHARACTER_WIDTH, padding_idx=0)
        self.spelling = spelling
        self.transitions = nn.Parameter(torch.zeros(config.labels, config.labels))
        self._letter_ids = {letter: index for index, letter in enumerate(config.letters, start=1)}

    @staticmethod
    def words_of(item: Sequence[str], fold: CaseFolding) -> list[str]:
        return [fold(word) for word in item]

    @staticmethod
    def spellings_of(item: Sequence[str]) -> tuple[str, ...]:
        return tuple(item)

    def knows_token(self, token: str) -> bool:
        # Pretrained vectors may include a punctuation mark, but its characters have embeddings only
        # if they occurred in training.
        return all(letter in self._letter_ids for letter in token)

    def encode(self, item: Sequence[str]) -> EncodedWords:
        return EncodedWords(self.embeddings.ids(self.words_of(item, self.config.fold)), item)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        characters = self._character_features([word for item in batch for word in item.spellings])
        return self.output(self.dropout(self.states(torch.cat([rows, characters], dim=1), sizes)))

    def _character_features(self, words: list[str]) -> Tensor:
        """Return a row of character CNN features for each word, computing repeats only once."""
        distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
        ids = [self._letter_ids.get(letter, 0) for word in distinct for letter in word or " "]
        sizes = [len(word) or 1 for word in distinct]
        rows = self.spelling(self.letters(to_device(np.array(ids), self.device)), sizes)
        order = to_device(np.array([distinct[word] for word in words]), self.device)
        return pooled(rows, sizes, "max").tanh().index_select(0, order)

    def row_count(self, item: EncodedWords) -> int:
        return len(item)

    def summed_loss(self, batch: Sequence[EncodedWords], targets: Tensor, loss: TaskLoss) -> Tensor:
        return crf_loss(self(batch), self.transitions, targets, [len(item) for item in batch])

    def decision_rule(self, rule: DecisionRule) -> DecisionRule:
        return replace(rule, transitions=self.transitions.detach().cpu().numpy())
