"""What a row of the command table holds, and how it becomes a Python function."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass
from inspect import Parameter, Signature
from os import PathLike, fspath
from pkgutil import resolve_name
from typing import Any, ParamSpec, Protocol, overload

from tmcli.settings.fields import Settings, declared_fields, positional_fields

P = ParamSpec("P")
Json = dict[str, Any]
Argument = str | PathLike[str] | Sequence[str | PathLike[str]]


@dataclass(frozen=True)
class Command:
    """One row of the command table."""

    name: str
    settings: type[Settings]
    workflow: str
    """This is the `module:function` in `tmcli.workflows` that turns settings into a result."""
    presenter: str | None
    """This function in `tmcli.cli.presenters` shows the result to a person, if there is any."""
    panel: str
    summary: str
    example: str
    has_failed: Callable[[Any], bool] | None
    """This tells from the result whether a check failed, for which the CLI exits with 3."""
    afterwards: Callable[[Any], None] | None
    """This is called with the result once it has been shown. A server runs here."""

    @property
    def function_name(self) -> str:
        return self.name.replace(" ", "_")

    def run(self, settings: Settings) -> Any:
        """Import the workflow, and return its result."""
        return resolve_name(f"tmcli.workflows.{self.workflow}")(settings)


class ApiFunction(Protocol[P]):
    """A command's function takes up to three arguments by position, and its options as keywords."""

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
    kind, signature = command.settings, _signature(command.settings)

    def function(*arguments: Any, **options: Any) -> Json:
        from tmcli.api.results import json_of
        from tmcli.runs.read_files import protecting
        from tmcli.settings.resolve import as_typed, resolve

        given = signature.bind(*arguments, **options).arguments
        values = {
            name: fspath(value) if isinstance(value, PathLike) else value
            for name, value in given.items()
            if value is not None
        }
        settings = resolve(kind, as_typed(kind, values))
        with protecting(settings):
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
    """Put the command's arguments first, then its output if that is required, then its options."""
    declared = declared_fields(kind)
    leading = positional_fields(kind)
    leading += [one for one in declared if one.name == "output" and one.default is MISSING]
    parameters = [
        Parameter(
            one.name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if one.default is MISSING else one.default,
        )
        for one in leading
    ]
    parameters += [
        Parameter(
            one.name,
            Parameter.KEYWORD_ONLY,
            default=None if one.default is MISSING else one.default,
            annotation=one.type,
        )
        for one in declared
        if one not in leading
    ]
    return Signature(parameters, return_annotation=Json)
