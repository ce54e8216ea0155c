"""Fine-tuning's defaults, from the size of the model and of the data."""

import math
from typing import Any

from torch import nn

from tmcli.settings.methods import TransformerSettings

_MINILM_WEIGHTS = 10.8e6
# T5 was pretrained with steps that grow with its weights, and those grew large.
_T5_FACTOR = 8
_LORA_FACTOR, _HIGHEST_RATE = 10, 3e-3
_FEWEST_STEPS, _MOST_EPOCHS = 80, 20


def rate(model: Any, labels: int) -> float:
    """Falls with the root of the layers' size: 1e-4 for MiniLM, 3.6e-5 for BERT-base.

    Few labels cap it, or a small model would learn them by heart and forget the rest.
    """
    size = sum(part.weight.numel() for part in model.modules() if isinstance(part, nn.Linear))
    by_model = 1e-4 * math.sqrt(_MINILM_WEIGHTS / size)
    by_model *= _T5_FACTOR if "t5" in model.config.model_type else 1
    return float(f"{min(by_model, 1e-5 * math.sqrt(labels), 1e-3):.2g}")


def adjusted(rate: float, settings: TransformerSettings) -> float:
    """Low-rank updates start from zero, and need larger steps to go as far."""
    return float(f"{min(rate * (_LORA_FACTOR if settings.lora else 1), _HIGHEST_RATE):.2g}")


def head_rate(encoder_rate: float, labels: int) -> float:
    """Faster on few labels, or the encoder is bent to fit a head that is still random."""
    return max(encoder_rate, min(10 * encoder_rate, 1e-3, 0.01 / math.sqrt(labels)))


def batch_size(examples: int) -> int:
    return 8 if examples < 200 else 16 if examples < 2000 else 32


def steps(examples: int, per_epoch: int) -> int:
    """A few epochs of much data; of little, enough updates to move the weights at all."""
    epochs = 3 if examples < 5000 else 2
    return per_epoch * max(epochs, min(math.ceil(_FEWEST_STEPS / per_epoch), _MOST_EPOCHS))
