"""What a declaration holds. Plain dataclasses keep `--help` quick; pydantic checks the values."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, dataclass, field, fields
from inspect import get_annotations
from typing import Any, Self

from tmcli.errors import InputError, listed

_SECONDS = {"s": 1, "m": 60, "h": 3600}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)([smh])")


# These are the panels of `--help`.
DATA = "Data"
SPLITS = "Splits"
MODEL = "Model"
TRAINING = "Training"
SCORING = "Scoring"
OUTPUT = "Output"
TRANSFER = "Transfer"
FROZEN = "Frozen features"
SERVER = "Server"
ANSWERS = "Questions and text to text"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of every group of options.

    A group derives from this class alone, and depends on no other group. The settings of a command
    or a method list their groups as bases, and add the options that only they have.
    """

    @classmethod
    def of(cls, source: "Settings", **changes: Any) -> Self:
        """Take the values that the source has, and the defaults for the others."""
        names = setting_names(cls) & setting_names(type(source))
        return cls(**{name: getattr(source, name) for name in names} | changes)

    def check(self) -> None:
        """Refuse values of this class's own options that no type or bound can rule out.

        `check_all` calls each class's check, so an override does not call `super()`.
        """

    def check_all(self) -> None:
        """Run the check of each option, then of each group, and then of the class itself."""
        for one in fields(self):
            value = getattr(self, one.name)
            if "check" in one.metadata and value is not None:
                one.metadata["check"](value)
        for base in reversed(type(self).__mro__):
            if "check" in vars(base):
                vars(base)["check"](self)

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        """Return the keys to take from a TOML file, which may also hold other commands' keys."""
        return setting_names(cls)


def option(default: Any, description: str, panel: str | None = None, **extra: Any) -> Any:
    """A setting given by a flag.

    `extra` holds bounds (`ge`, `gt`, `le`, `lt`), a `short` flag, a `metavar`,
    `negatable=True` for a switch that also has a `--no-` form, `joined=True` for a list that is
    kept as one text with commas, the only `tasks` that it is for, a function to `check` it, and
    `affects_result=False` for a setting that may differ when a run is resumed.
    """
    return field(default=default, metadata={"description": description, "panel": panel, **extra})


def argument(description: str, metavar: str, default: Any = MISSING, **extra: Any) -> Any:
    """A setting given by position."""
    return option(default, description, positional=True, metavar=metavar, **extra)


def without_flag(default: Callable[[], Any]) -> Any:
    """A setting that only a file or the program gives."""
    return field(default_factory=default, metadata={"panel": None, "has_flag": False})


def setting_names(kind: type[Settings]) -> set[str]:
    """Return the names of all the settings of a group, a method or a command."""
    return {one.name for one in fields(kind)}


def declared_fields(kind: type[Settings]) -> list[Field[Any]]:
    """Return the fields in the order of the groups that declare them, and then the class's own."""
    by_name = {one.name: one for one in fields(kind)}
    names = [name for base in (*kind.__bases__, kind) for name in get_annotations(base)]
    return [by_name[name] for name in dict.fromkeys(names)]


def positional_fields(kind: type[Settings]) -> list[Field[Any]]:
    """Return the settings that are given by position, in the order in which they are typed."""
    found = [one for one in declared_fields(kind) if one.metadata.get("positional")]
    return sorted(found, key=lambda one: not one.metadata.get("comes_first"))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_words(name: str, value: Any, short: str | None = None) -> list[str]:
    """A setting as it is typed."""
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    parts = value if isinstance(value, list) else [value]
    return [word for part in parts for word in (short or flag(name), str(part))]


def as_one(names: Iterable[str]) -> str:
    """Several names as a row of CSV, so that one may hold a comma."""
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(names)
    return row.getvalue()


def as_several(joined: str | None) -> list[str]:
    """Return the names that `as_one` joined."""
    if not joined or "\n" in joined:
        return [joined] if joined else []
    return next(csv.reader([joined], skipinitialspace=True))


def non_default(settings: Any, names: Iterable[str]) -> list[str]:
    """Those of the settings that are not at their defaults."""
    return [name for name in names if getattr(settings, name) != getattr(type(settings), name)]


def check_dependencies(settings: Any, **dependants: list[str]) -> None:
    """Refuse a setting that would do nothing without another."""
    for needed, names in dependants.items():
        if not getattr(settings, needed) and (given := non_default(settings, names)):
            raise InputError(f"{flag(given[0])} does nothing without {flag(needed)}. Add that.")


def check_for_task(settings: Any, task: str) -> None:
    """Refuse a setting that this task would pass over."""
    for one in fields(settings):
        tasks = one.metadata.get("tasks")
        if tasks and task not in tasks and getattr(settings, one.name) != one.default:
            raise InputError(f"{flag(one.name)} is for {listed(tasks)}; not for {task}. Drop it.")


def seconds(text: str, name: str) -> float:
    """The length of a time such as `90s`, `10m` or `1h30m`, given for the setting `name`."""
    total = sum(float(number) * _SECONDS[unit] for number, unit in _AMOUNT.findall(text))
    if _AMOUNT.sub("", text) or not total:
        raise InputError(f"{flag(name)} is {text!r}. Give a time such as 90s, 10m or 1h30m.")
    return total
