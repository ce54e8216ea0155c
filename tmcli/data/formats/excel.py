"""Excel workbooks. A formula gives the value that was saved with it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tmcli.data.formats import limits
from tmcli.data.formats.cell_grid import Cells, table_of, width
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import TextOptions

_LARGEST_WITH_MERGED = 50_000_000
_ESCAPED = re.compile(r"_x(?![dD][89a-fA-F])([0-9a-fA-F]{4})_")


class Typed(str):
    """A number or a date as text. It keeps its value, to be written back as it was."""

    value: Any


def sheet_names(path: Path) -> list[str]:
    """Of the sheets that are visible and hold anything."""
    with _workbook(path) as workbook:
        return [sheet.title for sheet in workbook.worksheets if _is_in_use(sheet)]


def read_excel(path: Path, settings: TextOptions, known: Collection[str]) -> Table:
    with _workbook(path) as workbook:
        sheet = _choose(path, workbook.worksheets, settings.sheet)
        grid = [(number, cells) for number, cells in _rows(sheet)]
    # A sheet stores no empty cells at the end of a row.
    widest = max((width(cells) for _, cells in grid), default=0)

    def padded() -> Iterator[Cells]:
        for number, cells in grid:
            yield number, (cells + [""] * widest)[:widest] if cells else []

    return table_of(
        SourceLocation(f"{path} [{sheet.title}]", "row"), padded, known, "", settings.header
    )


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            has_merged = size <= _LARGEST_WITH_MERGED and any(
                b"mergeCell " in archive.read(name)
                for name in archive.namelist()
                if "worksheets/" in name
            )
        if size > limits.UNPACKED_EXCEL_BYTES:
            raise InputError(
                f"{path} unpacks to {size:,} bytes, and a workbook may have "
                f"{limits.UNPACKED_EXCEL_BYTES:,}. Save the sheet as CSV."
            )
        # Only the library's slow mode knows of merged cells.
        # Its warnings are about styles and other things that are not read here.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(
                openpyxl.load_workbook(path, read_only=not has_merged, data_only=True)
            ) as workbook,
        ):
            yield workbook
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The library has no common base for a damaged file.
        raise InputError(
            f"{path} cannot be read as an Excel workbook ({listed([error])}). Save it again as "
            ".xlsx with no password, or as CSV."
        ) from error


def _choose(path: Path, sheets: list[Any], wanted: str | None) -> Any:
    if wanted is None:
        found = [sheet for sheet in sheets if _is_in_use(sheet)] or sheets[:1]
    else:
        found = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()] or [
            sheet for position, sheet in enumerate(sheets, start=1) if str(position) == wanted
        ]
    if len(found) != 1:
        cause = "has several sheets" if found else f"has no sheet {wanted!r}, only"
        titles = listed(sheet.title for sheet in found or sheets)
        raise InputError(f"{path} {cause}: {titles}. Name one with --sheet.")
    return found[0]


def _is_in_use(sheet: Any) -> bool:
    return sheet.sheet_state == "visible" and any(width(cells) for _, cells in _rows(sheet))


def _rows(sheet: Any) -> Iterator[Cells]:
    merged_down = {}
    if sheet.parent.read_only:
        # Some programs record a wrong size for a sheet, and the rows beyond it would be lost.
        sheet.reset_dimensions()
    else:
        merged_down = {
            (row, block.min_col): block.start_cell
            for block in sheet.merged_cells.ranges
            for row in range(block.min_row, block.max_row + 1)
        }
    for number, row in enumerate(sheet.iter_rows(min_row=1), start=1):
        cells = [*map(_as_text, row)]
        # A label merged down beside several texts is each one's. A tall title stays one row.
        if merged_down and width(cells):
            cells = [
                _as_text(merged_down.get((number, at), cell)) for at, cell in enumerate(row, 1)
            ]
        yield number, cells[: width(cells)]


def _as_text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value or "")
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        # The number 7 in the format 000 shows as 007.
        return (
            f"{value:0{len(cell.number_format)}d}" if len(cell.number_format) > 1 else _typed(value)
        )
    return _typed(value)


def _typed(value: Any) -> Typed:
    is_day = isinstance(value, datetime.datetime) and value.time() == datetime.time()
    value = value.date() if is_day else value
    text = Typed(value)
    text.value = value
    return text
