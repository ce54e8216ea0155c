"""This module derives fine-tuning's default hyperparameters from the model's and data's size.

They are the learning rates, the batch size and the number of training steps.
"""

import math
from typing import Any

from torch import nn

from tmcli.methods.base import Job
from tmcli.settings.methods import TransformerSettings

# MiniLM, the reference for the learning rate, has this many weights in its linear layers.
_MINILM_WEIGHTS = 10.8e6
# T5 was pretrained with updates that scale with its weights, and those weights grew large.
_T5_FACTOR = 8
_LORA_FACTOR = 10
_MAX_LEARNING_RATE = 3e-3
# A small data set gets extra epochs to reach this many steps, up to the limit on epochs.
_MIN_STEPS = 80
_MAX_EPOCHS = 20
# Labels are scarce if there are fewer than this many examples for each class or tag.
_SCARCE_PER_LABEL = 300
# With fewer than this many for each, training gets one more epoch.
_EXTRA_EPOCH_PER_LABEL = 30
# A tagger with scarce labels trains for at least this many steps, and this many for each tag.
_MIN_TAGGING_STEPS = 150
_STEPS_PER_TAG = 8
# A head that starts at the class means needs no minimum of steps, so the extra epochs of a small
# data set stop at this many tokens. That matters only for long texts.
_MAX_TOKENS_FOR_MIN_STEPS = 150_000


def has_scarce_labels(job: Job[TransformerSettings]) -> bool:
    """Return whether there are so few examples for each label that fine-tuning must adapt to it.

    It then makes more passes at a higher learning rate, and starts its head from the data.
    """
    return job.settings.adapts_to_labels and len(job.train) < _SCARCE_PER_LABEL * len(job.labels)


def learning_rate(model: Any, target_count: int, is_scarce: bool) -> float:
    """Return the default fine-tuning learning rate, given the number of training targets.

    A target is one label or token to predict. The rate falls with the square root of the number of
    weights in the model's linear layers: 1e-4 for MiniLM, and 3.6e-5 for BERT-base. With scarce
    labels there are few steps, so a larger model's rate is doubled, up to MiniLM's. It is capped at
    1e-5 * sqrt(`target_count`), so that a small model does not memorise a small training set and
    forget its pretraining.
    """
    size = sum(part.weight.numel() for part in model.modules() if isinstance(part, nn.Linear))
    by_model = 1e-4 * math.sqrt(_MINILM_WEIGHTS / size)
    if "t5" in model.config.model_type:
        by_model *= _T5_FACTOR
    if is_scarce:
        by_model = max(by_model, min(2 * by_model, 1e-4))
    by_data = 1e-5 * math.sqrt(target_count)
    return _two_digits(min(by_model, by_data, 1e-3))


def adjusted_for_lora(learning_rate: float, settings: TransformerSettings) -> float:
    """Return `learning_rate`, multiplied by 10 if the settings ask for LoRA.

    Low-rank updates start from zero, and need larger steps to move the weights as far. With or
    without LoRA, the result is capped at 3e-3.
    """
    if settings.lora:
        learning_rate *= _LORA_FACTOR
    return _two_digits(min(learning_rate, _MAX_LEARNING_RATE))


def head_learning_rate(encoder_rate: float, target_count: int) -> float:
    """Return the head's learning rate in fine-tuning, given the encoder's learning rate.

    With few training targets the head learns faster than the encoder, which would otherwise be
    distorted to fit a head that is still random.
    """
    return max(encoder_rate, min(10 * encoder_rate, 1e-3, 0.01 / math.sqrt(target_count)))


def fast_head_learning_rate(encoder_rate: float) -> float:
    """Return the learning rate of a head that has much to learn in few steps."""
    return max(encoder_rate, min(10 * encoder_rate, 1e-3))


def batch_size(examples: int) -> int:
    """Return the default fine-tuning batch size: 8 below 200 examples, 16 below 2,000, else 32."""
    if examples < 200:
        return 8
    if examples < 2000:
        return 16
    return 32


def steps(examples: int, per_epoch: int) -> int:
    """Return the default number of fine-tuning steps, given `per_epoch` steps in an epoch.

    Training lasts 3 epochs if there are fewer than 5,000 `examples`, and 2 otherwise. If that gives
    fewer than `_MIN_STEPS` steps, whole epochs are added to reach that many, but training never
    exceeds `_MAX_EPOCHS` epochs.
    """
    epochs = 3 if examples < 5000 else 2
    return per_epoch * max(epochs, min(math.ceil(_MIN_STEPS / per_epoch), _MAX_EPOCHS))


def steps_with_scarce_labels(job: Job, per_epoch: int, tokens_per_epoch: int) -> int:
    """Return the default number of steps if `has_scarce_labels`: 4 or 5 epochs, or more if small.

    The minimum number of steps grows with a tagger's number of tags. A text classifier needs no
    such rule, because its head starts at the class means.
    """
    epochs = 5 if len(job.train) < _EXTRA_EPOCH_PER_LABEL * len(job.labels) else 4
    min_steps = _MIN_STEPS
    max_epochs = _MAX_EPOCHS
    if job.task.spec.is_per_word:
        min_steps = max(_MIN_TAGGING_STEPS, _STEPS_PER_TAG * len(job.labels))
    elif job.task.input_shape == "text":
        max_epochs = min(max_epochs, _MAX_TOKENS_FOR_MIN_STEPS // tokens_per_epoch)
    return per_epoch * max(epochs, min(math.ceil(min_steps / per_epoch), max_epochs))


def _two_digits(value: float) -> float:
    """Round a number to two significant digits."""
    return float(f"{value:.2g}")
