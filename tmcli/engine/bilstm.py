"""A bidirectional LSTM over sequences that lie end to end."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.devices import to_device
from tmcli.engine.sequences import batches_by_length

_GROUP_ROWS = {"cpu": 512}
_ACCELERATOR_GROUP_ROWS = 32768


class BiLstm(nn.Module):
    """Each direction reads its own padded copy, with the padding last.

    That is exact, and on a CPU it takes a fused kernel that packed sequences do not.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(inputs, hidden) for _ in range(2))

    def forward(self, rows: Tensor, sizes: Sequence[int]) -> Tensor:
        """From (sum(sizes), inputs) to (sum(sizes), 2 * hidden)."""
        lengths = np.array([size for size in sizes if size])
        starts = np.cumsum(lengths) - lengths
        budget = _GROUP_ROWS.get(rows.device.type, _ACCELERATOR_GROUP_ROWS)
        groups = batches_by_length([*map(range, lengths)], budget)
        sides = []
        for lstm, firsts, way in ((self.ahead, starts, 1), (self.back, starts + lengths - 1, -1)):
            states, places, done = [], np.empty(len(rows), np.int64), 0
            for group in groups:
                steps = np.arange(lengths[group].max())[:, None]
                present = steps < lengths[group]
                sources = (firsts[group] + way * steps) * present
                states.append(lstm(rows[to_device(sources, rows.device)])[0].flatten(0, 1))
                places[sources[present]] = done + np.flatnonzero(present)
                done += present.size
            sides.append(torch.cat(states).index_select(0, to_device(places, rows.device)))
        return torch.cat(sides, dim=1)
