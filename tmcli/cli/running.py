"""This module runs one command: it resolves the settings, prints the result and exits.

It also turns each kind of failure into a message and an exit status.
"""

import os
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import fields
from io import StringIO
from pathlib import Path
from typing import Any

import typer

from tmcli.api.commands import COMMANDS
from tmcli.api.functions import Command
from tmcli.api.results import json_of
from tmcli.cli import presenters, terminal
from tmcli.errors import InputError, TrainingError
from tmcli.progress import log
from tmcli.runs.folder import Draft
from tmcli.runs.input_files import protecting
from tmcli.runs.processes import is_main_process
from tmcli.settings.fields import Settings
from tmcli.settings.inference import JobOptions
from tmcli.settings.resolve import Config, resolve
from tmcli.settings.run_options import RunOptions
from tmcli.settings.training import CompareSettings

# These are the exit statuses, other than 0 for success.
FAILED = 1
BAD_INPUT = 2
CHECK_FAILED = 3
INTERRUPTED = 130


def run(command: Command, given: dict[str, Any]) -> None:
    """Run a command with the values that Typer parsed, and turn a failure into an exit status."""
    as_json = given.pop("json")
    debug = given.pop("debug")
    config: Path | None = given.pop("config")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The libraries' own warnings and advice would bury tmcli's messages.
    for name in ("TRANSFORMERS_VERBOSITY", "HF_HUB_VERBOSITY", "TORCH_CPP_LOG_LEVEL"):
        os.environ.setdefault(name, "error")
    # A character that the terminal's encoding lacks is shown as an escape, and raises no error.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log.disabled = not is_main_process()
    settings = None
    try:
        with terminal.reporting() if is_main_process() else redirect_stdout(StringIO()):
            values = {name: value for name, value in given.items() if value not in (None, [])}
            settings = resolve(command.settings, values, _config(config))
            with protecting(settings, config):
                _run_and_show(command, settings, bool(as_json))
    except KeyboardInterrupt:
        terminal.show_message(_interruption_message(settings))
        raise typer.Exit(INTERRUPTED) from None
    except typer.Exit:
        raise
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Python would report that again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if debug:
            raise
        terminal.show_message(_error_message(error), "Error: ", "bold red")
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None


def _interruption_message(settings: Settings | None) -> str:
    """Return the message for Ctrl-C, which says how to continue if the command can be resumed."""
    if isinstance(settings, CompareSettings):
        return "Interrupted. Repeat the command to go on."
    if isinstance(settings, RunOptions) and Draft(settings.output).has_checkpoint:
        return "Interrupted. Repeat the command with --resume to go on."
    if isinstance(settings, JobOptions) and getattr(settings, "output", None):
        return "Interrupted. Repeat the command with --resume to go on."
    return "Interrupted."


def _config(path: Path | None) -> Config | None:
    keys = {field.name for command in COMMANDS for field in fields(command.settings)}
    return Config(path, keys) if path else None


def _run_and_show(command: Command, settings: Settings, as_json: bool) -> None:
    result = command.run(settings)
    if as_json:
        terminal.show_json(json_of(result))
    elif command.presenter:
        getattr(presenters, command.presenter)(result, settings)
    sys.stdout.flush()
    if command.has_failed and command.has_failed(result, settings):
        raise typer.Exit(CHECK_FAILED)
    if command.afterwards:
        command.afterwards(result)


def _error_message(error: Exception) -> str:
    """Return the message that the user sees for an exception, with a remedy if one is known."""
    if isinstance(error, InputError | TrainingError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the disk's free space and permissions; --debug shows more."
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Give fewer rows or labels, or use --train-size."
    if type(error).__name__ == "OutOfMemoryError":
        return "The device ran out of memory. Lower --pass-tokens or --max-length."
    return f"{type(error).__name__}: {str(error)[:500]}\nAdd --debug to see the traceback."
