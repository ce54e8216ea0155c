"""The networks that are trained on a frozen encoder's features."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.bilstm import BiLstm
from tmcli.engine.fast.dropout import Dropout
from tmcli.engine.pooling import pooled
from tmcli.settings.model_options import Pooling

_WIDTH, _ROWS_TO_JUDGE = 256, 8192


class Head(nn.Module):
    """It centres and scales the features first, so that one rate suits every encoder."""

    centre: Tensor
    scale: Tensor

    def __init__(
        self, kind: str, width: int, labels: int, pooling: Pooling | None, dropout: float = 0.0
    ) -> None:
        """`pooling` is how a BiLSTM's states become a text's."""
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.kind = kind
        self.pooling, self.dropout = pooling, Dropout(dropout)
        self.hidden = None if kind == "linear" else nn.Linear(width, _WIDTH)
        self.lstm = BiLstm(_WIDTH, _WIDTH) if kind == "bilstm" else None
        self.output = nn.Linear(
            {"linear": width, "mlp": _WIDTH, "bilstm": 2 * _WIDTH}[kind], labels
        )
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def standardise(self, features: np.ndarray) -> None:
        sample = torch.from_numpy(features[:: max(1, len(features) // _ROWS_TO_JUDGE)]).float()
        self.centre.copy_(sample.mean(dim=0))
        # One scale for all features keeps the encoder's geometry, which few labels cannot relearn.
        spread = float((sample - sample.mean(dim=0)).std(correction=0)) or 1.0
        self.scale.fill_(1 / (spread * (1 if self.hidden else math.sqrt(features.shape[1]))))

    def forward(self, features: Tensor, sizes: Sequence[int]) -> Tensor:
        """(decisions, labels), from the rows of several inputs and how many each has."""
        rows = self.row_by_row(features)
        if self.lstm:
            rows = self.lstm(rows, sizes)
            rows = self.dropout(pooled(rows, sizes, self.pooling) if self.pooling else rows)
        return self.output(rows)

    def row_by_row(self, features: Tensor) -> Tensor:
        rows = self.dropout((features.float() - self.centre) * self.scale)
        return self.dropout(nn.functional.gelu(self.hidden(rows))) if self.hidden else rows
