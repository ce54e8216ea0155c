"""A command's parameters, made from the declarations of its settings."""

from dataclasses import MISSING, Field, fields
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from tmcli.settings.fields import flag
from tmcli.settings.groups import OUTPUT, Settings

_METAVARS = {int: "N", float: "X", Path: "FILE"}


def parameters(kind: type[Settings]) -> list[Parameter]:
    """All default to None, which tells a flag that was left out from one that was given."""
    ordered = sorted(fields(kind), key=lambda field: _PANELS.index(field.metadata["panel"]))
    return [*map(_parameter, ordered), *_SHARED]


_PANELS = [None, "Model", "Training", "Scoring", "Data", "Splits", OUTPUT]


def _parameter(field: Field) -> Parameter:
    about = field.metadata
    kind: Any = list[get_args(field.type)[0]] if get_origin(field.type) is tuple else field.type  # type: ignore[misc, valid-type]
    description = about["description"]
    if about.get("positional"):
        info = typer.Argument(help=description, metavar=about["metavar"], show_default=False)
        return _keyword(field.name, kind | None, info)
    if field.default is MISSING:
        description += " Required."
    elif field.default not in (None, ()) and kind is not bool:
        description += f" Default: {field.default}."
    info = typer.Option(
        *filter(None, [flag(field.name), about.get("short")]),
        help=description,
        metavar=about.get("metavar") or _METAVARS.get(next(iter(get_args(kind)), kind)),
        rich_help_panel=about["panel"],
        show_default=False,
    )
    return _keyword(field.name, kind | None, info)


def _keyword(name: str, kind: Any, info: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, info])


def _shared(name: str, kind: Any, description: str, **extra: Any) -> Parameter:
    info = typer.Option(
        flag(name), help=description, rich_help_panel=OUTPUT, show_default=False, **extra
    )
    return _keyword(name, kind | None, info)


_SHARED = [
    _shared("json", bool, "Print one JSON object."),
    _shared("config", Path, "TOML file of settings. Flags win.", metavar="FILE"),
    _shared("debug", bool, "Show the traceback of an error."),
]
