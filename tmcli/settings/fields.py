"""This module provides the base class of all settings, and the functions that declare them.

Settings are plain dataclasses, which keeps `--help` quick. pydantic validates their values only
when a command runs.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, dataclass, field, fields
from inspect import get_annotations
from typing import Any, Self

from tmcli.errors import InputError, listed

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600}
_TIME_PART = re.compile(r"(\d+(?:\.\d+)?)([smh])")


# These are the panels of `--help`.
DATA = "Data"
SPLITS = "Splits"
MODEL = "Model"
TRAINING = "Training"
SCORING = "Scoring"
GATE = "Gate for CI"
OUTPUT = "Output"
TRANSFER = "Transfer"
FROZEN = "Frozen features"
SERVER = "Server"
ANSWERS = "Question answering and generation"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """This is the base class of every group of options, and of every command's settings.

    A group is a dataclass of related options, such as `SplitOptions`, and has no other base class.
    The settings class of a command or a method inherits from the groups that it needs, and adds its
    own options. A group that several commands share passes the class keyword `title`, which becomes
    its heading in `docs/commands.md`.
    """

    # This has no annotation, because every annotated name is taken for a setting.
    group_title = ""

    def __init_subclass__(cls, title: str = "") -> None:
        cls.group_title = title

    @classmethod
    def of(cls, source: "Settings", **changes: Any) -> Self:
        """Return an instance of this class, copying each field that `source` also has.

        The other fields keep their defaults. Keyword arguments in `changes` override any field.
        """
        names = setting_names(cls) & setting_names(type(source))
        return cls(**{name: getattr(source, name) for name in names} | changes)

    def check(self) -> None:
        """Raise an `InputError` for invalid values that types and numeric bounds cannot catch.

        A subclass overrides this to validate only the options that it declares. The override does
        not call `super()`, because `check_all` calls `check` on every base class.
        """

    def check_all(self) -> None:
        """Validate these settings, and raise an `InputError` for the first invalid value.

        This calls the `check=` function of each field that is not None, and then the `check` method
        of each base class and of this class.
        """
        for setting in fields(self):
            value = getattr(self, setting.name)
            if "check" in setting.metadata and value is not None:
                setting.metadata["check"](value)
        for base in reversed(type(self).__mro__):
            if "check" in vars(base):
                vars(base)["check"](self)

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        """Return the names of the settings that this class takes from a --config TOML file.

        Here these are all of the class's fields. `values` maps setting names to what the user gave,
        in the file or as flags. A subclass can use it to return fewer names: `BaselineSettings`
        leaves out `epochs` if `values["method"]` is svm.
        """
        return setting_names(cls)


def option(default: Any, description: str, panel: str | None = None, **extra: Any) -> Any:
    """Declare a setting that is given by a flag, with `description` as its help text.

    `panel` is the section of `--help` that shows it. `extra` may hold these keys:

    - `ge`, `gt`, `le` and `lt` are bounds, and `check` is a function that validates the value.
    - `short` is a short flag, and `metavar` names the value in the help.
    - `negatable=True` adds the opposite of a Boolean flag, such as --no-header for --header.
    - `joined=True` makes the flag repeatable, and stores its values as one row of CSV.
    - `comma_separated=True` marks a string such as `3,6`, which TOML or Python may give as a list.
    - `takes_position=True` accepts a position in place of a name, as in `sheet = 2` in TOML.
    - `tasks` lists the only tasks, such as tagging, for which the setting may be given.
    - `affects_result=False` marks a setting, such as --device, that may change on --resume.
    - `has_flag=False` keeps the setting off the command line.
    """
    return field(default=default, metadata={"description": description, "panel": panel, **extra})


def argument(description: str, metavar: str, default: Any = MISSING, **extra: Any) -> Any:
    """Declare a setting that is given as a positional argument on the command line.

    `description` is its help text, and `metavar` is its name in the help, such as `DATA`. `extra`
    takes the keys that `option` takes, and `comes_first=True` puts this argument before the others.
    """
    return option(default, description, positional=True, metavar=metavar, **extra)


def without_flag(default: Callable[[], Any]) -> Any:
    """Declare a setting that has no flag, and so comes only from a TOML file or from Python.

    `default` is called to make the default value, like a dataclass's `default_factory`.
    """
    return field(default_factory=default, metadata={"panel": None, "has_flag": False})


def setting_names(kind: type[Settings]) -> set[str]:
    """Return the names of all the settings of a group, a method or a command."""
    return {setting.name for setting in fields(kind)}


def declared_fields(kind: type[Settings]) -> list[Field[Any]]:
    """Return the dataclass fields of the settings class `kind`, in the order of declaration.

    For `class C(A, B)`, the fields declared in A come first, then those in B, then those in C.
    """
    by_name = {setting.name: setting for setting in fields(kind)}
    names = [name for base in (*kind.__bases__, kind) for name in get_annotations(base)]
    return [by_name[name] for name in dict.fromkeys(names)]


def positional_fields(kind: type[Settings]) -> list[Field[Any]]:
    """Return the settings that are given by position, in the order in which they are typed."""
    positional = [
        setting for setting in declared_fields(kind) if setting.metadata.get("positional")
    ]
    return sorted(positional, key=lambda setting: not setting.metadata.get("comes_first"))


def flag(name: str) -> str:
    """Return the command-line flag of a setting, such as `--train-size` for `train_size`."""
    return "--" + name.replace("_", "-")


def as_cli_arguments(name: str, value: Any, short: str | None = None) -> list[str]:
    """Return the command-line words that give a setting this value, such as `["--seed", "1"]`."""
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    parts = value if isinstance(value, list) else [value]
    return [word for part in parts for word in (short or flag(name), str(part))]


def join_names(names: Iterable[str]) -> str:
    """Join names, such as those of columns, into one row of CSV.

    A name that contains a comma is quoted, so `["a", "b,c"]` becomes `a,"b,c"`.
    """
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(names)
    return row.getvalue()


def split_joined_names(joined: str | None) -> list[str]:
    """Split a row of CSV into names, so that `a,"b,c"` becomes `["a", "b,c"]`.

    A repeated option such as --group-column stores its values in this form. None gives [].
    """
    if not joined:
        return []
    if "\n" in joined:
        return [joined]
    return next(csv.reader([joined], skipinitialspace=True))


def non_default(settings: Settings, names: Iterable[str]) -> list[str]:
    """Return those of the field `names` whose value in `settings` is not the field's default."""
    return [name for name in names if getattr(settings, name) != getattr(type(settings), name)]


def check_dependencies(settings: Settings, **dependants: list[str]) -> None:
    """Raise an `InputError` if a setting is given without another setting that it depends on.

    For example, `lora=["lora_rank"]` refuses a non-default --lora-rank unless --lora is set.
    """
    for needed, names in dependants.items():
        if not getattr(settings, needed) and (given := non_default(settings, names)):
            raise InputError(f"{flag(given[0])} does nothing without {flag(needed)}. Add that.")


def check_for_task(settings: Settings, task: str) -> None:
    """Raise an `InputError` if a setting is given that does not apply to this task."""
    for setting in fields(settings):
        tasks = setting.metadata.get("tasks")
        if tasks and task not in tasks and getattr(settings, setting.name) != setting.default:
            raise InputError(
                f"{flag(setting.name)} is for {listed(tasks)}, and the task is {task}. Drop it."
            )


def seconds(text: str, name: str) -> float:
    """Convert a duration such as `90s`, `10m` or `1h30m` to seconds.

    If `text` is not valid, the error names the flag of the setting `name`, such as `max_time`.
    """
    total = sum(
        float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _TIME_PART.findall(text)
    )
    if _TIME_PART.sub("", text) or not total:
        raise InputError(f"{flag(name)} is {text!r}. Give a time such as 90s, 10m or 1h30m.")
    return total
