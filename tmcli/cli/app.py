"""This module builds the Typer application, with a subcommand for each entry of `COMMANDS`.

No heavy library is imported until a command runs, so that `--help` is quick.
"""

from inspect import Signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tmcli.api.commands import COMMANDS, PRETRAIN
from tmcli.api.functions import Command
from tmcli.cli.options import parameters


class _Subcommand(TyperCommand):
    def get_help_option(self, ctx: Any) -> Any:
        """Return the --help flag without the type `<bool>` that Typer would show beside it."""
        if option := super().get_help_option(ctx):
            option.metavar = ""
        return option


app = typer.Typer(
    help="tmcli does transfer learning on text. It trains and compares methods from Naive Bayes to "
    "BERT, on the same splits and with the same scorer.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_GROUPS = {
    "": app,
    "vectors": typer.Typer(help="Train and explore word vectors.", no_args_is_help=True),
}
app.add_typer(_GROUPS["vectors"], name="vectors", rich_help_panel=PRETRAIN)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"tmcli {version('tmcli')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            help="Show tmcli's version and exit.",
            callback=_show_version,
            is_eager=True,
        ),
    ] = False,
) -> None:
    # This callback exists only to declare --version.
    pass


def _register(command: Command) -> None:
    """Add a command to the Typer application, as a subcommand of `tmcli`."""

    def invoke(**given: Any) -> None:
        from tmcli.cli import running

        running.run(command, given)

    declared = parameters(command.settings)
    invoke.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in declared}
    group, _, name = command.name.rpartition(" ")
    panel = None if group else command.panel
    add = _GROUPS[group].command(
        name,
        cls=_Subcommand,
        help=command.summary,
        epilog=f"Example: {command.example}",
        rich_help_panel=panel,
    )
    add(invoke)


for _command in COMMANDS:
    _register(_command)


def main() -> None:
    """Run the `tmcli` command line with the process's arguments."""
    app(prog_name="tmcli")
