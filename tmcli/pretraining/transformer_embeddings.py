"""This module embeds texts with a transformer that is being pretrained."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from tmcli.engine.batch_inference import infer
from tmcli.engine.hf.encoders import Runner
from tmcli.engine.pooling import pooled
from tmcli.engine.sequences import Encoded


def mean_embeddings(runner: Runner, sequences: Sequence[Encoded]) -> Tensor:
    """Return each sequence's mean hidden state at unit length, in the shape (sequences, width)."""
    states = runner.states(sequences).float()
    return normalize(pooled(states, [len(item.positions) for item in sequences], "mean"))


def text_embeddings(
    runner: Runner, tokenizer: Any, texts: Sequence[str], max_length: int
) -> np.ndarray:
    """Return the mean-pooled embedding of the first `max_length` tokens of each text."""
    encoded = [np.array(ids) for ids in tokenizer(list(texts), verbose=False)["input_ids"]]
    # The ids are cut here, keeping the closing special token. If the tokenizer were asked to
    # truncate, that setting would be saved with it.
    cut = [np.append(ids[:-1][: max_length - 1], ids[-1]) for ids in encoded]
    sequences = [Encoded(ids, np.arange(len(ids))) for ids in cut]
    rows = dict(
        infer(
            runner.model,
            sequences,
            lambda batch: mean_embeddings(runner, batch).unbind(),
            "Probing",
        )
    )
    return np.stack([rows[index] for index in range(len(texts))])
