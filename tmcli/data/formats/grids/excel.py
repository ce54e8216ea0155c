"""This module reads Excel workbooks. A formula is read as the value that was saved with it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tmcli.data.formats import limits
from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.grids.cell_grid import table_from_grid
from tmcli.data.formats.grids.header_rows import Cells, filled_width
from tmcli.data.formats.grids.merged_cells import merged_ranges, with_merged_cells
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import TextOptions

# Excel escapes control characters as `_x000D_`. Surrogates are not matched.
_ESCAPED = re.compile(r"_x(?![dD][89a-fA-F])([0-9a-fA-F]{4})_")
_FIXED_POINT = re.compile(r"0+\.(0+)")


class TypedCell(str):
    """This string is the text of an Excel cell that holds a number or a date.

    It keeps the original `value`, so that the cell can be written back with its type.
    """

    value: Any


def sheet_names(path: Path) -> list[str]:
    """Return the names of a workbook's sheets that are visible and not empty."""
    with _workbook(path) as workbook:
        return [sheet.title for sheet in workbook.worksheets if _is_in_use(sheet)]


def read_excel(path: Path, settings: TextOptions, known_names: Collection[str]) -> Table:
    """Read one Excel sheet as a table: the --sheet one, or else the only visible sheet with data.

    `known_names` holds the column names, such as `text`, by which a header row is recognised.
    """
    with _workbook(path) as workbook:
        sheet = _choose_sheet(path, workbook.worksheets, settings.sheet)
        grid = list(with_merged_cells(_rows(sheet), merged_ranges(path, sheet.title)))
    # A sheet stores no empty cells at the end of a row.
    widest = max((filled_width(cells) for _, cells in grid), default=0)

    def padded() -> Iterator[Cells]:
        for number, cells in grid:
            yield number, (cells + [""] * widest)[:widest] if cells else []

    places = SourceLocation(f"{path} [{sheet.title}]", "row")
    return table_from_grid(places, padded, known_names, settings.header, BadRows())


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    """Open a workbook with openpyxl. A damaged or oversized file raises an `InputError`."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > limits.raised(limits.UNPACKED_EXCEL_BYTES):
            raise InputError(
                f"{path} unpacks to {size:,} bytes, and a workbook may have "
                f"{limits.raised(limits.UNPACKED_EXCEL_BYTES):,}. Save the sheet as CSV. "
                f"{limits.REMEDY}"
            )
        # openpyxl's warnings are about styles and other things that are not read here.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            yield workbook
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The library has no common base for a damaged file.
        raise InputError(
            f"{path} cannot be read as an Excel workbook ({listed([error])}). Save it again as "
            ".xlsx with no password, or as CSV."
        ) from error


def _choose_sheet(path: Path, sheets: list[Any], wanted: str | None) -> Any:
    """Return the sheet whose name or position is `wanted`, or else raise an `InputError`.

    If `wanted` is None, return the only visible sheet with data.
    """
    if wanted is None:
        matches = [sheet for sheet in sheets if _is_in_use(sheet)] or sheets[:1]
    else:
        matches = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]
        if not matches:
            numbered = enumerate(sheets, start=1)
            matches = [sheet for position, sheet in numbered if str(position) == wanted]
    if len(matches) != 1:
        cause = "has several sheets" if matches else f"has no sheet {wanted!r}, only"
        titles = listed(sheet.title for sheet in matches or sheets)
        raise InputError(f"{path} {cause}: {titles}. Name one with --sheet.")
    return matches[0]


def _is_in_use(sheet: Any) -> bool:
    return sheet.sheet_state == "visible" and any(filled_width(cells) for _, cells in _rows(sheet))


def _rows(sheet: Any) -> Iterator[Cells]:
    """Yield the number and the cell texts of each row of a sheet, without trailing blank cells."""
    # Some programs record a wrong size for a sheet, and the rows beyond it would be lost.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(min_row=1), start=1):
        cells = [_as_text(cell) for cell in row]
        yield number, cells[: filled_width(cells)]


def _as_text(cell: Any) -> str:
    """Return the value of an Excel cell as text."""
    value = cell.value
    if value is None or isinstance(value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value or "")
    if isinstance(value, int) and set(cell.number_format) == {"0"} and len(cell.number_format) > 1:
        # The number 7 in the format 000 shows as 007.
        return f"{value:0{len(cell.number_format)}d}"
    if isinstance(value, int | float) and (fixed := _FIXED_POINT.fullmatch(cell.number_format)):
        # The code 1.10 is stored as 1.1. A format that would round the value is not applied.
        shown = f"{value:0{len(fixed[0])}.{len(fixed[1])}f}"
        if float(shown) == value and not isinstance(value, bool):
            return _typed(value, shown)
    return _typed(value)


def _typed(value: Any, shown: str | None = None) -> TypedCell:
    """Return a number or a date as a string whose `value` attribute holds that number or date.

    The string is `shown`, if that is given. A date and time at exactly midnight becomes a plain
    date.
    """
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    text = TypedCell(shown or value)
    text.value = value
    return text
