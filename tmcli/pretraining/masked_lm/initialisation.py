"""A new BERT, and a start for it that saves the first minutes of training.

From random weights, a small BERT long predicts only word frequencies: it must find out what words
mean and which are neighbours before either pays. Both can be written into the weights at once.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import BertConfig, BertForPreTraining

from tmcli.pretraining.masked_lm.passages import Passages

PRESETS = {"tiny": (2, 128), "mini": (4, 256), "small": (4, 512), "base": (12, 768)}
"""Layers and width, as Turc et al. (2019) name them."""

_HEAD_SIZE = 64
_WINDOW, _CONTEXTS, _SAMPLE_PASSAGES, _AT_ONCE = 10, 4096, 50_000, 2000
_WORD_STD, _POSITION_STD = 0.06, 0.1
_QUERY_KEY, _VALUE_OUTPUT, _TRANSFORM = 0.5, 0.5, 0.3


def new_bert(preset: str, tokenizer: Any, max_length: int) -> Any:
    layers, width = PRESETS[preset]
    config = BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=width // _HEAD_SIZE,
        intermediate_size=4 * width,
        max_position_embeddings=max_length,
        pad_token_id=tokenizer.pad_token_id,
    )
    return BertForPreTraining(config)


@torch.no_grad()
def start_from_corpus(model: Any, passages: Passages) -> None:
    """Word vectors and frequencies from the corpus; attention that favours like and near words."""
    width, embeddings = model.config.hidden_size, model.bert.embeddings
    counts, together = _count(passages, model.config.vocab_size)
    model.cls.predictions.bias.copy_(torch.from_numpy(np.log((counts + 1) / (counts + 1).sum())))

    # The last quarter of the width, where word vectors say least, carries the position.
    waves = width // 4
    words = _word_vectors(together, width)
    words[:, -waves:] *= 0.25
    embeddings.word_embeddings.weight.mul_(0.25).add_(words)
    positions = embeddings.position_embeddings.weight.mul_(0.25)
    angles = torch.arange(len(positions))[:, None] * torch.from_numpy(
        np.geomspace(1.6, 0.03, waves // 2)
    )
    positions[:, -waves:] += _POSITION_STD * torch.cat([angles.sin(), angles.cos()], dim=1)

    # With equal query and key matrices, a position attends to those that resemble it, and with
    # the output undoing the value matrix, it copies from them (Trockman and Kolter, 2023).
    strength = (2 / model.config.num_hidden_layers) ** 0.5
    for layer in model.bert.encoder.layer:
        compare, carry = (torch.nn.init.orthogonal_(torch.empty(width, width)) for _ in range(2))
        # The last layer keeps its even attention, so that `[CLS]` begins as the text's mean.
        if layer is not model.bert.encoder.layer[-1]:
            layer.attention.self.query.weight += _QUERY_KEY * compare
            layer.attention.self.key.weight += _QUERY_KEY * compare
        layer.attention.self.value.weight += _VALUE_OUTPUT * carry
        layer.attention.output.dense.weight += _VALUE_OUTPUT * strength * carry.T
    model.cls.predictions.transform.dense.weight += _TRANSFORM * torch.eye(width)


def _count(passages: Passages, pieces: int) -> tuple[np.ndarray, Tensor]:
    """Each piece's count, and (pieces, commonest pieces) counts within a window."""
    sample = np.unique(np.linspace(0, len(passages) - 1, _SAMPLE_PASSAGES).astype(int))
    blocks = np.array_split(sample, -(-len(sample) // _AT_ONCE))
    counts = np.zeros(pieces, dtype=np.int64)
    for block in blocks:
        counts += np.bincount(
            np.concatenate([p.ids for p in passages.take(block)]), minlength=pieces
        )
    contexts = min(_CONTEXTS, pieces)
    # The rarer pieces share one further column, which is dropped.
    column = np.argsort(np.argsort(-counts, kind="stable")).clip(max=contexts)
    together = np.zeros(pieces * (contexts + 1), dtype=np.float32)
    for block in blocks:
        rows = [passage.ids for passage in passages.take(block)]
        ids = np.concatenate(rows)
        owner = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        for gap in range(1, _WINDOW + 1):
            same = owner[gap:] == owner[:-gap]
            left, right = ids[:-gap][same], ids[gap:][same]
            for word, context in ((left, right), (right, left)):
                np.add.at(together, word * (contexts + 1) + column[context], np.float32(1))
    return counts, torch.from_numpy(together).view(pieces, -1)[:, :contexts]


def _word_vectors(together: Tensor, width: int) -> Tensor:
    """The SVD of positive pointwise mutual information, which skip-gram approximates."""
    context = together.sum(dim=0).clamp(min=1) ** 0.75
    information = together.div_(together.sum(dim=1, keepdim=True).clamp(min=1))
    information = information.div_(context / context.sum()).clamp_(min=1).log_()
    basis, _, _ = torch.svd_lowrank(information, q=min(width + 32, *information.shape), niter=3)
    basis = basis[:, :width] - basis[:, :width].mean(dim=0)
    return torch.nn.functional.pad(basis * (_WORD_STD / basis.std()), (0, width - basis.shape[1]))
