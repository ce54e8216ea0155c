"""This module starts the head of a `transformers` model from the training data, not at random.

With few examples for each label, a random head would take most of the training steps to learn, and
its gradients would distort the pretrained encoder meanwhile (Kumar et al., 2022).
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from tmcli.engine.hf.layers import head_layers
from tmcli.engine.sequences import Encoded, batches_by_length
from tmcli.methods.base import Job
from tmcli.methods.losses import start_at_priors
from tmcli.methods.transformer.embeddings import class_vectors
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.class_samples import ClassSample
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.finetuning.hf_heads import output_layer
from tmcli.methods.transformer.long_texts.window_pooling import unit_length
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.progress import summed_shares

# The mean and the spread of a layer's input are measured on this many sequences.
_SAMPLE_SEQUENCES = 128
_TOKENS_AT_ONCE = 2048
# A hidden layer's outputs get this standard deviation, at which tanh is still nearly linear.
_HIDDEN_STD = 0.4
_MAX_HIDDEN_GAIN = 2.0
# Below this `class_vectors.agreement`, the mean states say too little about the head's own input.
_LEAST_AGREEMENT = 0.4


@torch.no_grad()
def start_at_tag_frequencies(encoder: TextEncoder, job: Job) -> None:
    """Set a tagger's biases to the tags' log frequencies, so that no steps go to learning those."""
    log_counts = torch.from_numpy(np.log(job.label_counts))
    output_layer(encoder.runner.model).bias.copy_(log_counts - log_counts.mean())


@torch.no_grad()
def start_at_class_means(encoder: TextEncoder, job: Job) -> None:
    """Make a text classifier's head start as a nearest-class-mean classifier.

    The head reads the state of one token, such as `[CLS]`. The direction of each class comes from
    the mean of all token states instead, which few examples estimate much better. Hidden layers of
    the head start as rotations, which keep those directions apart.
    """
    model = encoder.runner.model
    layers = head_layers(model)
    output = output_layer(model)
    widths = {layer.in_features for layer in layers}
    if layers[-1] is not output or output.bias is None or widths != {model.config.hidden_size}:
        # The class directions cannot be followed through a head of another shape.
        return
    adapter = LOGIT_ADAPTERS["text"]
    features = EncoderFeatures.chosen(encoder, adapter, None, "mean")
    sample = ClassSample.of(job, FeatureCache(encoder, features))
    directions = class_vectors.from_examples(sample.embeddings, sample.members)
    with summed_shares(warn=False):
        encoding = adapter.encoding(encoder, sample.texts)
    # A long text has a sequence for each of its windows.
    members = sample.members.repeat(encoding.counts, axis=0)
    step = max(1, len(members) // _SAMPLE_SEQUENCES)
    torch.manual_seed(job.settings.seed)
    for layer in layers[:-1]:
        inputs = _inputs_of(layer, encoder, encoding.sequences[::step])
        nn.init.orthogonal_(layer.weight, gain=min(_HIDDEN_STD / _std(inputs), _MAX_HIDDEN_GAIN))
        directions = directions @ layer.weight.cpu().numpy().T
        _centre(layer, inputs)
    inputs = _inputs_of(output, encoder, encoding.sequences[::step])
    if class_vectors.agreement(inputs, members[::step], directions) < _LEAST_AGREEMENT:
        # In this model, the state that the head reads is unlike the mean of the token states.
        inputs = _inputs_of(output, encoder, encoding.sequences)
        directions = class_vectors.from_examples(inputs, members)
    scale = class_vectors.logit_scale(len(job.labels)) / (_std(inputs) * output.in_features**0.5)
    output.weight.copy_(torch.from_numpy(scale * unit_length(directions)))
    _centre(output, inputs)
    if job.task.spec.target == "label-set":
        centring = output.bias.clone()
        start_at_priors(output, job).bias.add_(centring)


def _std(inputs: np.ndarray) -> float:
    return float((inputs - inputs.mean(axis=0)).std()) or 1.0


def _centre(layer: nn.Linear, inputs: np.ndarray) -> None:
    """Set a layer's bias, if it has one, so that its outputs for these inputs have a mean of 0."""
    if layer.bias is not None:
        layer.bias.copy_(-layer.weight @ torch.from_numpy(inputs.mean(axis=0)).to(layer.weight))


def _inputs_of(layer: nn.Linear, encoder: TextEncoder, sequences: list[Encoded]) -> np.ndarray:
    """Classify the sequences, and return the vector that reaches `layer` for each, in order."""
    runner = encoder.runner
    # A padded runner reorders a batch before the head sees it, so it gets one sequence at a time.
    batches = batches_by_length(sequences, _TOKENS_AT_ONCE if runner.path == "packed" else 1)
    rows = []

    def keep_input(module: nn.Module, arguments: tuple[Any, ...]) -> None:
        rows.append(arguments[0].reshape(-1, layer.in_features).cpu().numpy())

    runner.model.eval()
    with layer.register_forward_pre_hook(keep_input):
        for indices in batches:
            runner.sequence_logits([sequences[index] for index in indices])
    return np.concatenate(rows)[np.argsort(np.concatenate(batches))]
