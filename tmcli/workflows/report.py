"""`tmcli report`."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.reporting.comparison import formats
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.results import StoredRun
from tmcli.reporting.output_files import check_writable, write_whole
from tmcli.reporting.spreadsheets import SPREADSHEETS, write_spreadsheet
from tmcli.runs.comparison import COMPARISON_FILE, REPORT_FILE, read_comparison
from tmcli.runs.ownership import keep_aside
from tmcli.runs.record import is_run, is_unfinished, read_run
from tmcli.settings.commands import DEFAULT_MARGIN, ReportSettings

_ENDINGS = (*formats.TEXTS, *SPREADSHEETS)
_SEAL = "<!-- tmcli sha256 "


def report(settings: ReportSettings) -> Report:
    """Set runs side by side, and write that to a file if asked."""
    made = gather(settings.runs, settings.margin)
    if settings.output:
        check_report_name(settings.output, [])
        write_report(made, settings.output)
    return made


def check_report_name(
    path: Path, inputs: Iterable[str | Path | None], within: Path | None = None
) -> None:
    """`within` is a folder that may be yet to be made."""
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(f"{path}: give the report a name that ends in {listed(_ENDINGS)}.")
    is_in_new_folder = within and not within.exists() and path.parent.resolve() == within.resolve()
    if not is_in_new_folder or path.name == COMPARISON_FILE:
        check_writable(path, inputs)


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
        outdated = [*comparison.outdated, *comparison.older_recipe] if comparison else []
        current = [folder for folder in inside if is_run(folder) and folder.name not in outdated]
        for folder in current or ([] if nested or comparison else [path]):
            folders.setdefault(folder.resolve(), folder)
    if not folders:
        raise InputError("None of these is a finished run. Give folders that -o made.")
    if margin is None:
        margin = comparisons[0].margin if comparisons else DEFAULT_MARGIN
    return Report(_without_repeats(folders.values()), comparisons, margin)


def _without_repeats(folders: Iterable[Path]) -> list[StoredRun]:
    """Two comparisons often hold the same run, which would be ranked against itself."""
    results: dict[str, StoredRun] = {}
    for folder in folders:
        run = read_run(folder)
        key = repr((run.variant, run.identity(), run.metrics))
        if (kept := results.setdefault(key, StoredRun(folder, run))).folder != folder:
            log.info(f"{folder} is left out: it is the same run as {kept.folder}.")
    return [*results.values()]


def write_report(made: Report, path: Path) -> None:
    check_writable(path, [result.folder for result in made.results])
    if path.suffix.lower() in SPREADSHEETS:
        write_spreadsheet(path, *formats.as_rows(made))
    elif path.name == REPORT_FILE and (path.parent / COMPARISON_FILE).is_file():
        # `compare` writes this file unasked, so it must be able to tell that it is its own.
        if path.is_file() and not _is_sealed(path):
            keep_aside(path)
        page = formats.TEXTS[".html"](made)
        write_whole(path, [page, _seal(page)])
    else:
        write_whole(path, [formats.TEXTS[path.suffix.lower()](made)])
    log.info(f"Wrote {path}")


def _seal(page: str) -> str:
    """Return the comment that ends a page, with a digest of all before it."""
    lines = "\n".join(page.splitlines())
    return f"{_SEAL}{hashlib.sha256(lines.encode()).hexdigest()} -->\n"


def _is_sealed(path: Path) -> bool:
    content = path.read_text(encoding="utf-8", errors="replace")
    page = content.rpartition(_SEAL)[0]
    return content == page + _seal(page)
