"""This module defines the ELMo and Flair encoders, which give each word a vector in its context.

Both read only characters, so their files spell out no word of the corpus.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.convolution import Convolution
from tmcli.engine.devices import to_device
from tmcli.engine.pooling import pooled
from tmcli.engine.sequences import batches_by_length

BOUNDARY = "\n"
"""This stands before and after each sentence, as a word for ELMo and as a character for Flair."""
_CONFIG_FILE = "encoder.json"
_WEIGHTS_FILE = "weights.safetensors"
_WORDS_AT_ONCE = 2048
# These sizes shape the saved weights, and `encoder.json` does not record them.
_ELMO_CHARACTER_WIDTH = 16
_ELMO_KERNEL_SIZES = (1, 2, 3, 4, 5)
_ELMO_LAYERS = 2
_FLAIR_CHARACTER_WIDTH = 48

Sentence = Sequence[str]


@dataclass(frozen=True)
class ContextConfig:
    """A `ContextConfig` holds what is needed to build an ELMo or Flair encoder."""

    arch: str
    """This is `elmo` or `flair`."""
    hidden: int
    """This is the size of the LSTM in each direction."""
    letters: str
    """These characters have embeddings. All others share the id 0."""

    def build(self) -> "ContextualEncoder":
        return Elmo(self) if self.arch == "elmo" else Flair(self)


class ContextualEncoder(nn.Module):
    """This base class holds a forward stack of LSTMs, `ahead`, and a backward one, `back`.

    The stacks share no states, since either would show the other the token that it must predict.
    """

    vector_layers: int
    """Each word gets a vector from this many layers."""

    def __init__(
        self, config: ContextConfig, character_width: int, inputs: int, layers: int
    ) -> None:
        super().__init__()
        self.config = config
        self.width = 2 * config.hidden
        self.letters = nn.Embedding(len(config.letters) + 1, character_width)
        self.ahead = nn.ModuleList(nn.LSTM(inputs, config.hidden) for _ in range(layers))
        self.back = nn.ModuleList(nn.LSTM(inputs, config.hidden) for _ in range(layers))
        self._letter_ids = {letter: index for index, letter in enumerate(config.letters, start=1)}

    @property
    def device(self) -> torch.device:
        return self.letters.weight.device

    def letter_ids(self, text: str) -> np.ndarray:
        """Return the id of each character of `text`, which is 0 for an unknown character."""
        return np.array([self._letter_ids.get(letter, 0) for letter in text], np.int64)

    def states(self, rows: Tensor, sizes: Sequence[int]) -> Tensor:
        """Run both stacks of LSTMs on a batch of sequences, and return every layer's states.

        `rows` has an input vector for each token of the concatenated sequences, whose lengths are
        `sizes`. The result has the shape (tokens, layers, 2, hidden size), with the forward state
        first.
        """
        lengths = np.array(sizes)
        starts = lengths.cumsum() - lengths
        sequence = np.arange(len(lengths)).repeat(lengths)
        position = np.arange(len(rows)) - starts[sequence]
        position_from_end = lengths[sequence] - 1 - position
        directions = []
        for stack, step in ((self.ahead, position), (self.back, position_from_end)):
            # Each direction has its padding last, where it affects no state that is kept.
            sources = np.zeros((lengths.max(), len(lengths)), np.int64)
            sources[step, sequence] = np.arange(len(rows))
            hidden = rows.index_select(0, to_device(sources.ravel(), self.device))
            hidden = hidden.view(*sources.shape, -1)
            kept = to_device(step * len(lengths) + sequence, self.device)
            layers = []
            for depth, lstm in enumerate(stack):
                output, _ = lstm(hidden)
                # Each layer after the first has a residual connection.
                hidden = output if depth == 0 else hidden + output
                layers.append(hidden.flatten(0, 1).index_select(0, kept))
            directions.append(torch.stack(layers, dim=1))
        return torch.stack(directions, dim=2)

    def _word_vectors(self, sentences: Sequence[Sentence]) -> Tensor:
        """Return the vectors of all the sentences' words, in the shape (words, layers, width)."""
        raise NotImplementedError

    @torch.no_grad()
    def word_vectors(self, sentences: Sequence[Sentence]) -> list[Tensor]:
        """Return a half-precision tensor of shape (words, layers, width) for each sentence.

        Each vector is normalised to mean 0 and variance 1, so that all layers have one scale.
        """
        vectors: dict[int, Tensor] = {}
        for indices in batches_by_length(sentences, _WORDS_AT_ONCE):
            batch = [sentences[index] for index in indices]
            rows = nn.functional.layer_norm(self._word_vectors(batch).float(), [self.width]).half()
            sizes = [len(words) for words in batch]
            vectors.update(zip(indices, rows.split(sizes), strict=True))
        return [vectors[index] for index in range(len(sentences))]

    def save(self, folder: Path) -> None:
        """Write the encoder's configuration and weights into `folder`."""
        (folder / _CONFIG_FILE).write_text(json.dumps(asdict(self.config)), encoding="utf-8")
        save_weights(self, folder / _WEIGHTS_FILE)

    @staticmethod
    def load(folder: Path) -> "ContextualEncoder":
        """Load an encoder from the files that `save` wrote."""
        config = ContextConfig(**json.loads((folder / _CONFIG_FILE).read_text(encoding="utf-8")))
        return load_weights(config.build(), folder / _WEIGHTS_FILE)


class Elmo(ContextualEncoder):
    """`Elmo` has a character CNN, a highway layer and two LSTM layers (Peters et al., 2018)."""

    vector_layers = 1 + _ELMO_LAYERS

    def __init__(self, config: ContextConfig) -> None:
        super().__init__(config, _ELMO_CHARACTER_WIDTH, config.hidden, _ELMO_LAYERS)
        self.spelling = Convolution(_ELMO_CHARACTER_WIDTH, config.hidden // 3, _ELMO_KERNEL_SIZES)
        self.highway = nn.Linear(self.spelling.width, 2 * self.spelling.width)
        self.projection = nn.Linear(self.spelling.width, config.hidden)

    def embed_words(self, words: Sequence[str]) -> Tensor:
        """Return a vector for each word from its characters alone, computing repeats only once."""
        distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
        # The spaces mark each word's edges, so that filters can find prefixes and suffixes.
        ids = self.letter_ids("".join(f" {word} " for word in distinct))
        sizes = [len(word) + 2 for word in distinct]
        rows = self.spelling(self.letters(to_device(ids, self.device)), sizes)
        rows = pooled(rows, sizes, "max").relu()
        gate, update = self.highway(rows).chunk(2, dim=1)
        rows = self.projection(rows + gate.sigmoid() * (update.relu() - rows))
        order = np.array([distinct[word] for word in words])
        return rows.index_select(0, to_device(order, self.device))

    def _word_vectors(self, sentences: Sequence[Sentence]) -> Tensor:
        tokens = [word for words in sentences for word in (BOUNDARY, *words, BOUNDARY)]
        rows = self.embed_words(tokens)
        states = self.states(rows, [len(words) + 2 for words in sentences]).flatten(2)
        # The lowest layer is the character CNN's vector, doubled to be as wide as both directions.
        layers = torch.cat([rows.repeat(1, 2)[:, None], states], dim=1)
        is_word = np.concatenate([[False, *[True] * len(words), False] for words in sentences])
        return layers.index_select(0, to_device(np.flatnonzero(is_word), self.device))


class Flair(ContextualEncoder):
    """`Flair` has one LSTM layer over the characters of a sentence (Akbik et al., 2018).

    A word's vector joins the forward state just after it and the backward state just before it.
    """

    vector_layers = 1

    def __init__(self, config: ContextConfig) -> None:
        super().__init__(config, _FLAIR_CHARACTER_WIDTH, _FLAIR_CHARACTER_WIDTH, 1)

    def _word_vectors(self, sentences: Sequence[Sentence]) -> Tensor:
        texts = [f"{BOUNDARY} {' '.join(words)} {BOUNDARY}" for words in sentences]
        before, after = [], []
        start = 0
        for text, words in zip(texts, sentences, strict=True):
            # These are the positions of the spaces around the words. The first follows `BOUNDARY`.
            spaces = start + np.cumsum([1, *(len(word) + 1 for word in words)])
            before.append(spaces[:-1])
            after.append(spaces[1:])
            start += len(text)
        rows = self.letters(to_device(self.letter_ids("".join(texts)), self.device))
        states = self.states(rows, [len(text) for text in texts])
        ahead = states[to_device(np.concatenate(after), self.device), :, 0]
        back = states[to_device(np.concatenate(before), self.device), :, 1]
        return torch.cat([ahead, back], dim=2)
