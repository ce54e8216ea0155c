"""Layers over rows that lie end to end: convolutions, and a CRF's loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tmcli.engine.devices import to_device


class Convolution(nn.Module):
    """Filters of several spans. A window is centred on its row, with zeros outside its text."""

    def __init__(self, inputs: int, filters: int, spans: Sequence[int]) -> None:
        super().__init__()
        self.spans, self.width = spans, filters * len(spans)
        self.filters = nn.ModuleList(nn.Linear(span * inputs, filters) for span in spans)

    def forward(self, rows: Tensor, sizes: Sequence[int]) -> Tensor:
        """From (sum(sizes), inputs) to (sum(sizes), width)."""
        ends, owners = np.cumsum(sizes), np.arange(len(sizes)).repeat(sizes)
        # 0, 1, -1, 2, -2, so that each window is the start of the widest.
        offsets = np.array([(n + 1) // 2 * (1 if n % 2 else -1) for n in range(max(self.spans))])
        places = np.arange(len(rows))[:, None] + offsets
        is_inside = (places >= (ends - sizes)[owners, None]) & (places < ends[owners, None])
        sources = to_device(np.where(is_inside, places, len(rows)).ravel(), rows.device)
        padded = nn.functional.pad(rows, (0, 0, 0, 1))
        windows = padded.index_select(0, sources).view(len(rows), -1)
        return torch.cat([one(windows[:, : one.in_features]) for one in self.filters], dim=1)


def crf_loss(logits: Tensor, transitions: Tensor, tags: Tensor, sizes: Sequence[int]) -> Tensor:
    """The summed negative log-likelihood of the sentences' tags, by the forward algorithm."""
    lengths = to_device(np.array(sizes), logits.device)
    is_first = torch.zeros_like(tags, dtype=torch.bool)
    is_first[lengths.cumsum(0) - lengths] = True
    moves = transitions[tags.roll(1), tags] * ~is_first
    right = logits.gather(1, tags[:, None]).sum() + moves.sum()
    first, *others = pad_sequence([*logits.float().split([*sizes])]).unbind()
    totals = [first]
    for scores in others:
        totals.append((totals[-1][:, :, None] + transitions).logsumexp(dim=1) + scores)
    ends = torch.stack(totals)[lengths - 1, torch.arange(len(sizes), device=logits.device)]
    return ends.logsumexp(dim=1).sum() - right
