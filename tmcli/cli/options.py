"""This module makes a command's Typer parameters and help texts from its settings."""

import re
from dataclasses import MISSING, Field
from inspect import Parameter
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from tmcli.settings.fields import (
    ANSWERS,
    DATA,
    FROZEN,
    GATE,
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
METAVARS = {int: "N", float: "X", Path: "FILE", bool: ""}
_PANELS = [
    None,
    SERVER,
    MODEL,
    TRAINING,
    TRANSFER,
    FROZEN,
    ANSWERS,
    SCORING,
    GATE,
    DATA,
    SPLITS,
    OUTPUT,
]


# Every command takes these options, which are not settings. Each has a name, a type and a help.
GLOBAL_OPTIONS = [
    ("json", bool, "Print the result as one JSON object, instead of as tables or lines."),
    (
        "config",
        Path,
        "Read settings from this TOML file, whose keys are the options' names. A flag overrides "
        "the file.",
    ),
    ("debug", bool, "Show the full Python traceback if an error occurs."),
]


def parameters(kind: type[Settings]) -> list[Parameter]:
    """Return the Typer arguments and options of the command whose settings class is `kind`.

    Every parameter defaults to None, so that an omitted flag can be told from a given one.
    """
    return [
        *(_parameter(field) for field in in_help_order(kind)),
        *(_global_parameter(*option) for option in GLOBAL_OPTIONS),
    ]


def in_help_order(kind: type[Settings]) -> list[Field]:
    """Return the fields of `kind` that the command line accepts, in the order of `--help`."""
    ordered = dict.fromkeys([*positional_fields(kind), *declared_fields(kind)])
    shown = (field for field in ordered if field.metadata.get("has_flag", True))
    return sorted(shown, key=lambda field: _PANELS.index(field.metadata["panel"]))


def help_text(field: Field) -> str:
    """Return a setting's help: its description, its choices and its default.

    The choices are listed only if the description does not already name them all.
    """
    description = field.metadata["description"]
    sentences = [description]
    choices = choices_of(field)
    words = re.findall(r"[\w-]+|\S", description)
    if not all(choice in words for choice in choices):
        sentences.append(f"The choices are {', '.join(choices[:-1])} and {choices[-1]}.")
    if field.default is MISSING:
        if not field.metadata.get("positional"):
            sentences.append("This option is required.")
    elif field.default not in (None, ()) and field.type is not bool:
        sentences.append(f"The default is {field.default}.")
    return " ".join(sentences)


def choices_of(field: Field) -> tuple[str, ...]:
    """Return the values that a setting with fixed choices takes, or () for any other setting."""
    for kind in (field.type, *get_args(field.type)):
        if get_origin(kind) is Literal:
            return get_args(kind)
    return ()


def long_flag(field: Field) -> str:
    """Return a setting's flag, with its negation if it has one, as in `--header/--no-header`."""
    if field.metadata.get("negatable"):
        return f"{flag(field.name)}/{flag(f'no_{field.name}')}"
    return flag(field.name)


def metavar_of(field: Field) -> str | None:
    """Return the placeholder that stands for a setting's value in the help, such as `FILE`."""
    # A list of the choices here would leave little room for the help in a narrow terminal.
    if choices_of(field):
        return "CHOICE"
    kind: Any = next(iter(get_args(field.type)), field.type)
    return field.metadata.get("metavar") or METAVARS.get(kind)


def _parameter(field: Field) -> Parameter:
    """Return the Typer argument or option of one setting."""
    metadata = field.metadata
    kind: Any = field.type
    if get_origin(kind) is tuple:
        # If an item may be a string or a TOML table, the command line takes only the string.
        item = get_args(kind)[0]
        kind = GenericAlias(list, get_args(item)[:1] or (item,))
    if metadata.get("joined"):
        kind = list[str]
    display: dict[str, Any] = {
        "help": help_text(field),
        "metavar": metavar_of(field),
        "show_default": False,
    }
    if metadata.get("positional"):
        # Typer adds brackets of its own.
        display["metavar"] = re.sub(r"^\[(.*)\]$", r"\1", metadata["metavar"])
        return _keyword(field.name, kind | None, typer.Argument(**display))
    flags = filter(None, [long_flag(field), metadata.get("short")])
    return _keyword(
        field.name, kind | None, typer.Option(*flags, rich_help_panel=metadata["panel"], **display)
    )


def _global_parameter(name: str, kind: Any, description: str) -> Parameter:
    info = typer.Option(
        flag(name),
        help=description,
        metavar=METAVARS[kind],
        show_default=False,
        rich_help_panel=OUTPUT,
    )
    return _keyword(name, kind | None, info)


def _keyword(name: str, kind: Any, info: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, info])
