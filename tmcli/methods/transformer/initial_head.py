"""This module starts the head of a `transformers` model from the training data, not at random.

With few examples for each label, a random head would take most of the training steps to learn, and
its gradients would distort the pretrained encoder meanwhile (Kumar et al., 2022).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.data.splits.sampling import stratified_sample
from tmcli.engine.hf.layers import head_layers
from tmcli.engine.sequences import Encoded, batches_by_length
from tmcli.methods.base import Job
from tmcli.methods.losses import start_at_priors
from tmcli.methods.transformer.embeddings import class_vectors
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.hf_heads import output_layer
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.progress import summed_shares

# The class means are estimated from this many examples for each class, on average.
_EXAMPLES_PER_CLASS = 32
# The mean and the spread of a layer's input are measured on this many sequences.
_SAMPLE_SEQUENCES = 128
_TOKENS_AT_ONCE = 2048
# A hidden layer's outputs get this standard deviation, at which tanh is still nearly linear.
_HIDDEN_STD = 0.4
_MAX_HIDDEN_GAIN = 2.0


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
    if layers[-1] is not output or {layer.in_features for layer in layers} != {
        model.config.hidden_size
    }:
        # The class directions cannot be followed through a head of another shape.
        return
    adapter = LOGIT_ADAPTERS["text"]
    size = _EXAMPLES_PER_CLASS * len(job.labels)
    sample = stratified_sample(job.train, size, job.settings.seed, cover=True)
    texts = [example.text for example in sample]
    cache = FeatureCache(encoder, EncoderFeatures.chosen(encoder, adapter, None, "mean"))
    with summed_shares(warn=False):
        embeddings = cache.text_embeddings(texts)
        sequences = adapter.encoding(encoder, texts).sequences
    sequences = sequences[:: max(1, len(sequences) // _SAMPLE_SEQUENCES)]
    targets = [job.task.training_targets(example, job.decision_rule) for example in sample]
    members = class_vectors.memberships(targets, len(job.labels))
    directions = torch.from_numpy(class_vectors.from_examples(embeddings, members)).to(model.device)
    torch.manual_seed(job.settings.seed)
    for layer in layers:
        inputs = _inputs_of(layer, encoder, sequences)
        centre = inputs.mean(dim=0)
        std = float((inputs - centre).std(correction=0)) or 1.0
        if layer.bias is not None:
            layer.bias.zero_()
        if layer is output:
            scale = class_vectors.logit_scale(len(job.labels)) / (std * layer.in_features**0.5)
            layer.weight.copy_(scale * nn.functional.normalize(directions))
            start_at_priors(layer, job)
        else:
            nn.init.orthogonal_(layer.weight, gain=min(_HIDDEN_STD / std, _MAX_HIDDEN_GAIN))
            directions = directions @ layer.weight.T
        if layer.bias is not None:
            layer.bias.sub_(layer.weight @ centre)


def _inputs_of(layer: nn.Linear, encoder: TextEncoder, sequences: list[Encoded]) -> Tensor:
    """Classify the sequences, and return the vectors that reach `layer`, one in each row."""
    rows = []

    def keep_input(module: nn.Module, arguments: tuple[Any, ...]) -> None:
        rows.append(arguments[0].reshape(-1, layer.in_features))

    encoder.runner.model.eval()
    with layer.register_forward_pre_hook(keep_input):
        for indices in batches_by_length(sequences, _TOKENS_AT_ONCE):
            encoder.runner.sequence_logits([sequences[index] for index in indices])
    return torch.cat(rows)
