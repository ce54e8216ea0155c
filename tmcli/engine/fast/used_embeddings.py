"""Optimise only the embedding rows that the training set can reach.

Exact where the table has no weight decay and no output layer is tied to it: AdamW then leaves
a row with no gradient as it is.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.sequences import Encoded


class ReachableRows(nn.Embedding):
    """A small table of the rows in training, in front of the whole one."""

    whole: Tensor
    slots: Tensor

    def __init__(self, table: nn.Embedding, rows: Tensor) -> None:
        whole = table.weight.detach()
        slots = torch.full((len(whole),), -1, device=whole.device)
        slots[rows] = torch.arange(len(rows), device=whole.device)
        padding = -1 if table.padding_idx is None else int(slots[table.padding_idx])
        super().__init__(0, table.embedding_dim)
        self.weight = nn.Parameter(whole[rows])
        self.num_embeddings, self.padding_idx = len(rows), None if padding < 0 else padding
        # Not buffers: they never change, so no checkpoint or other process needs them.
        self.whole, self.slots = whole, slots

    def forward(self, input: Tensor) -> Tensor:
        slots = self.slots[input]
        if self.training:
            return super().forward(slots)
        return torch.where(slots[..., None] >= 0, self.weight[slots], self.whole[input])


@contextmanager
def only_reachable_rows(model: Any, sequences: Sequence[Encoded]) -> Iterator[None]:
    """Inside, the model has the small table; after, the whole one with the rows it learnt."""
    table = model.get_input_embeddings()
    rows = torch.from_numpy(np.unique(np.concatenate([item.ids for item in sequences])))
    small = ReachableRows(table, rows.to(table.weight.device))
    model.set_input_embeddings(small)
    try:
        yield
    finally:
        with torch.no_grad():
            table.weight[rows] = small.weight
        model.set_input_embeddings(table)
