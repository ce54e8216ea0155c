"""What the transformer models share, whether they are fine-tuned, frozen or exported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tmcli.methods.base import LogitModel
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.tokenization import FastTokenizer

if TYPE_CHECKING:
    from torch import nn

    from tmcli.methods.transformer.encoder import TextEncoder


class TransformerModel(LogitModel, Protocol):
    """A model whose description has a transformer as its encoder, in torch or in ONNX."""

    @property
    def fast_tokenizer(self) -> FastTokenizer: ...

    @property
    def options(self) -> EncodingOptions: ...

    @property
    def logit_scale(self) -> float:
        """Return the factor by which calibration has multiplied the head's logits."""


class TorchTransformer(TransformerModel, Protocol):
    """A transformer model that runs in torch, so that its network can be inspected."""

    @property
    def encoder(self) -> "TextEncoder": ...

    @property
    def fast_tokenizer(self) -> FastTokenizer:
        return self.encoder.fast_tokenizer

    @property
    def options(self) -> EncodingOptions:
        return self.encoder.options

    def networks(self) -> list["nn.Module"]:
        """Return the modules that hold its weights."""
        return [self.encoder.runner.model]

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        """Return each text's (windows, outputs), before they are pooled."""
