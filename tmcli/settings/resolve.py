"""From flags and a TOML file to checked settings, and from settings to JSON."""

import difflib
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_origin

from pydantic import TypeAdapter, ValidationError

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.fields import (
    Settings,
    as_one,
    as_words,
    declared_fields,
    flag,
    positional_fields,
)

S = TypeVar("S", bound=Settings)
# Building one takes longer than using it, and a comparison asks for hundreds.
_adapter: Callable[[type], TypeAdapter] = cache(TypeAdapter)


@dataclass(frozen=True)
class Config:
    """A `--config` file. One file may hold the settings of several commands."""

    path: Path
    known_keys: set[str]
    """These are the settings of all commands. Any other key is a slip, and is refused."""

    def values_for(self, kind: type[Settings], given: dict[str, Any]) -> dict[str, Any]:
        """Read the file, and return the values that these settings take from it."""
        path = self.path
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"--config {path} cannot be read as TOML: {error}") from None
        values = {key.replace("-", "_"): value for key, value in table.items()}
        for key in values.keys() - self.known_keys:
            near = difflib.get_close_matches(key, sorted(self.known_keys), n=1)
            remedy = f"Did you mean {near[0]}?" if near else "The keys are the options in --help."
            raise InputError(f"{path}: the key {key!r} is unknown. {remedy}")
        own = kind.keys_for(values | given)
        if unused := sorted(values.keys() - own):
            log.info(f"{path}: keys for other commands or methods, not used here: {listed(unused)}")
        return as_typed(kind, {key: value for key, value in values.items() if key in own})


def resolve(kind: type[S], given: dict[str, Any], config: Config | None = None) -> S:
    """Check the settings of one command. What is `given` wins over the file."""
    from_file = config.values_for(kind, given) if config else {}
    if given.keys() & {"epochs", "steps"}:
        from_file = {
            key: value for key, value in from_file.items() if key not in ("epochs", "steps")
        }
    lists = [field.name for field in fields(kind) if field.metadata.get("joined")]
    given = given | as_typed(kind, {name: given[name] for name in lists if name in given})
    try:
        settings = _adapter(kind).validate_python(from_file | given)
    except ValidationError as error:
        problems = [
            _describe(kind, problem, given, config.path if config else None)
            for problem in error.errors()
        ]
        raise InputError("\n".join(problems)) from None
    settings.check_all()
    return settings


def as_json(settings: Settings) -> dict[str, Any]:
    return _adapter(type(settings)).dump_python(settings, mode="json")


def requested(settings: Settings) -> dict[str, Any]:
    """The settings that were moved from their defaults and that bear on the result."""
    values = as_json(settings)
    return {
        field.name: values[field.name]
        for field in fields(settings)
        if field.metadata.get("affects_result", True)
        and getattr(settings, field.name) != field.default
    }


def as_toml(values: dict[str, Any]) -> str:
    """As `--config` reads it."""
    import tomli_w

    return tomli_w.dumps({flag(key)[2:]: value for key, value in values.items()})


def command_line(command: str, settings: Settings) -> str:
    """The call that gives these settings, but for any that only a file can hold."""
    values, words = as_json(settings), ["tmcli", command]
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
        typed = as_words(field.name, value, field.metadata.get("short"))
        words += typed[1::2] if field.metadata.get("positional") else typed
    return shlex.join(words)


def _describe(
    kind: type[Settings], problem: Any, given: dict[str, Any], config: Path | None
) -> str:
    field = next(field for field in fields(kind) if field.name == problem["loc"][0])
    name = field.metadata["metavar"] if field.metadata.get("positional") else flag(field.name)
    if problem["type"] == "missing" and field.default is MISSING:
        return f"{name} is missing. {field.metadata['description']}"
    place = name if field.name in given else f"{config}: {field.name}"
    return f"{place} is {problem['input']!r}. {problem['msg']}."


def as_typed(kind: type[Settings], table: dict[str, Any]) -> dict[str, Any]:
    """Let a file say `text-column = 2` as the command line says `--text-column 2`."""
    types = {field.name: field.type for field in fields(kind)}
    values = {key.replace("-", "_"): value for key, value in table.items()}
    return {key: _typed(key, value, types.get(key)) for key, value in values.items()}


def _typed(key: str, value: Any, annotation: Any) -> Any:
    if value is None:
        return None
    if get_origin(annotation) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        # `[also.chunks]` and `[also.parts]` say what two of `[[also]]` say.
        if isinstance(value, dict) and all(isinstance(inner, dict) for inner in value.values()):
            items = [*value.values()]
        return [item if isinstance(item, dict) else str(item) for item in items]
    if key in ("label_column", "group_column") and isinstance(value, list | tuple):
        return str(value[0]) if len(value) == 1 else as_one(map(str, value))
    if key in ("methods", "train_sizes", "layers", "hidden"):
        return ",".join(map(str, value if isinstance(value, list) else [value]))
    return str(value) if key.endswith("_column") or key == "sheet" else value
