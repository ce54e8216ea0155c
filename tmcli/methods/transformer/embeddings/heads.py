"""This module defines the linear, cosine, MLP and BiLSTM heads on an encoder's features."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.bilstm import BiLstm
from tmcli.engine.fast.dropout import Dropout
from tmcli.engine.pooling import pooled
from tmcli.settings.model_options import Pooling

_HIDDEN_WIDTH = 256
# The features' mean and scale are estimated from about this many rows.
_SAMPLE_ROWS = 8192


class Head(nn.Module):
    """A `Head` is a small network that turns an encoder's features into logits.

    It centres and scales the features first, so that one learning rate suits every encoder. A
    cosine head has a vector for each class, and its logit is `cosine_scale` times the cosine
    between that vector and the centred embedding, plus a bias.
    """

    centre: Tensor
    scale: Tensor
    cosine_scale: Tensor

    def __init__(
        self, kind: str, width: int, labels: int, pooling: Pooling | None, dropout: float = 0.0
    ) -> None:
        """Create a head that maps feature vectors of size `width` to `labels` logits.

        `kind` is `linear`, `cosine`, `mlp` or `bilstm`. `pooling` sets how a BiLSTM's states are
        pooled into one vector for a text.
        """
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        if kind == "cosine":
            self.register_buffer("cosine_scale", torch.ones(1))
        self.kind = kind
        self.pooling = pooling
        self.dropout = Dropout(dropout)
        self.hidden = nn.Linear(width, _HIDDEN_WIDTH) if kind in ("mlp", "bilstm") else None
        self.lstm = BiLstm(_HIDDEN_WIDTH, _HIDDEN_WIDTH) if kind == "bilstm" else None
        last_widths = {"mlp": _HIDDEN_WIDTH, "bilstm": 2 * _HIDDEN_WIDTH}
        self.output = nn.Linear(last_widths.get(kind, width), labels)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    @classmethod
    def cosine(cls, centre: np.ndarray, class_vectors: np.ndarray, scale: float) -> "Head":
        """Return a cosine head, given its `class_vectors` as an array of shape (labels, width)."""
        head = cls("cosine", len(centre), len(class_vectors), None)
        head.centre.copy_(torch.from_numpy(centre))
        head.cosine_scale.fill_(scale)
        head.output.weight.detach().copy_(torch.from_numpy(class_vectors))
        return head

    def standardise(self, features: np.ndarray) -> None:
        """Estimate and store the mean and scale by which the head standardises its input.

        `features` holds the training set's feature vectors, one in each row.
        """
        sample = torch.from_numpy(features[:: max(1, len(features) // _SAMPLE_ROWS)]).float()
        self.centre.copy_(sample.mean(dim=0))
        # One scale for all features keeps the encoder's geometry, which few examples cannot teach.
        std = float((sample - sample.mean(dim=0)).std(correction=0)) or 1.0
        if not self.hidden:
            std *= math.sqrt(features.shape[1])
        self.scale.fill_(1 / std)

    def forward(self, features: Tensor, sizes: Sequence[int]) -> Tensor:
        """Return logits with a row for each word to tag, or for each window (chunk) of a text.

        `features` is a tensor of shape (vectors, feature size). It holds concatenated sequences of
        vectors, whose lengths are `sizes`.
        """
        rows = self.row_by_row(features)
        if self.lstm:
            rows = self.lstm(rows, sizes)
            rows = self.dropout(pooled(rows, sizes, self.pooling) if self.pooling else rows)
        return self.logits(rows)

    def logits(self, rows: Tensor) -> Tensor:
        """Apply the output layer to vectors that have passed through the rest of the head."""
        if self.kind != "cosine":
            return self.output(rows)
        normalize = nn.functional.normalize
        cosines = normalize(rows) @ normalize(self.output.weight).T
        return self.cosine_scale * cosines + self.output.bias

    @torch.no_grad()
    def scale_logits(self, factor: float) -> None:
        """Multiply all future logits by `factor`."""
        self.output.bias.mul_(factor)
        if self.kind == "cosine":
            self.cosine_scale.mul_(factor)
        else:
            self.output.weight.mul_(factor)

    def row_by_row(self, features: Tensor) -> Tensor:
        """Standardise each feature vector, and apply dropout and any hidden layer to it.

        These steps treat each vector independently, unlike the BiLSTM and pooling that may follow.
        """
        rows = self.dropout((features.float() - self.centre) * self.scale)
        return self.dropout(nn.functional.gelu(self.hidden(rows))) if self.hidden else rows
