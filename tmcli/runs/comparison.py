"""`compare.json`: what a comparison's runs cannot tell of it themselves."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tmcli.runs.record import FORMAT_VERSION, read_record, write_record

COMPARISON_FILE = "compare.json"


class Missing(BaseModel):
    variant: str
    run: str
    reason: str


class Comparison(BaseModel):
    format_version: int = FORMAT_VERSION
    command: str
    variants: dict[str, dict[str, Any]] = {}
    margin: float
    missing: list[Missing] = []
    outdated: list[str] = []
    """The runs that --overwrite has yet to replace. They stay, but no longer count."""
    warnings: list[str] = []


def read_comparison(folder: Path) -> Comparison | None:
    is_there = (folder / COMPARISON_FILE).is_file()
    return read_record(folder, COMPARISON_FILE, Comparison) if is_there else None


def write_comparison(folder: Path, record: Comparison) -> None:
    write_record(folder / COMPARISON_FILE, record)
