"""From a method's name and some settings to the method that they mean."""

from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from tmcli.errors import InputError, listed
from tmcli.methods.registry import METHODS, called
from tmcli.runs.record import is_run, read_run
from tmcli.settings.fields import Settings, flag, setting_names

_SWITCHES = ("gradual", "lora")
"""Settings of `finetune` that may be named as methods."""


def method_named(
    name: Any, own: dict[str, Any], shared_model: str | None = None
) -> tuple[str, dict[str, Any]]:
    """The method behind a name such as `lora:MODEL`, with `own` and the settings in the name."""
    method, _, source = str(name).partition(":")
    if method in _SWITCHES:
        method, own = "finetune", {method: True} | own
    if method not in METHODS:
        raise InputError(
            f"There is no method {method!r}. Give {listed([*METHODS, *_SWITCHES], 30)}, or one "
            "with a model, as in finetune:MODEL."
        )
    spec = METHODS[method]
    if source:
        own = {spec.source_setting: source} | own
    if spec.on_lstm and _is_lstm(own.get("model") or shared_model):
        return spec.on_lstm, own | spec.chosen_by
    if spec.when_frozen and own.get("freeze"):
        return spec.when_frozen, own
    return method, own


def narrowed(
    name: str, settings: Settings, others: Collection[str] = ("method",)
) -> tuple[str, dict[str, Any]]:
    """Of a command that has several methods: the one meant, and the settings given for it."""
    given = {
        field.name: getattr(settings, field.name)
        for field in fields(settings)
        if field.name not in others and getattr(settings, field.name) != field.default
    }
    method, given = method_named(name, given)
    for key in sorted(given.keys() - names_of(method)):
        if METHODS[method].called:
            raise InputError(f"{called(method)} takes no {flag(key)}. Drop it.")
        able = [other for other in METHODS if key in names_of(other)]
        raise InputError(f"{flag(key)} is no setting of {method}, only of {listed(able)}. Drop it.")
    return method, given | METHODS[method].chosen_by


def names_of(method: str) -> set[str]:
    return setting_names(METHODS[method].settings)


def _is_lstm(model: Any) -> bool:
    folder = Path(str(model)).expanduser()
    return bool(model) and is_run(folder) and read_run(folder).encoder_kind == "awd-lstm"
