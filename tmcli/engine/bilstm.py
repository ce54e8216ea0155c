"""This module holds a bidirectional LSTM that reads a batch of concatenated sequences."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.devices import to_device
from tmcli.engine.sequences import batches_by_length

_GROUP_ROWS = {"cpu": 512}
_ACCELERATOR_GROUP_ROWS = 32768


class BiLstm(nn.Module):
    """A `BiLstm` is a one-layer bidirectional LSTM over concatenated sequences.

    Each direction reads its own copy of the batch with the padding last, so padding never affects
    the output. Unlike torch's `PackedSequence`, this allows the fast fused LSTM kernel on a CPU.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        # These attributes' names are keys in stored weights.
        self.ahead = nn.LSTM(inputs, hidden)
        self.back = nn.LSTM(inputs, hidden)

    def forward(self, rows: Tensor, sizes: Sequence[int]) -> Tensor:
        """Return the LSTM's output for each token of several concatenated sequences.

        `sizes` holds the sequences' lengths. `rows` is a tensor of shape (tokens, input size), and
        the result has shape (tokens, 2 * hidden size).
        """
        lengths = np.array([size for size in sizes if size])
        starts = np.cumsum(lengths) - lengths
        budget = _GROUP_ROWS.get(rows.device.type, _ACCELERATOR_GROUP_ROWS)
        groups = batches_by_length([range(length) for length in lengths], budget)
        outputs = []
        directions = ((self.ahead, starts, 1), (self.back, starts + lengths - 1, -1))
        for lstm, first_rows, stride in directions:
            states = []
            # This holds the index of each input row's state among the padded states.
            state_indices = np.empty(len(rows), np.int64)
            offset = 0
            for group in groups:
                steps = np.arange(lengths[group].max())[:, None]
                is_token = steps < lengths[group]
                sources = np.where(is_token, first_rows[group] + stride * steps, 0)
                states.append(lstm(rows[to_device(sources, rows.device)])[0].flatten(0, 1))
                state_indices[sources[is_token]] = offset + np.flatnonzero(is_token)
                offset += is_token.size
            outputs.append(torch.cat(states).index_select(0, to_device(state_indices, rows.device)))
        return torch.cat(outputs, dim=1)
