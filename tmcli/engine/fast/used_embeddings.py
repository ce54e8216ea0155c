"""This module speeds up fine-tuning by optimising only the embeddings of tokens in the data.

The result is exact if the embedding table has no weight decay and no output layer is tied to it.
AdamW then leaves a row that never has a gradient unchanged.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.sequences import Encoded


class ReachableRows(nn.Embedding):
    """This embedding layer trains only the embeddings of the token ids in `rows`.

    In evaluation mode, any other token is looked up in the model's original embedding table.
    """

    full_table: Tensor
    slots: Tensor
    """This maps each token id to its row in the trained table, or to -1 if it has none."""

    def __init__(self, table: nn.Embedding, rows: Tensor) -> None:
        full_table = table.weight.detach()
        slots = torch.full((len(full_table),), -1, device=full_table.device)
        slots[rows] = torch.arange(len(rows), device=full_table.device)
        padding = -1 if table.padding_idx is None else int(slots[table.padding_idx])
        super().__init__(0, table.embedding_dim)
        self.weight = nn.Parameter(full_table[rows])
        self.num_embeddings = len(rows)
        self.padding_idx = None if padding < 0 else padding
        # These never change, so they are not buffers: no checkpoint or other process needs them.
        self.full_table = full_table
        self.slots = slots

    def forward(self, input: Tensor) -> Tensor:
        slots = self.slots[input]
        if self.training:
            return super().forward(slots)
        return torch.where(slots[..., None] >= 0, self.weight[slots], self.full_table[input])


@contextmanager
def only_reachable_rows(model: Any, sequences: Sequence[Encoded]) -> Iterator[None]:
    """Within the block, train only the embeddings of the tokens that occur in `sequences`.

    Afterwards the model has its full embedding table back, with the trained rows copied in.
    """
    table = model.get_input_embeddings()
    rows = torch.from_numpy(np.unique(np.concatenate([item.ids for item in sequences])))
    reachable = ReachableRows(table, rows.to(table.weight.device))
    model.set_input_embeddings(reachable)
    try:
        yield
    finally:
        with torch.no_grad():
            table.weight[rows] = reachable.weight
        model.set_input_embeddings(table)
