"""This module holds a convolution layer and the CRF loss, both for batches without padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tmcli.engine.devices import to_device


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


def crf_loss(logits: Tensor, transitions: Tensor, tags: Tensor, sizes: Sequence[int]) -> Tensor:
    """Return a CRF's negative log-likelihood of the gold `tags`, summed over the sentences.

    The sentences are concatenated, and `sizes` gives their lengths. `logits` is a tensor of shape
    (words, labels), and `tags` holds a label index for each word. `transitions[i, j]` is the score
    of tag j following tag i.
    """
    lengths = to_device(np.array(sizes), logits.device)
    is_first = torch.zeros_like(tags, dtype=torch.bool)
    is_first[lengths.cumsum(0) - lengths] = True
    gold_transitions = transitions[tags.roll(1), tags] * ~is_first
    gold_score = logits.gather(1, tags[:, None]).sum() + gold_transitions.sum()
    first, *others = pad_sequence(list(logits.float().split(list(sizes)))).unbind()
    alphas = [first]
    for emissions in others:
        alphas.append((alphas[-1][:, :, None] + transitions).logsumexp(dim=1) + emissions)
    final_alphas = torch.stack(alphas)[lengths - 1, torch.arange(len(sizes), device=logits.device)]
    return final_alphas.logsumexp(dim=1).sum() - gold_score
