"""Choose the path for a model."""

from typing import Any

import torch

from tmcli.engine.fast.families import family_of
from tmcli.engine.fast.packed import PackedEncoder
from tmcli.engine.hf.padded import PaddedEncoder
from tmcli.engine.hf.seq2seq import Seq2SeqRunner

Runner = PackedEncoder | PaddedEncoder

# An estimate: a layer keeps about 20 floats of its width per token for the backward pass.
_BYTES_PER_WIDTH, _BYTES_PER_LOGIT = 80, 12
_HOST_ACTIVATION_BYTES = 2 * 2**30


def runner_for(model: Any, tokenizer: Any) -> Runner:
    if model.config.is_encoder_decoder:
        return Seq2SeqRunner(model, tokenizer)
    family = family_of(model.config)
    return PackedEncoder(model, family) if family else PaddedEncoder(model, tokenizer)


def tokens_per_pass(model: Any) -> int:
    """How many tokens one training pass may hold: 2 GB of activations, or a third of a GPU."""
    budget = _HOST_ACTIVATION_BYTES
    if model.device.type == "cuda":
        budget = torch.cuda.get_device_properties(model.device).total_memory // 3
    config = model.config
    # A model that joins two others keeps its sizes in their configurations.
    sizes = getattr(config, "decoder", config)
    each = sizes.num_hidden_layers * sizes.hidden_size * _BYTES_PER_WIDTH
    return budget // (each + config.is_encoder_decoder * sizes.vocab_size * _BYTES_PER_LOGIT)
