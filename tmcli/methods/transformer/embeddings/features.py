"""This module extracts features from a transformer's hidden states, by layer and by pooling."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from tmcli.engine.hf.encoders import Runner
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.hf.sentence_encoders import EmbeddingSteps
from tmcli.engine.pooling import pooled
from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.setup import with_expected_input
from tmcli.methods.transformer.task_adapters.base import LogitAdapter
from tmcli.settings.fields import Settings
from tmcli.settings.model_options import EncoderOptions, FeatureOptions, Pooling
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

    unpooled_tokens: int = 0
    """Pooling skips this many tokens at the start of a sequence, which hold the prefix."""
    dense: nn.Sequential | None = None
    """A sentence encoder's own layers are applied to the pooled vector, and are never trained."""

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

    def states(
        self, encoder: TextEncoder, inputs: Sequence[Any], dtype: type
    ) -> tuple[np.ndarray, list[int]]:
        """Return the inputs' hidden states as the rows of one array, and each input's row count.

        Without pooling, there is a row for each word to tag, or for each subword token of a text.
        With pooling, there is a row for each window (chunk) of a text, not yet of unit length.
        """
        encoding = self.adapter.encoding(encoder, inputs)
        sequences = encoding.sequences
        sizes = encoding.counts
        if self.pooling:
            return encoder.read(sequences, self.pooled_states, "Encoding", dtype), sizes
        if self.adapter.pools:
            sequences = [_from_position(sequence, 0) for sequence in sequences]
            lengths = np.array([len(sequence) for sequence in sequences])
            sizes = [int(window_lengths.sum()) for window_lengths in per_input(lengths, sizes)]
        return encoder.read(sequences, self._states, "Encoding", dtype), sizes

    def _states(self, runner: Runner, batch: Sequence[Encoded]) -> Tensor:
        return runner.states(batch, self.layers)

    def pooled_states(self, runner: Runner, batch: Sequence[Encoded]) -> Tensor:
        """Run the model on `batch`, and pool each sequence's token states into one vector.

        The result is a tensor of shape (sequences, feature size).
        """
        batch = [_from_position(sequence, self.unpooled_tokens) for sequence in batch]
        if self.pooling == "cls":
            batch = [replace(sequence, positions=sequence.positions[:1]) for sequence in batch]
        sizes = [len(item.positions) for item in batch]
        rows = pooled(self._states(runner, batch).float(), sizes, self.pooling or "mean")
        return self.dense(rows).float() if self.dense else rows


def open_embedder(
    encoder: TextEncoder, pretrained: Pretrained, adapter: LogitAdapter, settings: Settings
) -> tuple[TextEncoder, EncoderFeatures]:
    """Set up an encoder to embed whole texts in the way that its pretrained model declares.

    That covers the prefix, the length, the pooling and any Dense layers. The user's `settings` take
    precedence. Other --layers or another --pooling leave out the Dense layers, which were not
    trained for such input.
    """
    asked = FeatureOptions.of(settings)
    steps = EmbeddingSteps.of(pretrained)
    if steps.unsupported and not asked.pooling:
        raise InputError(
            f"{pretrained.name} computes its embeddings with {steps.unsupported}, which tmcli "
            "cannot run. To use its transformer alone, give --pooling mean."
        )
    encoder = with_expected_input(encoder, steps)
    options = encoder.options
    if steps.max_length and not EncoderOptions.of(settings).max_length:
        options = replace(options, max_length=min(steps.max_length, options.max_length))
    features = EncoderFeatures.chosen(
        encoder, adapter, asked.layers, asked.pooling or steps.pooling
    )
    declared = EncoderFeatures.chosen(encoder, adapter, None, steps.pooling)
    if features == declared and steps.dense:
        features = replace(features, dense=steps.dense.to(encoder.runner.model.device))
    if options.prefix == steps.prefix:
        features = replace(features, unpooled_tokens=steps.unpooled_tokens)
    return replace(encoder, options=options), features


def _from_position(sequence: Encoded, start: int) -> Encoded:
    """Return a copy of `sequence` whose `positions` field lists every token from `start` on.

    The model's outputs are returned only for the tokens in `positions`.
    """
    return replace(sequence, positions=np.arange(min(start, len(sequence) - 1), len(sequence)))
