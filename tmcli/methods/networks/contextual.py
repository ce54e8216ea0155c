"""This module feeds a small network the frozen vectors of a pretrained ELMo or Flair."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.pretraining.bidirectional.encoders import ContextConfig
from tmcli.progress import track

_CACHE_BYTES = 2**31
_SENTENCES_AT_ONCE = 1000
# This brings the vectors to about the scale of pretrained word embeddings.
_INITIAL_SCALE = 0.5


class ContextualVectors(nn.Module):
    """This layer mixes the layers of a frozen encoder with learnt weights, as ELMo does."""

    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        self.encoder = config.build().requires_grad_(False)
        self.layer_logits = nn.Parameter(torch.zeros(self.encoder.vector_layers))
        self.scale = nn.Parameter(torch.tensor(_INITIAL_SCALE))
        self._cache: dict[tuple[str, ...], Tensor] = {}

    def remember(self, sentences: Sequence[tuple[str, ...]]) -> None:
        """Encode the training sentences once for all epochs, as far as 2 GB of memory hold them."""
        word_bytes = 2 * self.encoder.vector_layers * self.encoder.width
        fitting = np.searchsorted(word_bytes * np.cumsum([*map(len, sentences)]), _CACHE_BYTES)
        with track("Encoding") as show:
            for start in range(0, fitting, _SENTENCES_AT_ONCE):
                show(start / fitting, "")
                part = sentences[start : start + _SENTENCES_AT_ONCE]
                self._cache.update(zip(part, self.encoder.word_vectors(part), strict=True))

    def forward(self, sentences: Sequence[tuple[str, ...]]) -> Tensor:
        """Return a vector for each word of the sentences, in the shape (words, width)."""
        new = [words for words in sentences if words not in self._cache]
        computed = dict(zip(new, self.encoder.word_vectors(new), strict=True))
        layers = torch.cat(
            [computed[words] if words in computed else self._cache[words] for words in sentences]
        )
        return self.scale * (self.layer_logits.softmax(dim=0)[:, None] * layers).sum(dim=1)
