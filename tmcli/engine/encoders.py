"""Choose the path for a model, and run it over many sequences without gradients."""

from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.devices import autocast, shared_map
from tmcli.engine.fast.families import family_of
from tmcli.engine.fast.packed import PackedEncoder
from tmcli.engine.padded import PaddedEncoder
from tmcli.engine.sequences import batches_by_length
from tmcli.progress import track

Encoder = PackedEncoder | PaddedEncoder
S = TypeVar("S", bound=Sized)

_INFERENCE_TOKENS = {"cpu": 2048}
_ACCELERATOR_INFERENCE_TOKENS = 32768
# An estimate: a layer keeps about 20 floats of its width per token for the backward pass.
_BYTES_PER_WIDTH = 80
_HOST_ACTIVATION_BYTES = 2 * 2**30


def encoder_for(model: Any, tokenizer: Any) -> Encoder:
    family = family_of(model.config)
    return PackedEncoder(model, family) if family else PaddedEncoder(model, tokenizer)


def tokens_per_pass(model: Any) -> int:
    """How many tokens one training pass may hold: 2 GB of activations, or a third of a GPU."""
    budget = _HOST_ACTIVATION_BYTES
    if model.device.type == "cuda":
        budget = torch.cuda.get_device_properties(model.device).total_memory // 3
    config = model.config
    return budget // (config.num_hidden_layers * config.hidden_size * _BYTES_PER_WIDTH)


def infer(
    model: Any, sequences: Sequence[S], run: Callable[[list[S]], Sequence[Tensor]], title: str
) -> Iterator[tuple[int, np.ndarray]]:
    """Each sequence's index and what `run` gives for it, in the order that is fastest."""
    model.eval()
    budget = _INFERENCE_TOKENS.get(model.device.type, _ACCELERATOR_INFERENCE_TOKENS)
    batches = batches_by_length(sequences, budget)

    def run_batch(indices: list[int]) -> list[np.ndarray]:
        with torch.inference_mode(), autocast(model.device):
            return [part.float().cpu().numpy() for part in run([sequences[i] for i in indices])]

    total, done = sum(map(len, sequences)), 0
    with track(title, "--train-size, --eval-size or a smaller --model") as update:
        for indices, outputs in zip(batches, shared_map(run_batch, batches), strict=True):
            yield from zip(indices, outputs, strict=True)
            done += sum(len(sequences[index]) for index in indices)
            update(done / total, "")
