"""This module defines the protocols of transformer models: fine-tuned, frozen or exported."""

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
    """A `TransformerModel` is a model whose encoder is a transformer, run in torch or in ONNX."""

    @property
    def fast_tokenizer(self) -> FastTokenizer: ...

    @property
    def options(self) -> EncodingOptions: ...

    @property
    def logit_scale(self) -> float:
        """Return the factor by which calibration has multiplied the head's logits."""


class TorchTransformer(TransformerModel, Protocol):
    """A `TorchTransformer` is a transformer model that runs in torch, and so can be inspected."""

    @property
    def encoder(self) -> "TextEncoder": ...

    @property
    def fast_tokenizer(self) -> FastTokenizer:
        return self.encoder.fast_tokenizer

    @property
    def options(self) -> EncodingOptions:
        return self.encoder.options

    def networks(self) -> list["nn.Module"]:
        """Return the torch modules that hold the model's weights."""
        return [self.encoder.runner.model]

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        """Return an array of shape (windows, labels) for each text: its logits before pooling.

        A window is one of the chunks into which a long text is split to fit the model.
        """
