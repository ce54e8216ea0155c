"""This module feeds a small network the frozen vectors of a pretrained ELMo or Flair."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.pretraining.bidirectional.encoders import ContextConfig
from tmcli.progress import track

_CACHE_BYTES = 2**31
_HALF_PRECISION_BYTES = 2
_SENTENCES_AT_ONCE = 1000
# This floor keeps a nearly constant feature from being scaled up into noise.
_LEAST_STD = 0.01
# This brings the vectors to about the scale of pretrained word embeddings.
_INITIAL_SCALE = 0.4


class ContextualVectors(nn.Module):
    """This layer mixes the layers of a frozen encoder with learnt weights, as ELMo does."""

    mean: Tensor
    std: Tensor
    """`mean` and `std` standardise each feature.

    The vectors of all words have a large part in common, which would swamp their differences.
    """

    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        self.encoder = config.build().requires_grad_(False)
        self.layer_logits = nn.Parameter(torch.zeros(self.encoder.vector_layers))
        self.scale = nn.Parameter(torch.tensor(_INITIAL_SCALE))
        shape = (self.encoder.vector_layers, self.encoder.width)
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))
        self._cache: dict[tuple[str, ...], Tensor] = {}

    def fit(self, sentences: Sequence[tuple[str, ...]]) -> None:
        """Estimate each feature's mean and standard deviation from the training sentences.

        The encoder is frozen, so up to 2 GB of these sentences' vectors are cached for all epochs.
        """
        word_bytes = _HALF_PRECISION_BYTES * self.encoder.vector_layers * self.encoder.width
        total_bytes = word_bytes * np.cumsum([len(words) for words in sentences])
        cached_count = np.searchsorted(total_bytes, _CACHE_BYTES)
        with track("Encoding") as show:
            for start in range(0, cached_count, _SENTENCES_AT_ONCE):
                show(start / cached_count, "")
                part = sentences[start : start + _SENTENCES_AT_ONCE]
                self._cache.update(zip(part, self.encoder.word_vectors(part), strict=True))
        sample = sentences[:: max(1, len(sentences) // _SENTENCES_AT_ONCE)]
        layers = self._layers(sample).float()
        self.mean.copy_(layers.mean(dim=0))
        self.std.copy_(layers.std(dim=0, correction=0).clamp(min=_LEAST_STD))

    def forward(self, sentences: Sequence[tuple[str, ...]]) -> Tensor:
        """Return a vector for each word of the sentences, in the shape (words, width)."""
        layers = (self._layers(sentences) - self.mean) / self.std
        return self.scale * (self.layer_logits.softmax(dim=0)[:, None] * layers).sum(dim=1)

    def _layers(self, sentences: Sequence[tuple[str, ...]]) -> Tensor:
        """Return the encoder's output, in the shape (words, layers, width)."""
        new = [words for words in sentences if words not in self._cache]
        computed = dict(zip(new, self.encoder.word_vectors(new), strict=True))
        return torch.cat(
            [computed[words] if words in computed else self._cache[words] for words in sentences]
        )
