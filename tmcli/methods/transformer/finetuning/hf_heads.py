"""This module prepares the task head of a `transformers` model that is to be fine-tuned.

The head is initialised afresh, unless the model already has a head with some of the new task's
labels. Those labels, matched by name, keep their trained weights.
"""

from typing import Any

import torch
from torch import nn

from tmcli.data.labels.spellings import match_spellings
from tmcli.engine.hf.layers import head_layers
from tmcli.engine.hf.loading import Pretrained
from tmcli.errors import listed
from tmcli.methods.base import Job
from tmcli.methods.losses import start_at_priors
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.setup import open_for_training
from tmcli.methods.transformer.task_adapters import adapter_for, hf_model_class
from tmcli.progress import log
from tmcli.settings.methods import TransformerSettings


def open_with_head(
    pretrained: Pretrained, job: Job[TransformerSettings]
) -> tuple[TextEncoder, list[str]]:
    """Load a pretrained model for fine-tuning, with a head for the task and labels of `job`.

    Return the model as a `TextEncoder`, and the labels in the training data that the pretrained
    model's head already had. Those labels keep their trained output weights.
    """
    config = pretrained.config
    adapter = adapter_for(job.task)
    has_head = adapter.has_head(config) and bool(job.labels)
    old_rows = {str(label): row for row, label in config.id2label.items()} if has_head else {}
    if old_rows and not job.settings.keep_label_case:
        spellings = match_spellings(list(old_rows), job.labels)
        old_rows |= {label: old_rows[model_label] for label, model_label in spellings.items()}
    # A head that was trained on the top layer is of no use on a lower one.
    if job.settings.keep_layers and job.settings.keep_layers != config.num_hidden_layers:
        pretrained.keep_layers(job.settings.keep_layers)
        old_rows = {}
    adapter.configure(config, job.task)
    encoder, untrained = open_for_training(pretrained, hf_model_class(job.task), job)
    if not job.task.spec.has_fixed_outputs:
        return encoder, []
    model = encoder.runner.model
    kept_labels = [] if untrained else [label for label in job.labels if label in old_rows]
    output = output_layer(model)
    old_parameters = [parameter.detach() for parameter in output.parameters()]
    _relabel(model, output, job.decision_rule.outputs)
    new_layers = [output] if kept_labels else head_layers(model)
    for layer in new_layers:
        reinitialise(layer)
    start_at_priors(output, job)
    to_rows = [job.labels.index(label) for label in kept_labels]
    from_rows = [old_rows[label] for label in kept_labels]
    with torch.no_grad():
        for new, old in zip(output.parameters(), old_parameters, strict=True):
            new[to_rows] = old[from_rows]
    if kept_labels:
        log.info(f"Head     keeps the rows of {listed(kept_labels)}")
    elif old_rows:
        log.info("Head     new: no label is shared")
    return encoder, kept_labels


def output_layer(model: Any) -> nn.Linear:
    """Return the linear layer of a `transformers` model's head that produces the logits."""
    label_count = model.config.num_labels
    candidates = [layer for layer in head_layers(model) if layer.out_features == label_count]
    return candidates[-1]


def reinitialise(layer: nn.Linear) -> nn.Linear:
    """Give a linear layer small random weights and zero biases, and return the layer."""
    nn.init.normal_(layer.weight, std=0.02)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _relabel(model: Any, output: nn.Linear, labels: list[str]) -> None:
    """Set the model's labels, and resize its output layer to match, leaving it uninitialised."""
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: row for row, label in enumerate(labels)}
    model.num_labels = output.out_features = len(labels)
    for name, old in list(output.named_parameters()):
        setattr(output, name, nn.Parameter(old.new_empty(len(labels), *old.shape[1:])))
