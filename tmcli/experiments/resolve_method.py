"""This module works out which method of `METHODS` a user's method name and options select."""

from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from tmcli.errors import InputError, listed
from tmcli.methods.registry import METHODS, called
from tmcli.runs.record import is_run, read_run
from tmcli.settings.fields import Settings, flag, setting_names

_FINETUNE_SWITCHES = ("gradual", "lora")
"""These boolean settings of `finetune` can be given as if they were the names of methods."""


def method_named(
    name: Any, values: dict[str, Any], shared_model: str | None = None
) -> tuple[str, dict[str, Any]]:
    """Resolve a name such as `lora:MODEL` to a key of `METHODS` and a dictionary of settings.

    That example gives `finetune`, with `lora=True` and `model=MODEL` added to the settings in
    `values`. The key changes from `finetune` to a specialised method if `values` sets `freeze` or
    `few_shot`, or if the model is an LSTM. `shared_model`, the command's --model, is taken as the
    model for this check if neither `values` nor `name` gives one.
    """
    method, _, source = str(name).partition(":")
    if method in _FINETUNE_SWITCHES:
        values = {method: True} | values
        method = "finetune"
    if method not in METHODS:
        raise InputError(
            f"There is no method {method!r}. Give {listed([*METHODS, *_FINETUNE_SWITCHES], 30)}, "
            "or one with a model, as in finetune:MODEL."
        )
    spec = METHODS[method]
    if source:
        values = {spec.source_setting: source} | values
    if spec.on_lstm and is_lstm(values.get("model") or shared_model):
        return spec.on_lstm, values | spec.chosen_by
    for switch, other in spec.switches.items():
        if values.get(switch) == METHODS[other].chosen_by[switch]:
            return other, values
    return method, values


def select_method(
    name: str, settings: Settings, ignored: Collection[str] = ("method",)
) -> tuple[str, dict[str, Any]]:
    """Return the key in `METHODS` that `name` and `settings` select, and the method's settings.

    For example, `lora` gives `finetune` with `lora=True`. The returned dictionary omits settings
    that have their default value or are named in `ignored`. Raise `InputError` if any remaining
    setting does not apply to the method.
    """
    given = {
        field.name: getattr(settings, field.name)
        for field in fields(settings)
        if field.name not in ignored and getattr(settings, field.name) != field.default
    }
    method, given = method_named(name, given)
    if inapplicable := given.keys() - settings_of_method(method):
        key = min(inapplicable)
        if METHODS[method].called:
            raise InputError(f"{called(method)} takes no {flag(key)}. Drop it.")
        accepting = [other for other in METHODS if key in settings_of_method(other)]
        raise InputError(
            f"{flag(key)} is not a setting of {method}, only of {listed(accepting)}. Drop it, or "
            "use such a method."
        )
    return method, given | METHODS[method].chosen_by


def settings_of_method(method: str) -> set[str]:
    """Return the names of all settings that a method takes."""
    return setting_names(METHODS[method].settings)


def is_lstm(model: Any) -> bool:
    """Return whether a --model value is the folder of an AWD-LSTM model that tmcli trained."""
    if not model:
        return False
    folder = Path(str(model)).expanduser()
    return is_run(folder) and read_run(folder).encoder_kind == "awd-lstm"
