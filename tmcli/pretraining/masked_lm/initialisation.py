"""This module builds a new BERT, and initialises it from corpus statistics to train faster.

From random weights, a small BERT predicts only word frequencies for its first minutes. Its loss
falls further only once it has learnt both word meanings and to attend to nearby tokens. So the
initial weights provide both.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import BertConfig, BertForPreTraining

from tmcli.pretraining.masked_lm.passages import Passages

PRESETS = {"tiny": (2, 128), "mini": (4, 256), "small": (4, 512), "base": (12, 768)}
"""Each preset gives the number of layers and the hidden size, as in Turc et al. (2019)."""

_HEAD_SIZE = 64
# Co-occurrences are counted up to this distance, with only the most frequent tokens as contexts.
_WINDOW = 10
_CONTEXTS = 4096
_SAMPLE_PASSAGES = 50_000
_PASSAGES_AT_ONCE = 2000
# These scale what is added to the random initial weights of each kind.
_WORD_STD = 0.06
_POSITION_STD = 0.1
_QUERY_KEY_SCALE = 0.5
_VALUE_OUTPUT_SCALE = 0.5
_MLM_TRANSFORM_SCALE = 0.3


def new_bert(preset: str, tokenizer: Any, max_length: int) -> Any:
    """Build a `BertForPreTraining` of the preset's size, with random weights."""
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
    """Initialise a new BERT's weights in place from the statistics of the passages.

    The embeddings get count-based word vectors, and the output bias gets the token frequencies.
    Attention starts by favouring similar and nearby tokens.
    """
    width = model.config.hidden_size
    embeddings = model.bert.embeddings
    counts, cooccurrences = _count_cooccurrences(passages, model.config.vocab_size)
    model.cls.predictions.bias.copy_(torch.from_numpy(np.log((counts + 1) / (counts + 1).sum())))

    # The last quarter of the width, where word vectors say least, carries the position.
    position_width = width // 4
    words = _word_vectors(cooccurrences, width)
    words[:, -position_width:] *= 0.25
    embeddings.word_embeddings.weight.mul_(0.25).add_(words)
    positions = embeddings.position_embeddings.weight.mul_(0.25)
    angles = torch.arange(len(positions))[:, None] * torch.from_numpy(
        np.geomspace(1.6, 0.03, position_width // 2)
    )
    positions[:, -position_width:] += _POSITION_STD * torch.cat([angles.sin(), angles.cos()], dim=1)

    # With equal query and key matrices, a position attends to those that resemble it, and with
    # the output undoing the value matrix, it copies from them (Trockman and Kolter, 2023).
    strength = (2 / model.config.num_hidden_layers) ** 0.5
    for layer in model.bert.encoder.layer:
        query_key, value_output = (
            torch.nn.init.orthogonal_(torch.empty(width, width)) for _ in range(2)
        )
        # The last layer keeps its uniform attention, so that `[CLS]` begins as the text's mean.
        if layer is not model.bert.encoder.layer[-1]:
            layer.attention.self.query.weight += _QUERY_KEY_SCALE * query_key
            layer.attention.self.key.weight += _QUERY_KEY_SCALE * query_key
        layer.attention.self.value.weight += _VALUE_OUTPUT_SCALE * value_output
        layer.attention.output.dense.weight += _VALUE_OUTPUT_SCALE * strength * value_output.T
    model.cls.predictions.transform.dense.weight += _MLM_TRANSFORM_SCALE * torch.eye(width)


def _count_cooccurrences(passages: Passages, vocabulary_size: int) -> tuple[np.ndarray, Tensor]:
    """Return each token's count and the co-occurrence counts, from a sample of the passages.

    The co-occurrence matrix has a row for each token in the vocabulary, and a column for each of
    the most frequent tokens. An entry counts how often the two tokens occur near each other.
    """
    sample = np.unique(np.linspace(0, len(passages) - 1, _SAMPLE_PASSAGES).astype(int))
    blocks = np.array_split(sample, math.ceil(len(sample) / _PASSAGES_AT_ONCE))
    counts = np.zeros(vocabulary_size, dtype=np.int64)
    for block in blocks:
        counts += np.bincount(
            np.concatenate([passage.ids for passage in passages.take(block)]),
            minlength=vocabulary_size,
        )
    contexts = min(_CONTEXTS, vocabulary_size)
    # The rarer tokens share one extra column, which is dropped at the end.
    column = np.argsort(np.argsort(-counts, kind="stable")).clip(max=contexts)
    cooccurrences = np.zeros(vocabulary_size * (contexts + 1), dtype=np.float32)
    for block in blocks:
        rows = [passage.ids for passage in passages.take(block)]
        ids = np.concatenate(rows)
        passage_indices = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        for gap in range(1, _WINDOW + 1):
            same_passage = passage_indices[gap:] == passage_indices[:-gap]
            left = ids[:-gap][same_passage]
            right = ids[gap:][same_passage]
            for word, context in ((left, right), (right, left)):
                np.add.at(cooccurrences, word * (contexts + 1) + column[context], np.float32(1))
    return counts, torch.from_numpy(cooccurrences).view(vocabulary_size, -1)[:, :contexts]


def _word_vectors(cooccurrences: Tensor, width: int) -> Tensor:
    """Compute word vectors from co-occurrence counts, overwriting the counts to save memory.

    The result is a tensor of shape (vocabulary size, width). It comes from the SVD of the positive
    pointwise mutual information (PPMI) matrix, a factorisation that skip-gram approximates.
    """
    context = cooccurrences.sum(dim=0).clamp(min=1) ** 0.75
    ppmi = cooccurrences.div_(cooccurrences.sum(dim=1, keepdim=True).clamp(min=1))
    ppmi = ppmi.div_(context / context.sum()).clamp_(min=1).log_()
    basis, _, _ = torch.svd_lowrank(ppmi, q=min(width + 32, *ppmi.shape), niter=3)
    basis = basis[:, :width] - basis[:, :width].mean(dim=0)
    return torch.nn.functional.pad(basis * (_WORD_STD / basis.std()), (0, width - basis.shape[1]))
