"""Layer freezing, gradual unfreezing and layer-wise learning rate decay."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tmcli.engine.hf.layers import body_parameters, layers_of, levels_of
from tmcli.engine.optimiser import ParameterGroup, Schedule, decay_groups, layered_groups
from tmcli.errors import InputError
from tmcli.methods.transformer.lora import with_lora
from tmcli.settings.methods import TransformerSettings


def check_freezing(model: Any, settings: TransformerSettings) -> None:
    if _goes_by_layer(settings) or settings.lora:
        depth = len(layers_of(model))
        if (settings.freeze_layers or 0) >= depth:
            raise InputError(
                f"--freeze-layers is {settings.freeze_layers}, which leaves none of {depth}. Lower "
                "it, or train only a head with --freeze."
            )


@contextmanager
def with_frozen_layers(model: Any, settings: TransformerSettings) -> Iterator[None]:
    """Inside, only what may change takes gradients. After, the model is a stock one again."""
    if settings.freeze_layers is not None:
        for level in levels_of(model)[: settings.freeze_layers + 1]:
            for parameter in level:
                parameter.requires_grad_(False)
    adapted = with_lora(model, settings) if settings.lora else None
    yield
    if adapted is not None:
        adapted.merge_and_unload()
    model.requires_grad_(True)


def body_groups(
    model: Any, settings: TransformerSettings, rate: float, schedule: Schedule
) -> list[ParameterGroup]:
    """`rate` is the top layer's."""
    if not _goes_by_layer(settings):
        return decay_groups(model, rate, schedule, among=body_parameters(model).values())
    decay, gradual = settings.layer_decay or 1.0, bool(settings.gradual)
    return layered_groups(model, levels_of(model), rate, decay, gradual, schedule)


def _goes_by_layer(settings: TransformerSettings) -> bool:
    return bool(settings.gradual or settings.layer_decay or settings.freeze_layers is not None)
