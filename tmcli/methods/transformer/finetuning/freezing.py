"""This module implements layer freezing, gradual unfreezing and layer-wise learning rate decay."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tmcli.engine.hf.layers import body_parameters, layers_of, levels_of
from tmcli.engine.optimiser import ParameterGroup, Schedule, decay_groups, layered_groups
from tmcli.errors import InputError
from tmcli.methods.transformer.finetuning.lora import with_lora
from tmcli.settings.methods import TransformerSettings


def check_freezing(model: Any, settings: TransformerSettings) -> None:
    """Raise an `InputError` if --freeze-layers would leave no layer of the model to train."""
    if _is_layer_wise(settings) or settings.lora:
        depth = len(layers_of(model))
        if (settings.freeze_layers or 0) >= depth:
            raise InputError(
                f"--freeze-layers is {settings.freeze_layers}, which leaves none of {depth} layers "
                "to train. Lower it, or train only a head with --freeze."
            )


@contextmanager
def with_frozen_layers(model: Any, settings: TransformerSettings) -> Iterator[None]:
    """Freeze layers and add LoRA as the settings ask, for the duration of a `with` block.

    On exit, the LoRA updates are merged and all layers are unfrozen, which leaves an ordinary
    `transformers` model.
    """
    if settings.freeze_layers is not None:
        for level in levels_of(model)[: settings.freeze_layers + 1]:
            for parameter in level:
                parameter.requires_grad_(False)
    adapted = with_lora(model, settings) if settings.lora else None
    yield
    if adapted is not None:
        adapted.merge_and_unload()
    model.requires_grad_(True)


def encoder_parameter_groups(
    model: Any, settings: TransformerSettings, learning_rate: float, schedule: Schedule
) -> list[ParameterGroup]:
    """Return the optimiser's parameter groups for the transformer without its head.

    Under layer-wise learning rate decay, `learning_rate` is that of the top layer.
    """
    if not _is_layer_wise(settings):
        return decay_groups(model, learning_rate, schedule, among=body_parameters(model).values())
    decay = settings.layer_decay or 1.0
    gradual = bool(settings.gradual)
    return layered_groups(model, levels_of(model), learning_rate, decay, gradual, schedule)


def _is_layer_wise(settings: TransformerSettings) -> bool:
    """Return whether --gradual (unfreezing), --layer-decay or --freeze-layers is in use."""
    return bool(settings.gradual or settings.layer_decay or settings.freeze_layers is not None)
