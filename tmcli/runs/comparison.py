"""This module reads and writes `compare.json`, the record of a comparison.

It holds what cannot be learnt from the comparison's run folders.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tmcli.runs.migration import FORMAT_VERSION
from tmcli.runs.record import read_record, write_record

COMPARISON_FILE = "compare.json"
REPORT_FILE = "report.html"


class Missing(BaseModel):
    """A `Missing` names a run that a comparison planned but lacks, and gives the reason."""

    variant: str
    run: str
    reason: str


class Call(BaseModel):
    """A `Call` records one `tmcli compare` command, with the variants and runs it asked for."""

    command: str
    variants: dict[str, dict[str, Any]] = {}
    runs: list[str] = []
    """These are the names of the run folders that the command asked for."""


class Comparison(Call):
    """A `Comparison` is the content of `compare.json`: the latest command and its outcome."""

    format_version: int = FORMAT_VERSION
    earlier: list[Call] = []
    """These earlier commands asked for runs in the folder that no later command asked for."""
    margin: float
    missing: list[Missing] = []
    outdated: list[str] = []
    """`--overwrite` has yet to replace these runs. They stay on disk, but are not ranked."""
    older_recipe: list[str] = []
    """These runs used an older recipe of their method. They stay on disk, but are not ranked."""
    warnings: list[str] = []

    def calls_beyond(self, runs: list[str]) -> list[Call]:
        """Return the recorded commands, oldest first, that asked for runs other than `runs`.

        Each returned command lists only those other runs.
        """
        calls = (
            Call(
                command=call.command,
                variants=call.variants,
                runs=[name for name in call.runs if name not in runs],
            )
            for call in (*self.earlier, self)
        )
        return [call for call in calls if call.runs]


def read_comparison(folder: Path) -> Comparison | None:
    """Read a folder's `compare.json`, or return None if the folder has none."""
    if not (folder / COMPARISON_FILE).is_file():
        return None
    return read_record(folder, COMPARISON_FILE, Comparison)


def write_comparison(folder: Path, record: Comparison) -> None:
    write_record(folder / COMPARISON_FILE, record)
