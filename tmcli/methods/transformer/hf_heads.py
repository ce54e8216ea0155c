"""The stock head of a model to fine-tune: new, or with what it knows of labels of the same name."""

from typing import Any

import torch
from torch import nn

from tmcli.data.labels.spellings import spelt_as
from tmcli.engine.hf.layers import head_layers
from tmcli.engine.hf.loading import Pretrained
from tmcli.errors import listed
from tmcli.methods.base import Job
from tmcli.methods.losses import start_at_priors
from tmcli.methods.transformer.adapters import adapter_for, hf_model_class
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.setup import open_for_training
from tmcli.progress import log
from tmcli.settings.methods import TransformerSettings


def with_head(
    pretrained: Pretrained, job: Job[TransformerSettings]
) -> tuple[TextEncoder, list[str]]:
    """The reader, and the labels whose rows were kept."""
    config, adapter = pretrained.config, adapter_for(job.task)
    has_head = adapter.has_head(config) and bool(job.labels)
    rows = {str(label): row for row, label in config.id2label.items()} if has_head else {}
    if rows and not job.settings.keep_label_case:
        rows |= {ours: rows[theirs] for ours, theirs in spelt_as([*rows], job.labels).items()}
    # A head that read the top layer is of no use below it.
    if job.settings.keep_layers and job.settings.keep_layers != config.num_hidden_layers:
        pretrained.keep_layers(job.settings.keep_layers)
        rows = {}
    adapter.configure(config, job.task)
    encoder, fresh = open_for_training(pretrained, hf_model_class(job.task), job)
    if not job.task.spec.has_fixed_outputs:
        return encoder, []
    model = encoder.runner.model
    kept = [] if fresh else [label for label in job.labels if label in rows]
    last = output_layer(model)
    before = [parameter.detach() for parameter in last.parameters()]
    _relabel(model, last, job.decision_rule.outputs)
    for layer in [last] if kept else head_layers(model):
        start_afresh(layer)
    start_at_priors(last, job)
    with torch.no_grad():
        for new, old in zip(last.parameters(), before, strict=True):
            new[[job.labels.index(label) for label in kept]] = old[[rows[label] for label in kept]]
    if rows:
        log.info(
            f"Head     keeps the rows of {listed(kept)}"
            if kept
            else "Head     new: no label is shared"
        )
    return encoder, kept


def output_layer(model: Any) -> nn.Linear:
    return [layer for layer in head_layers(model) if layer.out_features == model.config.num_labels][
        -1
    ]


def start_afresh(layer: nn.Linear) -> nn.Linear:
    nn.init.normal_(layer.weight, std=0.02)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _relabel(model: Any, last: nn.Linear, labels: list[str]) -> None:
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: row for row, label in enumerate(labels)}
    model.num_labels = last.out_features = len(labels)
    for name, old in list(last.named_parameters()):
        setattr(last, name, nn.Parameter(old.new_empty(len(labels), *old.shape[1:])))
