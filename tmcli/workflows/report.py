"""`tmcli report`."""

from collections.abc import Sequence
from pathlib import Path

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.report import exports
from tmcli.report.document import Report
from tmcli.report.results import Result
from tmcli.runs.comparison import read_comparison
from tmcli.runs.record import is_run, is_unfinished, read_run
from tmcli.settings.commands import DEFAULT_MARGIN, ReportSettings
from tmcli.workflows.spreadsheets import SPREADSHEETS, write_spreadsheet
from tmcli.workflows.writing import check_writable, write_whole

_ENDINGS = (*exports.TEXTS, *SPREADSHEETS)


def report(settings: ReportSettings) -> Report:
    """Set runs side by side, and write that to a file if asked."""
    if settings.output:
        check_report_name(settings.output)
    made = gather(settings.runs, settings.margin)
    if settings.output:
        write_report(made, settings.output)
    return made


def check_report_name(path: Path, within: Path | None = None) -> None:
    """`within` is a folder that is yet to be made."""
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(f"{path}: give the report a name that ends in {listed(_ENDINGS)}.")
    if within is None or path.parent.resolve() != within.resolve():
        check_writable(path)


def gather(given: Sequence[Path], margin: float | None) -> Report:
    """From run folders, and from folders that hold runs or comparisons."""
    folders: dict[Path, Path] = {}
    comparisons = []
    pending = list(given)
    while pending:
        path = pending.pop(0)
        if path.is_file() and len(given) > 1:
            log.warning(f"{path} is left out: it is a file, not a run.")
            continue
        inside = sorted(path.iterdir()) if path.is_dir() and not is_run(path) else []
        if comparison := read_comparison(path):
            comparisons.append(comparison)
        else:
            for folder in filter(is_unfinished, inside):
                log.warning(f"{folder} is left out: it is not finished.")
        nested = [folder for folder in inside if folder.is_dir() and read_comparison(folder)]
        pending += nested
        for folder in [*filter(is_run, inside)] or ([] if nested or comparison else [path]):
            folders.setdefault(folder.resolve(), folder)
    if not folders:
        raise InputError("None of these is a finished run. Give folders that -o made.")
    if margin is None:
        margin = comparisons[0].margin if comparisons else DEFAULT_MARGIN
    return Report(
        [Result(folder, read_run(folder)) for folder in folders.values()], comparisons, margin
    )


def write_report(made: Report, path: Path) -> None:
    if path.suffix.lower() in SPREADSHEETS:
        write_spreadsheet(path, *exports.as_rows(made))
    else:
        write_whole(path, [exports.TEXTS[path.suffix.lower()](made)])
    log.info(f"Wrote {path}")
