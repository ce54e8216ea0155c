"""This module writes CSV, TSV and Excel files in which no text can be run as a formula."""

import csv
import datetime
import errno
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from tmcli.data.cells.formula_escaping import escape_formula
from tmcli.data.formats.grids.excel import TypedCell
from tmcli.data.formats.text_files import suffix_of
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.reporting.output_files import check_writable, open_output, replacing, write_whole

SPREADSHEETS = (".csv", ".tsv", ".xlsx")
Rows = Iterable[Sequence[Any]]

_EXCEL_MAX_ROWS = 1_048_576
_EXCEL_MAX_CHARACTERS = 32_767
# Excel keeps 15 significant digits, so a number from this one up is written as text.
_EXCEL_NUMBER_LIMIT = 10**15
# A column is as wide as its longest cell in the first rows, up to a limit in characters.
_ROWS_TO_MEASURE = 100
_MAX_COLUMN_WIDTH = 70
_CHOICES_SHEET = "choices"
# XML has no place for control characters. Excel writes them as _x001B_, and escapes that form too.
_NOT_IN_XML = re.compile("[\0-\b\v-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def check_table_output(path: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Check that the -o file, if one is given, is a spreadsheet or JSON, and is safe to write."""
    if path is None:
        return
    check_writable(path, inputs)
    if path.suffix.lower() not in (*SPREADSHEETS, ".json"):
        raise InputError(f"{path}: give -o a name that ends in .csv, .tsv, .xlsx or .json.")


def write_records(path: Path, result: Any, columns: list[str], rows: Rows) -> None:
    """Write a command's `result` as JSON if `path` ends in .json, or else write a spreadsheet.

    The spreadsheet has the header `columns` and the cells in `rows`, and does not use `result`.
    """
    if path.suffix.lower() == ".json":
        write_whole(path, [json.dumps(result, indent=2, ensure_ascii=False), "\n"])
    else:
        write_spreadsheet(path, columns, rows)
    log.info(f"Wrote {path}")


def write_spreadsheet(
    path: Path,
    columns: list[str],
    rows: Rows,
    delimiter: str = ",",
    choices: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Write a header and rows as an Excel, TSV or CSV file, according to the path's extension.

    `delimiter` separates the cells of a CSV file. If it is a tab, a comma is used instead.
    `choices` maps some columns to the values that Excel offers there in a drop-down list.
    """
    extension = suffix_of(path)
    grid = chain([columns], rows)
    if extension == ".xlsx":
        with replacing(path) as draft, _naming_failed_writes(path):
            by_position = {
                columns.index(name) + 1: values
                for name, values in (choices or {}).items()
                if values
            }
            _write_excel(draft, grid, path, by_position)
    elif extension == ".tsv":
        _write_delimited(path, grid, "\t")
    else:
        _write_delimited(path, grid, delimiter.replace("\t", ","))


@contextmanager
def _naming_failed_writes(path: Path) -> Iterator[None]:
    """Turn the bare code that lxml gives for a failed write, such as IO_EFBIG, into an OSError."""
    try:
        yield
    except Exception as error:  # openpyxl uses lxml only if that is installed.
        if code := getattr(errno, str(error).removeprefix("IO_"), None):
            raise OSError(code, os.strerror(code), str(path)) from error
        raise


def _write_delimited(path: Path, grid: Rows, delimiter: str) -> None:
    """Write a CSV or TSV file, and escape the cells that a spreadsheet would run as formulas."""
    escaped_count = 0
    # Without a byte-order mark, Excel reads the file in a local encoding.
    with open_output(path, encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        for row in grid:
            texts = [cell_text(value) for value in row]
            cells = [escape_formula(text) for text in texts]
            if cells != texts:
                escaped_count += sum(cell != text for cell, text in zip(cells, texts, strict=True))
            writer.writerow(cells)
    if escaped_count:
        log.info(
            f"Cells that a spreadsheet would run as a formula got a ' in front: {escaped_count:,}. "
            "An .xlsx file needs none."
        )


def _write_excel(draft: Path, grid: Rows, path: Path, choices: Mapping[int, Sequence[str]]) -> None:
    """Write rows to the Excel file `draft`. Error messages name the final `path` instead.

    `choices` maps a column's position, from 1, to the values of its drop-down list.
    """
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    wrapped = Alignment(wrap_text=True, vertical="top")

    def cell(value: Any, row: int) -> Any:
        if isinstance(value, TypedCell):
            value = value.value
        if value is None or value == "":
            return None
        if _is_exact_in_excel(value):
            return value
        text = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell_text(value))
        if len(text) > _EXCEL_MAX_CHARACTERS:
            raise InputError(
                f"{path}, row {row}: an Excel cell holds {_EXCEL_MAX_CHARACTERS:,} characters, and "
                f"this text has {len(text):,}. Write .csv."
            )
        text_cell = WriteOnlyCell(sheet, text)
        # Without this, a text that starts with = would be stored as a formula.
        text_cell.data_type = "s"
        if choices and len(text) > _MAX_COLUMN_WIDTH:
            # A person who labels a text must see all of it.
            text_cell.alignment = wrapped
        return text_cell

    try:
        rows = iter(grid)
        first_rows = list(islice(rows, _ROWS_TO_MEASURE))
        sheet.freeze_panes = "A2"
        for number, column in enumerate(zip(*first_rows, strict=True), start=1):
            longest = max(len(cell_text(value)) for value in (*column, *choices.get(number, ())))
            width = min(longest + 2, _MAX_COLUMN_WIDTH)
            sheet.column_dimensions[get_column_letter(number)].width = width
        for number, row in enumerate(chain(first_rows, rows), start=1):
            if number > _EXCEL_MAX_ROWS:
                raise InputError(
                    f"{path}: an Excel sheet holds {_EXCEL_MAX_ROWS:,} rows. Write .csv."
                )
            sheet.append([cell(value, number) for value in row])
        if choices:
            # A list inside a validation may have only 255 characters, so a hidden sheet holds them.
            lists = workbook.create_sheet(_CHOICES_SHEET)
            lists.sheet_state = "hidden"
            for values in zip_longest(*choices.values()):
                lists.append([cell(value, 0) for value in values])
            _add_drop_downs(sheet, choices, number)
    finally:
        # The workbook is saved even after an error, since only that closes its temporary file.
        workbook.save(draft)


def _add_drop_downs(sheet: Any, choices: Mapping[int, Sequence[str]], last_row: int) -> None:
    """Offer the hidden sheet's lists in some columns. Any other value may still be typed."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    for source, (position, values) in enumerate(choices.items(), start=1):
        source_letter, letter = get_column_letter(source), get_column_letter(position)
        cells = f"{_CHOICES_SHEET}!${source_letter}$1:${source_letter}${len(values)}"
        validation = DataValidation(type="list", formula1=cells, allow_blank=True)
        validation.add(f"{letter}2:{letter}{max(2, last_row)}")
        sheet.data_validations.append(validation)


def _is_exact_in_excel(value: Any) -> bool:
    """Return whether a value is a number, date or time that Excel can store without loss."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None
    return (
        isinstance(value, int | float) and abs(value) < _EXCEL_NUMBER_LIMIT and math.isfinite(value)
    )


def cell_text(value: Any) -> str:
    """Return a cell's value as text, with a list or a dictionary as JSON."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
