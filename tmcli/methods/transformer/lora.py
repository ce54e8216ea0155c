"""LoRA (Hu et al., 2021): train low-rank updates of a transformer's matrices, through `peft`."""

from typing import Any

from torch import nn

from tmcli.engine.hf.layers import body_parameters, layers_of
from tmcli.settings.methods import TransformerSettings


def with_lora(model: Any, settings: TransformerSettings) -> Any:
    """Add a low-rank update to every matrix of the layers that are not frozen."""
    from peft import LoraConfig, get_peft_model

    inside = set(layers_of(model)[settings.freeze_layers or 0 :].modules())
    inside |= set(model.get_decoder().modules()) if model.config.is_encoder_decoder else set()
    named = model.base_model.named_modules()
    targets = [name for name, part in named if isinstance(part, nn.Linear) and part in inside]
    head = set(model.parameters()) - set(body_parameters(model).values())
    config = LoraConfig(
        r=settings.lora_rank, lora_alpha=2 * settings.lora_rank, target_modules=targets
    )
    adapted = get_peft_model(model.base_model, config)
    for parameter in head:
        parameter.requires_grad_(True)
    return adapted
