"""Write a report to a file, in the format that the file's ending names."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.reporting.comparison import formats
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.output_files import check_writable, write_whole
from tmcli.reporting.spreadsheets import SPREADSHEETS, write_spreadsheet
from tmcli.runs.comparison import COMPARISON_FILE, REPORT_FILE
from tmcli.runs.ownership import keep_aside

_ENDINGS = (*formats.TEXTS, *SPREADSHEETS)
_SEAL = "<!-- tmcli sha256 "


def check_report_name(
    path: Path, inputs: Iterable[str | Path | None], within: Path | None = None
) -> None:
    """`within` is a folder that may be yet to be made."""
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(f"{path}: give the report a name that ends in {listed(_ENDINGS)}.")
    is_in_new_folder = within and not within.exists() and path.parent.resolve() == within.resolve()
    if not is_in_new_folder or path.name == COMPARISON_FILE:
        check_writable(path, inputs)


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
