"""This module cuts pairs of crops from passages, and computes their contrastive loss (InfoNCE).

A crop is a short span of a passage's tokens. Two adjacent crops are a positive pair, and the crops
of the other documents in the batch are their negatives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import to_device
from tmcli.engine.hf.encoders import Runner
from tmcli.engine.precision import autocast, bf16_scope
from tmcli.engine.sequences import Encoded
from tmcli.pretraining.masked_lm.passages import INSIDE_WORD, Passage, Passages
from tmcli.pretraining.transformer_embeddings import mean_embeddings

# A crop has at most this many tokens, besides the special ones.
_CROP_TOKENS = 24
# Crop accuracy depends on the number of negatives, so scoring ignores --batch-size.
_SCORED_PAIRS = 64


@dataclass(frozen=True)
class CropPairs:
    """`CropPairs` holds two adjacent crops of each of some passages.

    The pairs are each other's negatives. They form a single item of a batch, so that they are never
    split across micro-batches or processes.
    """

    first: list[Encoded]
    second: list[Encoded]
    documents: np.ndarray
    """This holds the number of the document that each pair comes from."""

    def __len__(self) -> int:
        return sum(map(len, self.first + self.second))


class Cropper:
    """A `Cropper` cuts crops for one tokenizer, and puts the special tokens around them.

    With `overlap_short`, the two crops of a passage that is no longer than one crop overlap.
    """

    def __init__(
        self, tokenizer: Any, prefix: str | None = None, overlap_short: bool = False
    ) -> None:
        self._overlap_short = overlap_short
        prefix_ids = tokenizer(prefix or "", add_special_tokens=False)["input_ids"]
        self._before = [tokenizer.cls_token_id, *prefix_ids]
        self._after = [tokenizer.sep_token_id]

    def pairs(self, passages: Sequence[Passage], random: np.random.Generator) -> CropPairs:
        """Return two crops of each passage, which meet at a random start of a word."""
        first, second = [], []
        for passage in passages:
            size = len(passage.ids)
            # The cut stays this far from both ends, so that neither crop is very short.
            margin = max(1, min(_CROP_TOKENS // 2, size // 3))
            starts_word = passage.starts[margin : size - margin + 1] != INSIDE_WORD
            cuts = margin + np.flatnonzero(starts_word)
            cut = int(random.choice(cuts)) if len(cuts) else size // 2
            overlap = margin if self._overlap_short and size <= _CROP_TOKENS else 0
            # A passage of one token gives that token to both crops.
            end = max(1, cut + overlap)
            start = max(0, cut - overlap)
            first.append(self._encoded(passage.ids[max(0, cut - _CROP_TOKENS) : end]))
            second.append(self._encoded(passage.ids[start : cut + _CROP_TOKENS]))
        return CropPairs(first, second, np.array([passage.document for passage in passages]))

    def _encoded(self, ids: np.ndarray) -> Encoded:
        whole = np.concatenate([self._before, ids, self._after])
        return Encoded(whole, np.arange(len(whole)))


class CropBatches:
    """`CropBatches` gives one `CropPairs` for each training step, cropped anew in each epoch."""

    def __init__(self, passages: Passages, cropper: Cropper, size: int, seed: int) -> None:
        self._passages = passages
        self._cropper = cropper
        self._seed = seed
        self._indices = Shuffled(range(len(passages)), size, seed + 1)
        self.per_epoch = self._indices.per_epoch

    def at(self, step: int) -> list[CropPairs]:
        random = np.random.default_rng([self._seed, step, 3])
        return [self._cropper.pairs(self._passages.take(self._indices.at(step)), random)]


def _similarities(runner: Runner, pairs: CropPairs) -> Tensor:
    """Return the cosine of each first crop with each second one, in the shape (pairs, pairs)."""
    first, second = mean_embeddings(runner, pairs.first + pairs.second).chunk(2)
    # Another passage of the same document has the same topic, and would be a false negative.
    is_related = (pairs.documents[:, None] == pairs.documents) & ~np.eye(len(first), dtype=bool)
    return (first @ second.T).float().masked_fill(to_device(is_related, first.device), -torch.inf)


def contrastive_loss(runner: Runner, pairs: CropPairs, temperature: float) -> Tensor:
    """Return the mean cross-entropy of matching each crop to its partner, in both directions."""
    logits = _similarities(runner, pairs) / temperature
    partners = torch.arange(len(logits), device=logits.device)
    return (cross_entropy(logits, partners) + cross_entropy(logits.T, partners)) / 2


@torch.inference_mode()
def crop_accuracy(runner: Runner, cropper: Cropper, passages: Passages) -> float:
    """Return the share of the passages whose first crop is nearest to their own second crop.

    Each first crop is compared with the second crops of at most 64 passages.
    """
    model = runner.model.eval()
    batches = CropBatches(passages, cropper, _SCORED_PAIRS, seed=0)
    correct = 0
    with autocast(model.device, bf16_scope(model)):
        for step in range(batches.per_epoch):
            (pairs,) = batches.at(step)
            nearest = _similarities(runner, pairs).argmax(dim=1).cpu()
            correct += int((nearest == torch.arange(len(nearest))).sum())
    return correct / len(passages)
