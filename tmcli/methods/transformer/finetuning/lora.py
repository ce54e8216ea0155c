"""This module adds LoRA (Hu et al., 2021) low-rank updates to a transformer, through `peft`."""

from typing import Any

from torch import nn

from tmcli.engine.hf.layers import body_parameters, layers_of
from tmcli.settings.methods import TransformerSettings


def with_lora(model: Any, settings: TransformerSettings) -> Any:
    """Add a LoRA update to every linear layer in the unfrozen blocks, and return the `peft` model.

    The model is changed in place. Only the LoRA updates and the task head stay trainable.
    """
    from peft import LoraConfig, get_peft_model

    unfrozen = set(layers_of(model)[settings.freeze_layers or 0 :].modules())
    if model.config.is_encoder_decoder:
        unfrozen |= set(model.get_decoder().modules())
    named = model.base_model.named_modules()
    targets = [
        name for name, module in named if isinstance(module, nn.Linear) and module in unfrozen
    ]
    head = set(model.parameters()) - set(body_parameters(model).values())
    config = LoraConfig(
        r=settings.lora_rank, lora_alpha=2 * settings.lora_rank, target_modules=targets
    )
    adapted = get_peft_model(model.base_model, config)
    for parameter in head:
        parameter.requires_grad_(True)
    return adapted
