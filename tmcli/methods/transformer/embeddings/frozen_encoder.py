"""This module loads the encoder of a method that does not train it."""

from dataclasses import replace
from typing import Any

from transformers import AutoModel

from tmcli.engine.precision import precision_of
from tmcli.methods.base import Job
from tmcli.methods.transformer.embeddings.features import EncoderFeatures, open_embedder
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.setup import (
    open_for_training,
    open_pretrained,
)
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.model_options import PairEncoding


def open_frozen(job: Job[FinetuneSettings]) -> tuple[TextEncoder, EncoderFeatures, dict[str, Any]]:
    """Load the job's encoder, and return it with its features and the settings now in effect."""
    settings = job.settings
    pretrained, resolved = open_pretrained(job)
    if settings.keep_layers:
        pretrained.keep_layers(settings.keep_layers)
    encoder, _ = open_for_training(pretrained, AutoModel, job)
    if job.task.input_shape == "pair":
        default: PairEncoding = "joint" if settings.head == "bilstm" else "separate"
        options = replace(encoder.options, pair_encoding=settings.pair_encoding or default)
        encoder = replace(encoder, options=options)
        resolved["pair_encoding"] = options.pair_encoding
    adapter = LOGIT_ADAPTERS[job.task.input_shape]
    if adapter.pools and encoder.options.pair_encoding != "joint":
        encoder, features = open_embedder(encoder, pretrained, adapter, settings)
    else:
        features = EncoderFeatures.chosen(encoder, adapter, settings.layers, settings.pooling)
    resolved |= {
        "max_length": encoder.options.max_length,
        "prefix": encoder.options.prefix,
        "layers": ",".join(map(str, features.layers)),
        "pooling": features.pooling,
        "precision": precision_of(encoder.runner.model),
    }
    return encoder, features, resolved
