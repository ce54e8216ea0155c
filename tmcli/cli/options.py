"""A command's parameters, made from the declarations of its settings."""

import re
from dataclasses import MISSING, Field
from inspect import Parameter
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

import typer

from tmcli.settings.fields import (
    ANSWERS,
    DATA,
    FROZEN,
    MODEL,
    OUTPUT,
    SCORING,
    SERVER,
    SPLITS,
    TRAINING,
    TRANSFER,
    Settings,
    declared_fields,
    flag,
    positional_fields,
)

# Typer's own <bool> reads as if a switch took a value.
_METAVARS = {int: "N", float: "X", Path: "FILE", bool: ""}
_PANELS = [None, SERVER, MODEL, TRAINING, TRANSFER, FROZEN, ANSWERS, SCORING, DATA, SPLITS, OUTPUT]


def parameters(kind: type[Settings]) -> list[Parameter]:
    """All default to None, which tells a flag that was left out from one that was given."""
    return [*map(_parameter, in_help_order(kind)), *_SHARED]


def in_help_order(kind: type[Settings]) -> list[Field]:
    ordered = dict.fromkeys([*positional_fields(kind), *declared_fields(kind)])
    shown = (field for field in ordered if field.metadata.get("has_flag", True))
    return sorted(shown, key=lambda field: _PANELS.index(field.metadata["panel"]))


def described(field: Field) -> str:
    description = field.metadata["description"]
    if field.default is MISSING:
        return description if field.metadata.get("positional") else f"{description} Required."
    if field.default in (None, ()) or field.type is bool:
        return description
    return f"{description} Default: {field.default}."


def spelling(field: Field) -> str:
    opposite = "/" + flag(f"no_{field.name}") if field.metadata.get("negatable") else ""
    return flag(field.name) + opposite


def metavar_of(field: Field) -> str | None:
    kind: Any = next(iter(get_args(field.type)), field.type)
    return field.metadata.get("metavar") or _METAVARS.get(kind)


def _parameter(field: Field) -> Parameter:
    about = field.metadata
    kind: Any = field.type
    if get_origin(kind) is tuple:
        # Of a name or a table, the command line takes the name.
        item = get_args(kind)[0]
        kind = GenericAlias(list, get_args(item)[:1] or (item,))
    if about.get("joined"):
        kind = list[str]
    shown: dict[str, Any] = {
        "help": described(field),
        "metavar": metavar_of(field),
        "show_default": False,
    }
    if about.get("positional"):
        # Typer adds brackets of its own.
        shown["metavar"] = re.sub(r"^\[(.*)\]$", r"\1", about["metavar"])
        return _keyword(field.name, kind | None, typer.Argument(**shown))
    flags = filter(None, [spelling(field), about.get("short")])
    return _keyword(
        field.name, kind | None, typer.Option(*flags, rich_help_panel=about["panel"], **shown)
    )


def _keyword(name: str, kind: Any, info: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, info])


def _shared(name: str, kind: Any, description: str) -> Parameter:
    shown: dict[str, Any] = {"help": description, "metavar": _METAVARS[kind], "show_default": False}
    info = typer.Option(flag(name), rich_help_panel=OUTPUT, **shown)
    return _keyword(name, kind | None, info)


_SHARED = [
    _shared("json", bool, "Print one JSON object."),
    _shared("config", Path, "TOML file of settings. Flags win."),
    _shared("debug", bool, "Show the traceback of an error."),
]
