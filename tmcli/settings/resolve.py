"""This module turns flags and a TOML file into validated settings.

It also writes settings back out as JSON, as TOML and as a command line.
"""

import difflib
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_origin

from pydantic import TypeAdapter, ValidationError

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.fields import (
    Settings,
    as_cli_arguments,
    declared_fields,
    flag,
    join_names,
    positional_fields,
)

S = TypeVar("S", bound=Settings)
# Building a `TypeAdapter` takes longer than using it, and a comparison asks for hundreds.
_adapter: Callable[[type], TypeAdapter] = cache(TypeAdapter)


@dataclass(frozen=True)
class Config:
    """A `Config` is the TOML file that --config names. It may hold several commands' settings."""

    path: Path
    known_keys: set[str]
    """These are the keys that the TOML file may contain: the setting names of all commands."""

    def values_for(self, kind: type[Settings], given: dict[str, Any]) -> dict[str, Any]:
        """Read the TOML file, and return its values for the settings that the class `kind` takes.

        `given` holds the values from the command line. They are not returned, but can decide which
        keys are used: with `baseline --method svm`, the file's `epochs` is ignored.
        """
        path = self.path
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"--config {path} cannot be read as TOML: {error}") from None
        values = {key.replace("-", "_"): value for key, value in table.items()}
        if unknown := [key for key in values if key not in self.known_keys]:
            near = difflib.get_close_matches(unknown[0], sorted(self.known_keys), n=1)
            remedy = f"Did you mean {near[0]}?" if near else "The keys are the options in --help."
            raise InputError(f"{path}: the key {unknown[0]!r} is unknown. {remedy}")
        used = kind.keys_for(values | given)
        if unused := sorted(values.keys() - used):
            log.info(
                f"{path}: these keys are for other commands or methods, and are not used here: "
                f"{listed(unused)}"
            )
        return coerce_values(kind, {key: value for key, value in values.items() if key in used})


def resolve(kind: type[S], given: dict[str, Any], config: Config | None = None) -> S:
    """Build validated settings of the class `kind` from the `given` values and a TOML file.

    A `given` value overrides the file's value. Invalid values raise an `InputError`.
    """
    from_file = config.values_for(kind, given) if config else {}
    # Both settings give the length of training, so a flag for either overrides both in the file.
    if given.keys() & {"epochs", "steps"}:
        from_file = {
            key: value for key, value in from_file.items() if key not in ("epochs", "steps")
        }
    joined = [field.name for field in fields(kind) if field.metadata.get("joined")]
    given = given | coerce_values(kind, {name: given[name] for name in joined if name in given})
    try:
        settings = _adapter(kind).validate_python(from_file | given)
    except ValidationError as error:
        problems = [
            _error_message(kind, problem, given, config.path if config else None)
            for problem in error.errors()
        ]
        raise InputError("\n".join(problems)) from None
    settings.check_all()
    return settings


def as_json(settings: Settings) -> dict[str, Any]:
    """Return all the settings as a dictionary of JSON values."""
    return _adapter(type(settings)).dump_python(settings, mode="json")


def requested(settings: Settings) -> dict[str, Any]:
    """Return the settings that the user changed from their defaults, as JSON values.

    Settings declared with `affects_result=False`, such as --device, are left out.
    """
    values = as_json(settings)
    return {
        field.name: values[field.name]
        for field in fields(settings)
        if field.metadata.get("affects_result", True)
        and getattr(settings, field.name) != field.default
    }


def as_toml(values: dict[str, Any]) -> str:
    """Return the settings in `values` as the text of a TOML file that --config can read."""
    import tomli_w

    return tomli_w.dumps({flag(key)[2:]: value for key, value in values.items()})


def command_line(command: str, settings: Settings) -> str:
    """Return the shell command that reproduces these settings.

    It leaves out --overwrite, --resume and the settings that have no flag.
    """
    values = as_json(settings)
    words = ["tmcli", command]
    kind = type(settings)
    for field in dict.fromkeys([*positional_fields(kind), *declared_fields(kind)]):
        value = values[field.name]
        is_default = getattr(settings, field.name) == field.default
        if (
            is_default
            or field.name in ("overwrite", "resume")
            or not field.metadata.get("has_flag", True)
        ):
            continue
        flags_and_values = as_cli_arguments(field.name, value, field.metadata.get("short"))
        if field.metadata.get("positional"):
            # A positional argument is typed as its values alone.
            words += flags_and_values[1::2]
        else:
            words += flags_and_values
    return shlex.join(words)


def _error_message(
    kind: type[Settings], problem: Any, given: dict[str, Any], config: Path | None
) -> str:
    """Return the message for `problem`, one error from pydantic's validation of `kind`.

    The message names the flag if the setting is in `given`, which holds the command line's values.
    Otherwise, it names the key in the TOML file `config`.
    """
    field = next(field for field in fields(kind) if field.name == problem["loc"][0])
    name = field.metadata["metavar"] if field.metadata.get("positional") else flag(field.name)
    if problem["type"] == "missing" and field.default is MISSING:
        return f"{name} is missing. {field.metadata['description']}"
    place = name if field.name in given else f"{config}: {field.name}"
    message = f"{place} is {problem['input']!r}. {problem['msg']}."
    bounds = problem.get("ctx", {})
    upper_bound = bounds.get("lt", bounds.get("le"))
    if upper_bound is not None and upper_bound <= 1:
        # The setting is a share, so a value above 1 was probably meant as a percentage.
        value = float(problem["input"])
        if 1 < value <= 100:
            message += f" For {value:g}%, write {value / 100:g}."
    return message


def coerce_values(kind: type[Settings], table: dict[str, Any]) -> dict[str, Any]:
    """Convert the values in `table` to the field types of the settings class `kind`.

    For example, `text-column = 2` then means the same as `--text-column 2`. Hyphens in keys become
    underscores, and the value of an unknown key is left unchanged.
    """
    declared = {field.name: field for field in fields(kind)}
    values = {key.replace("-", "_"): value for key, value in table.items()}
    return {
        name: _typed(value, declared[name]) if name in declared else value
        for name, value in values.items()
    }


def _typed(value: Any, field: Field[Any]) -> Any:
    """Convert a value from TOML or Python to the type in which the setting `field` is stored.

    For example, --layers is stored as a string, so `[3, 6]` becomes `"3,6"`.
    """
    if value is None:
        return None
    items = value if isinstance(value, list | tuple) else [value]
    if get_origin(field.type) is tuple:
        # The named tables `[also.chunks]` and `[also.parts]` mean the same as two `[[also]]`.
        if isinstance(value, dict) and all(isinstance(inner, dict) for inner in value.values()):
            items = list(value.values())
        return [item if isinstance(item, dict) else str(item) for item in items]
    if field.metadata.get("joined"):
        return str(items[0]) if len(items) == 1 else join_names(map(str, items))
    if field.metadata.get("comma_separated"):
        return ",".join(map(str, items))
    if field.metadata.get("takes_position"):
        return str(value)
    return value
