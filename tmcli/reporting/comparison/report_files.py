"""This module writes a report to a file, in the format that the file's extension names."""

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
from tmcli.runs.file_ownership import keep_aside

_EXTENSIONS = (*formats.TEXT_RENDERERS, *SPREADSHEETS)
_CHECKSUM_PREFIX = "<!-- tmcli sha256 "


def check_report_name(
    path: Path, inputs: Iterable[str | Path | None], new_folder: Path | None = None
) -> None:
    """Raise `InputError` unless a report can be written to `path` without replacing an input.

    `inputs` names files that must not be replaced. The folder of `path` must exist, unless it is
    `new_folder`, an output folder that the command is about to create.
    """
    if path.suffix.lower() not in _EXTENSIONS:
        raise InputError(f"{path}: give the report a name that ends in {listed(_EXTENSIONS)}.")
    is_in_new_folder = (
        new_folder is not None
        and not new_folder.exists()
        and path.parent.resolve() == new_folder.resolve()
    )
    if not is_in_new_folder or path.name == COMPARISON_FILE:
        check_writable(path, inputs)


def write_report(report: Report, path: Path) -> None:
    """Write a report as HTML, Markdown, LaTeX, JSON or a spreadsheet, by the path's extension."""
    check_writable(path, [stored.folder for stored in report.stored_runs])
    extension = path.suffix.lower()
    if extension in SPREADSHEETS:
        write_spreadsheet(path, *formats.as_rows(report))
    elif path.name == REPORT_FILE and (path.parent / COMPARISON_FILE).is_file():
        # `compare` writes this file unasked, so a checksum shows whether a user has edited it.
        if path.is_file() and not _has_valid_checksum(path):
            keep_aside(path)
        page = formats.TEXT_RENDERERS[".html"](report)
        write_whole(path, [page, _checksum_comment(page)])
    else:
        write_whole(path, [formats.TEXT_RENDERERS[extension](report)])
    log.info(f"Wrote {path}")


def _checksum_comment(page: str) -> str:
    """Return an HTML comment that holds the SHA-256 of `page`, to be appended to that page."""
    text = "\n".join(page.splitlines())
    return f"{_CHECKSUM_PREFIX}{hashlib.sha256(text.encode()).hexdigest()} -->\n"


def _has_valid_checksum(path: Path) -> bool:
    """Return whether an HTML report is unchanged since tmcli wrote it."""
    content = path.read_text(encoding="utf-8", errors="replace")
    page = content.rpartition(_CHECKSUM_PREFIX)[0]
    return content == page + _checksum_comment(page)
