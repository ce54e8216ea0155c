"""This module extracts features from a transformer's hidden states, by layer and by pooling."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from tmcli.engine.hf.encoders import Runner
from tmcli.engine.pooling import pooled
from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.task_adapters.base import LogitAdapter
from tmcli.settings.model_options import Pooling
from tmcli.tasks.base import per_input


@dataclass(frozen=True)
class EncoderFeatures:
    """`EncoderFeatures` names the hidden layers and the pooling that give an input's features."""

    adapter: LogitAdapter = field(repr=False)
    layers: tuple[int, ...]
    pooling: Pooling | None
    """This says how a text's token states become one vector: mean, max or cls.

    None keeps a vector for each word to tag, or for each subword token of a text.
    """

    @classmethod
    def chosen(
        cls,
        encoder: TextEncoder,
        adapter: LogitAdapter,
        layers: str | None,
        pooling: Pooling | None,
    ) -> "EncoderFeatures":
        """Return the `EncoderFeatures` that the values of --layers and --pooling ask for.

        `adapter` says whether the task labels whole texts or tags words. By default, a whole text
        uses the last layer with mean pooling, and a word to tag uses the last four layers.
        """
        depth = encoder.runner.model.config.num_hidden_layers
        default_layers = range(max(0, depth + 1 - adapter.feature_layers), depth + 1)
        numbers = [int(part) for part in layers.split(",")] if layers else default_layers
        if not all(-depth - 1 <= number <= depth for number in numbers):
            raise InputError(
                f"--layers is {layers}, and this model has 0 to {depth}. Give layers in that range."
            )
        if pooling and not adapter.pools:
            raise InputError(
                "--pooling is for whole texts. A word is read at its first subword token."
            )
        return cls(
            adapter,
            tuple(number % (depth + 1) for number in numbers),
            (pooling or "mean") if adapter.pools else None,
        )

    def read(
        self, encoder: TextEncoder, inputs: Sequence[Any], dtype: type = np.float32
    ) -> tuple[np.ndarray, list[int]]:
        """Return the inputs' feature vectors as the rows of one array, and each input's row count.

        Without pooling, there is a row for each word to tag, or for each subword token of a text.
        With pooling, a short text has one row. A long text has a row for each window (chunk), or a
        single row if the encoder's options say to average the windows. Pooled embeddings have unit
        length.
        """
        encoding = self.adapter.encoding(encoder, inputs)
        sequences = encoding.sequences
        sizes = encoding.counts
        if self.pooling:
            rows = encoder.read(sequences, self.pooled_states, "Encoding")
            rows, sizes = self.adapter.head_features(rows, sizes, encoder.options)
            return rows.astype(dtype), sizes
        if self.adapter.pools:
            sequences = [_with_all_positions(sequence) for sequence in sequences]
            lengths = np.array([len(sequence) for sequence in sequences])
            sizes = [int(window_lengths.sum()) for window_lengths in per_input(lengths, sizes)]
        return encoder.read(sequences, self._states, "Encoding", dtype), sizes

    def _states(self, runner: Runner, batch: Sequence[Encoded]) -> Tensor:
        return runner.states(batch, self.layers)

    def pooled_states(self, runner: Runner, batch: Sequence[Encoded]) -> Tensor:
        """Run the model on `batch`, and pool each sequence's token states into one vector.

        The result is a tensor of shape (sequences, feature size).
        """
        if self.pooling != "cls":
            batch = [_with_all_positions(sequence) for sequence in batch]
        sizes = [len(item.positions) for item in batch]
        return pooled(self._states(runner, batch).float(), sizes, self.pooling or "mean")


def _with_all_positions(sequence: Encoded) -> Encoded:
    """Return a copy of `sequence` whose `positions` field lists every token.

    The model's outputs are returned only for the tokens in `positions`.
    """
    return replace(sequence, positions=np.arange(len(sequence)))
