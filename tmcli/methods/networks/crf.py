"""This module computes the CRF loss, for batches without padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tmcli.engine.devices import to_device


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
