"""This module runs a network over many sequences in batches, without gradients."""

from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.devices import autocast, in_bf16, shared_map
from tmcli.engine.sequences import batches_by_length
from tmcli.progress import track

S = TypeVar("S", bound=Sized)

_INFERENCE_TOKENS = {"cpu": 2048}
_ACCELERATOR_INFERENCE_TOKENS = 32768


def infer(
    model: Any, sequences: Sequence[S], run: Callable[[list[S]], Sequence[Tensor]], title: str
) -> Iterator[tuple[int, np.ndarray]]:
    """Run batched inference, and yield each sequence's index with its output.

    `run` takes a batch and returns one tensor for each of its sequences. The longest sequences come
    first, because batches of similar length are fastest. `title` labels the progress bar.
    """
    model.eval()
    budget = _INFERENCE_TOKENS.get(model.device.type, _ACCELERATOR_INFERENCE_TOKENS)
    uses_bf16 = in_bf16(model)
    batches = batches_by_length(sequences, budget)

    def run_batch(indices: list[int]) -> list[np.ndarray]:
        with torch.inference_mode(), autocast(model.device, uses_bf16):
            return [part.float().cpu().numpy() for part in run([sequences[i] for i in indices])]

    total_tokens = sum(map(len, sequences))
    tokens_done = 0
    with track(title, "--train-size, --eval-size or a smaller --model") as update:
        for indices, outputs in zip(batches, shared_map(run_batch, batches), strict=True):
            yield from zip(indices, outputs, strict=True)
            tokens_done += sum(len(sequences[index]) for index in indices)
            update(tokens_done / total_tokens, "")
