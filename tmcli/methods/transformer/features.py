"""Which of an encoder's states stand for an input: from which layers, and how pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from tmcli.engine.hf.encoders import Runner
from tmcli.engine.pooling import pooled
from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError
from tmcli.methods.transformer.adapters.base import LogitAdapter
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.settings.model_options import Pooling
from tmcli.tasks.base import per_input


@dataclass(frozen=True)
class EncoderFeatures:
    adapter: LogitAdapter = field(repr=False)
    layers: tuple[int, ...]
    pooling: Pooling | None
    """With none, there is a row for each word of a sentence, or each piece of a text."""

    @classmethod
    def chosen(
        cls,
        encoder: TextEncoder,
        adapter: LogitAdapter,
        layers: str | None,
        pooling: Pooling | None,
    ) -> "EncoderFeatures":
        """From `--layers` and `--pooling`, with the task's defaults."""
        depth = encoder.runner.model.config.num_hidden_layers
        usual = range(max(0, depth + 1 - adapter.feature_layers), depth + 1)
        numbers = [int(part) for part in layers.split(",")] if layers else usual
        if not all(-depth - 1 <= number <= depth for number in numbers):
            raise InputError(f"--layers is {layers}, and this model has 0 to {depth}. Give those.")
        if pooling and not adapter.pools:
            raise InputError("--pooling is for whole texts. A word is read at its first piece.")
        return cls(
            adapter,
            tuple(number % (depth + 1) for number in numbers),
            (pooling or "mean") if adapter.pools else None,
        )

    def read(
        self, encoder: TextEncoder, inputs: Sequence[Any], dtype: type = np.float32
    ) -> tuple[np.ndarray, list[int]]:
        """Return the rows, and how many each input has. A pooled row has unit length.

        A long text has a pooled row for each window, unless its model takes their mean.
        """
        encoding = self.adapter.encoding(encoder, inputs)
        sequences, sizes = encoding.sequences, encoding.counts
        if self.pooling:
            rows = encoder.read(sequences, self._pooled, "Encoding")
            rows, sizes = self.adapter.head_features(rows, sizes, encoder.options)
            return rows.astype(dtype), sizes
        if self.adapter.pools:
            sequences = [*map(_every_piece, sequences)]
            sizes = [int(own.sum()) for own in per_input(np.array([*map(len, sequences)]), sizes)]
        return encoder.read(sequences, self._states, "Encoding", dtype), sizes

    def _states(self, runner: Runner, batch: Sequence[Encoded]) -> Tensor:
        return runner.states(batch, self.layers)

    def _pooled(self, runner: Runner, batch: Sequence[Encoded]) -> Tensor:
        if self.pooling != "cls":
            batch = [*map(_every_piece, batch)]
        sizes = [len(item.positions) for item in batch]
        return pooled(self._states(runner, batch).float(), sizes, self.pooling or "mean")


def _every_piece(sequence: Encoded) -> Encoded:
    return replace(sequence, positions=np.arange(len(sequence)))
