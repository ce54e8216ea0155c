"""This module holds convolution and local max pooling, for batches without padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tmcli.engine.devices import to_device

_POOL_SIZE = 3


class Convolution(nn.Module):
    """A `Convolution` applies 1D filters of several kernel sizes (`spans`) to a batch of texts.

    Each filter's window is centred on its position, and is zero-padded at the edges of the text.
    """

    def __init__(self, inputs: int, filters: int, spans: Sequence[int]) -> None:
        super().__init__()
        self.spans = spans
        self.width = filters * len(spans)
        self.filters = nn.ModuleList(nn.Linear(span * inputs, filters) for span in spans)

    def forward(self, rows: Tensor, sizes: Sequence[int]) -> Tensor:
        """Apply the filters to each text, and return a tensor of shape (positions, filters).

        `rows` has an input vector for each position of the concatenated texts, whose lengths are
        `sizes`.
        """
        ends = np.cumsum(sizes)
        starts = ends - sizes
        text_of_row = np.arange(len(sizes)).repeat(sizes)
        # The offsets go 0, 1, -1, 2, -2, so that each window is a prefix of the widest one.
        offsets = np.array([(n + 1) // 2 if n % 2 else -(n // 2) for n in range(max(self.spans))])
        positions = np.arange(len(rows))[:, None] + offsets
        is_inside = (positions >= starts[text_of_row, None]) & (positions < ends[text_of_row, None])
        sources = to_device(np.where(is_inside, positions, len(rows)).ravel(), rows.device)
        padded = nn.functional.pad(rows, (0, 0, 0, 1))
        windows = padded.index_select(0, sources).view(len(rows), -1)
        return torch.cat([layer(windows[:, : layer.in_features]) for layer in self.filters], dim=1)


def strided_max_pool(rows: Tensor, sizes: Sequence[int], stride: int) -> tuple[Tensor, list[int]]:
    """Take the maximum over windows of 3 positions, `stride` apart, within each text.

    Return the pooled rows and each text's new length. A text's last window may be shorter.
    """
    lengths = np.array(sizes)
    ends = lengths.cumsum()
    starts = ends - lengths
    counts = (lengths + stride - 1) // stride
    text_of_window = np.arange(len(sizes)).repeat(counts)
    index_in_text = np.arange(counts.sum()) - (counts.cumsum() - counts)[text_of_window]
    window_starts = starts[text_of_window] + stride * index_in_text
    positions = window_starts[:, None] + np.arange(_POOL_SIZE)
    # A window that runs past its text repeats the last position, which changes no maximum.
    sources = np.minimum(positions, ends[text_of_window, None] - 1)
    windows = rows.index_select(0, to_device(sources.ravel(), rows.device))
    return windows.view(len(sources), _POOL_SIZE, -1).max(dim=1).values, counts.tolist()


def k_max_pool(rows: Tensor, sizes: Sequence[int], k: int) -> Tensor:
    """Return each filter's `k` highest values in each text, in the shape (texts, k * filters).

    The values go from the highest down. They must not be negative, since zeros fill a short text.
    """
    padded = pad_sequence(list(rows.split(list(sizes))), batch_first=True)
    padded = nn.functional.pad(padded, (0, 0, 0, max(0, k - padded.shape[1])))
    return padded.topk(k, dim=1).values.flatten(1)
