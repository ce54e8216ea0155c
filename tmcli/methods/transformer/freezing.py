"""How much of an encoder may change, how fast and when: freezing, rates by layer, and LoRA."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from tmcli.engine.hf.layers import body_parameters, layers_of, levels_of
from tmcli.engine.optimiser import ParameterGroup, Schedule, decay_groups, layered_groups
from tmcli.errors import InputError
from tmcli.settings.training import TransferSettings


def check_freezing(model: Any, settings: TransferSettings) -> None:
    if _goes_by_layer(settings) or settings.lora:
        depth = len(layers_of(model))
        if (settings.freeze_layers or 0) >= depth:
            raise InputError(
                f"--freeze-layers is {settings.freeze_layers}, which leaves none of {depth}. Lower "
                "it, or train only a head with --freeze."
            )


@contextmanager
def with_frozen_layers(model: Any, settings: TransferSettings) -> Iterator[None]:
    """Inside, only what may change takes gradients. After, the model is a stock one again."""
    if settings.freeze_layers is not None:
        for level in levels_of(model)[: settings.freeze_layers + 1]:
            for parameter in level:
                parameter.requires_grad_(False)
    adapted = _with_lora(model, settings) if settings.lora else None
    yield
    if adapted is not None:
        adapted.merge_and_unload()
    model.requires_grad_(True)


def body_groups(
    model: Any, settings: TransferSettings, rate: float, schedule: Schedule
) -> list[ParameterGroup]:
    """`rate` is the top layer's."""
    if not _goes_by_layer(settings):
        return decay_groups(model, rate, schedule, among=body_parameters(model).values())
    decay, gradual = settings.layer_decay or 1.0, bool(settings.gradual)
    return layered_groups(model, levels_of(model), rate, decay, gradual, schedule)


def _goes_by_layer(settings: TransferSettings) -> bool:
    return bool(settings.gradual or settings.layer_decay or settings.freeze_layers is not None)


def _with_lora(model: Any, settings: TransferSettings) -> Any:
    """On every matrix of the layers that are not frozen."""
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
