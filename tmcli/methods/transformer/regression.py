"""This module holds what is particular to fine-tuning a transformer for regression.

In memory the head gives standardised values, and the decision rule scales them in 64 bits, since
the head's own arithmetic would round away the digits of a target such as a year or a timestamp.
On disk the head gives values in the target's unit, so that `transformers` alone can use it.
For any other task, these functions change nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from transformers import AutoModel

from tmcli.data.splits.sampling import stratified_sample
from tmcli.engine.hf.loading import Pretrained
from tmcli.methods.base import Job
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.hf_heads import output_layer
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.setup import open_encoder
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.progress import summed_shares
from tmcli.runs.description import HF_HEAD
from tmcli.scoring.regression import score_values
from tmcli.settings.methods import TransformerSettings
from tmcli.tasks.base import DecisionRule
from tmcli.tasks.regression import TargetScaling

_PAIRS_TO_JUDGE = 400
# A cross-encoder needs thousands of pairs to learn what a sentence encoder's cosine already knows.
_ENOUGH_FOR_CROSS_ENCODER = 2000
_LEAST_CORRELATION = 0.7
_LEAST_CORRELATION_WITH_FEW_PAIRS = 0.4


def suits_bi_encoder(pretrained: Pretrained, job: Job[TransformerSettings]) -> bool:
    """Return whether a regression task on text pairs should use a bi-encoder, not a cross-encoder.

    It should if the cosine similarity of the pretrained encoder's embeddings already correlates
    well with the targets. A cross-encoder would have to learn that correlation from scratch.
    """
    if job.task.spec.target != "number" or job.task.input_shape != "pair":
        return False
    encoder, _ = open_encoder(pretrained, AutoModel, job.settings)
    encoder = replace(encoder, options=replace(encoder.options, window_pooling="mean"))
    features = EncoderFeatures.chosen(encoder, LOGIT_ADAPTERS["text"], None, None)
    sample = stratified_sample(job.train, _PAIRS_TO_JUDGE, job.settings.seed)
    with summed_shares(warn=False):
        embeddings, _ = features.read(encoder, [text for pair in sample for text in pair.input])
    cosines = (embeddings[0::2] * embeddings[1::2]).sum(axis=1)
    gold = [job.task.gold(example) for example in sample]
    correlation = abs(score_values(gold, cosines.tolist())["spearman"])
    if len(job.train) < _ENOUGH_FOR_CROSS_ENCODER:
        return correlation >= _LEAST_CORRELATION_WITH_FEW_PAIRS
    return correlation >= _LEAST_CORRELATION


def move_bias_to_rule(model: TorchTransformer) -> None:
    """Zero a regression head's bias, and add it to the mean that unstandardises the head's output.

    Predictions stay the same. Saving adds that mean to the bias in 32 bits, where a large mean
    would round the trained bias away.
    """
    rule = model.decision_rule
    if isinstance(rule, TargetScaling) and model.describe().head.kind == HF_HEAD:
        bias = output_layer(model.encoder.runner.model).bias.detach()
        model.decision_rule = replace(rule, mean=rule.mean + rule.std * float(bias))
        bias.zero_()


@contextmanager
def in_target_unit(model: Any, rule: DecisionRule) -> Iterator[None]:
    """Make a regression head output unstandardised values for the duration of a `with` block."""
    if not isinstance(rule, TargetScaling):
        yield
        return
    layer = output_layer(model)
    trained = {name: weights.clone() for name, weights in layer.state_dict().items()}
    layer.weight.detach().mul_(rule.std)
    layer.bias.detach().mul_(rule.std).add_(rule.mean)
    try:
        yield
    finally:
        layer.load_state_dict(trained)


def standardise_head(model: Any, rule: DecisionRule) -> None:
    """Rescale a loaded regression head in place, from the target's own unit to z-scores."""
    if isinstance(rule, TargetScaling):
        layer = output_layer(model)
        layer.weight.detach().div_(rule.std)
        layer.bias.detach().sub_(torch.tensor(rule.mean, dtype=layer.bias.dtype)).div_(rule.std)
