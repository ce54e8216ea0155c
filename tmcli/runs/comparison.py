"""`compare.json`: what a comparison's runs cannot tell of it themselves."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tmcli.runs.migration import FORMAT_VERSION
from tmcli.runs.record import read_record, write_record

COMPARISON_FILE = "compare.json"
REPORT_FILE = "report.html"


class Missing(BaseModel):
    variant: str
    run: str
    reason: str


class Call(BaseModel):
    command: str
    variants: dict[str, dict[str, Any]] = {}
    runs: list[str] = []
    """The folders that it asked for."""


class Comparison(Call):
    format_version: int = FORMAT_VERSION
    earlier: list[Call] = []
    """Earlier commands that asked for runs here which no later one did."""
    margin: float
    missing: list[Missing] = []
    outdated: list[str] = []
    """The runs that --overwrite has yet to replace. They stay, but no longer count."""
    older_recipe: list[str] = []
    """The runs whose methods are trained differently today. They stay, but no longer count."""
    warnings: list[str] = []

    def calls_beyond(self, runs: list[str]) -> list[Call]:
        """Oldest first, each with only the runs that are not among these."""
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
    is_there = (folder / COMPARISON_FILE).is_file()
    return read_record(folder, COMPARISON_FILE, Comparison) if is_there else None


def write_comparison(folder: Path, record: Comparison) -> None:
    write_record(folder / COMPARISON_FILE, record)
