"""Running one command: its settings, its messages and its exit status."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import typer

from tmcli.cli import terminal
from tmcli.errors import InputError, TrainingError
from tmcli.progress import log
from tmcli.runs.folder import Draft
from tmcli.runs.processes import is_main_process
from tmcli.runs.read_files import protecting
from tmcli.settings.commands import CompareSettings
from tmcli.settings.groups import RunSettings, Settings
from tmcli.settings.resolve import resolve

FAILED, BAD_INPUT, SERIOUS_FINDING, INTERRUPTED = 1, 2, 3, 130


def run(action: Callable[[Any, bool], None], kind: type[Settings], given: dict[str, Any]) -> None:
    as_json, debug = given.pop("json"), given.pop("debug")
    config: Path | None = given.pop("config")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The libraries' bars and advice would bury ours.
    for name in ("TRANSFORMERS_VERBOSITY", "HF_HUB_VERBOSITY", "TORCH_CPP_LOG_LEVEL"):
        os.environ.setdefault(name, "error")
    # A label that the terminal's encoding lacks is shown as an escape, and stops nothing.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log.disabled = not is_main_process()
    settings = None
    try:
        with terminal.reporting() if is_main_process() else redirect_stdout(StringIO()):
            values = {name: value for name, value in given.items() if value not in (None, [])}
            settings = resolve(kind, values, config)
            with protecting(settings, config):
                action(settings, bool(as_json))
            sys.stdout.flush()
    except KeyboardInterrupt:
        resumable = isinstance(settings, RunSettings) and Draft(settings.output).has_checkpoint
        advice = " Repeat the command with --resume to go on." * resumable
        terminal.tell(
            "Interrupted."
            + (" Repeat the command to go on." if kind is CompareSettings else advice)
        )
        raise typer.Exit(INTERRUPTED) from None
    except typer.Exit:
        raise
    except BrokenPipeError:
        # The reader, `head` say, has all that it wants. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if debug:
            raise
        terminal.tell(_explain(error), "Error: ", "bold red")
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None


def _explain(error: Exception) -> str:
    if isinstance(error, InputError | TrainingError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the disk's free space and permissions; --debug shows more."
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Give fewer rows or labels, or use --train-size."
    if type(error).__name__ == "OutOfMemoryError":
        return "The device ran out of memory. Lower --pass-tokens or --max-length."
    return f"{type(error).__name__}: {str(error)[:500]}\nAdd --debug to see the traceback."
