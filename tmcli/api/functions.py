"""This module defines `Command`, and makes the Python API function that runs a command."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass
from inspect import Parameter, Signature
from os import PathLike, fspath
from pkgutil import resolve_name
from typing import Any, ParamSpec, Protocol, overload

from tmcli.settings.fields import Settings, declared_fields, positional_fields

P = ParamSpec("P")
Json = dict[str, Any]


class Frame(Protocol):
    """A `Frame` is a pandas DataFrame or Series, or a `datasets` Dataset or DatasetDict."""

    @property
    def shape(self) -> Any: ...


Argument = str | PathLike[str] | Frame | Sequence[str | PathLike[str] | Frame]


@dataclass(frozen=True)
class Command:
    """A `Command` describes one tmcli subcommand: its settings class, its code and its help."""

    name: str
    settings: type[Settings]
    workflow: str
    """This names the function that implements the command, as `module:function`.

    The module is in `tmcli.workflows`. The function takes the settings and returns the result.
    """
    presenter: str | None
    """This names the function in `tmcli.cli.presenters` that prints the command's result.

    It is None for a command that has no such function.
    """
    panel: str
    """This is the heading under which `tmcli --help` lists the command."""
    summary: str
    example: str
    has_failed: Callable[[Any, Any], bool] | None
    """This optional function takes the result and the settings, and returns whether a check failed.

    If so, tmcli exits with status 3, as when `tmcli check` finds a serious problem in the data.
    """
    afterwards: Callable[[Any], None] | None
    """This optional hook receives the command's result once that has been printed.

    `serve` uses the hook to start its HTTP server.
    """

    @property
    def function_name(self) -> str:
        """Return the name of the command's Python function, such as `vectors_train`."""
        return self.name.replace(" ", "_")

    def run(self, settings: Settings) -> Any:
        """Import the function that implements the command, and return its result for `settings`."""
        from tmcli.data.formats import limits
        from tmcli.runs.processes import share_cores

        share_cores()
        limits.factor.set(getattr(settings, "limit_factor", 1))
        return resolve_name(f"tmcli.workflows.{self.workflow}")(settings)


class ApiFunction(Protocol[P]):
    """This is the type of a Python API function that runs a command, such as `tmcli.finetune`.

    The function takes the command's positional arguments, such as the data file, by position, and
    its options as keywords. It returns the dictionary that `--json` would print.
    """

    @overload
    def __call__(self, first: Argument, /, *args: P.args, **options: P.kwargs) -> Json: ...

    @overload
    def __call__(
        self, first: Argument, second: Argument, /, *args: P.args, **options: P.kwargs
    ) -> Json: ...

    @overload
    def __call__(
        self,
        first: Argument,
        second: Argument,
        third: Argument,
        /,
        *args: P.args,
        **options: P.kwargs,
    ) -> Json: ...

    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> Json: ...


def function_of(command: Command) -> Any:
    """Return a function that runs the command, and returns what `--json` would print."""
    kind = command.settings
    signature = _signature(kind)

    def function(*arguments: Any, **options: Any) -> Json:
        from tmcli.api.results import json_of
        from tmcli.data.formats.frames import is_frame, lending
        from tmcli.runs.input_files import protecting
        from tmcli.settings.resolve import coerce_values, resolve

        frames: dict[str, Any] = {}

        def plain(name: str, value: Any) -> Any:
            """Return a path as a string, and a table in memory as a name for it."""
            if isinstance(value, list | tuple):
                return [plain(f"{name} {number}", item) for number, item in enumerate(value, 1)]
            if not is_frame(value):
                return fspath(value) if isinstance(value, PathLike) else value
            if name == "text":
                return list(value)
            label = f"{type(value).__name__} ({name})"
            frames[label] = value
            return label

        given = signature.bind(*arguments, **options).arguments
        values = {name: plain(name, value) for name, value in given.items() if value is not None}
        settings = resolve(kind, coerce_values(kind, values))
        with lending(frames), protecting(settings):
            result = command.run(settings)
            content = json_of(result)
            if command.afterwards:
                command.afterwards(result)
        return content

    function.__name__ = function.__qualname__ = command.function_name
    function.__doc__ = (
        f"{command.summary}\n\nThe keywords are the options of `tmcli {command.name}`, and the "
        "result is what its --json prints."
    )
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _signature(kind: type[Settings]) -> Signature:
    """Return the signature of the Python API function whose settings class is `kind`.

    The command's positional arguments come first. If the command requires --output, `output` comes
    next and can also be passed by position, unless an argument is optional. All other options are
    keyword-only.
    """
    declared = declared_fields(kind)
    leading = positional_fields(kind)
    if all(field.default is MISSING for field in leading):
        leading += [one for one in declared if one.name == "output" and one.default is MISSING]
    parameters = [
        Parameter(
            field.name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if field.default is MISSING else field.default,
        )
        for field in leading
    ]
    parameters += [
        Parameter(
            field.name,
            Parameter.KEYWORD_ONLY,
            default=None if field.default is MISSING else field.default,
            annotation=field.type,
        )
        for field in declared
        if field not in leading
    ]
    return Signature(parameters, return_annotation=Json)
