"""This module chooses how to run a `transformers` model, and how many tokens fit in one pass."""

from typing import Any

import torch

from tmcli.engine.fast.architectures import family_of
from tmcli.engine.fast.packed import PackedEncoder
from tmcli.engine.hf.padded import PaddedEncoder
from tmcli.engine.hf.seq2seq import Seq2SeqRunner

Runner = PackedEncoder | PaddedEncoder

# For the backward pass, a layer keeps about 20 floats for each token and hidden unit.
_BYTES_PER_HIDDEN_UNIT = 80
_BYTES_PER_LOGIT = 12
_HOST_ACTIVATION_BYTES = 2 * 2**30


def runner_for(model: Any, tokenizer: Any) -> Runner:
    """Return the object that runs a `transformers` model on batches of token ids.

    That is a `Seq2SeqRunner` for an encoder-decoder, the faster `PackedEncoder` for a supported
    BERT-like architecture, and a `PaddedEncoder` for any other model.
    """
    if model.config.is_encoder_decoder:
        return Seq2SeqRunner(model, tokenizer)
    family = family_of(model.config)
    return PackedEncoder(model, family) if family else PaddedEncoder(model, tokenizer)


def tokens_per_pass(model: Any) -> int:
    """Estimate how many tokens fit in one forward and backward pass of the model.

    The activations may take a third of a CUDA device's memory, or 2 GB on any other device.
    """
    budget = _HOST_ACTIVATION_BYTES
    if model.device.type == "cuda":
        budget = torch.cuda.get_device_properties(model.device).total_memory // 3
    config = model.config
    # An `EncoderDecoderModel` keeps its sizes in the configurations of its two parts.
    sizes = getattr(config, "decoder", config)
    bytes_per_token = sizes.num_hidden_layers * sizes.hidden_size * _BYTES_PER_HIDDEN_UNIT
    if config.is_encoder_decoder:
        bytes_per_token += sizes.vocab_size * _BYTES_PER_LOGIT
    return budget // bytes_per_token
