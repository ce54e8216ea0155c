"""CSV, TSV and Excel files in which the user's text stays text."""

import csv
import datetime
import json
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tmcli.data.formats.excel import Typed
from tmcli.data.schema.formula_escaping import guarded
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.reporting.output_files import check_writable, open_output, replacing, write_whole

SPREADSHEETS = (".csv", ".tsv", ".xlsx")
Rows = Iterable[Sequence[Any]]

_EXCEL_ROWS, _EXCEL_CHARACTERS, _EXCEL_WHOLE_NUMBERS = 1_048_576, 32_767, 10**15
_ROWS_TO_MEASURE, _WIDEST = 100, 70
# XML has no place for control characters. Excel writes them as _x001B_, and escapes that form too.
_NOT_IN_XML = re.compile("[\0-\b\v-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def check_table_output(path: Path | None, inputs: Iterable[str | Path | None]) -> None:
    if path is None:
        return
    check_writable(path, inputs)
    if path.suffix.lower() not in (*SPREADSHEETS, ".json"):
        raise InputError(f"{path}: give -o a name that ends in .csv, .tsv, .xlsx or .json.")


def write_records(path: Path, whole: Any, columns: list[str], rows: Rows) -> None:
    """By the file's ending: the `whole` result as JSON, or its rows as a spreadsheet."""
    if path.suffix.lower() == ".json":
        write_whole(path, [json.dumps(whole, indent=2, ensure_ascii=False), "\n"])
    else:
        write_spreadsheet(path, columns, rows)
    log.info(f"Wrote {path}")


def write_spreadsheet(path: Path, columns: list[str], rows: Rows, delimiter: str = ",") -> None:
    suffix, grid = path.suffix.lower(), chain([columns], rows)
    if suffix == ".xlsx":
        with replacing(path) as draft:
            _write_excel(draft, grid, path)
    else:
        _write_delimited(path, grid, "\t" if suffix == ".tsv" else delimiter.replace("\t", ","))


def _write_delimited(path: Path, grid: Rows, delimiter: str) -> None:
    changed = 0
    # Without a byte-order mark, Excel reads the file in a local encoding.
    with open_output(path, encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        for row in grid:
            texts = [*map(_as_text, row)]
            cells = [*map(guarded, texts)]
            changed += sum(map(str.__ne__, texts, cells))
            writer.writerow(cells)
    if changed:
        log.info(
            f"Cells that a spreadsheet would run as a formula got a ' in front: {changed:,}. "
            "An .xlsx file needs none."
        )


def _write_excel(draft: Path, grid: Rows, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def cell(value: Any, row: int) -> Any:
        value = value.value if isinstance(value, Typed) else value
        if value is None or value == "" or _is_native(value):
            return None if value == "" else value
        text = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", _as_text(value))
        if len(text) > _EXCEL_CHARACTERS:
            raise InputError(
                f"{path}, row {row}: an Excel cell holds {_EXCEL_CHARACTERS:,} characters, and "
                f"this text has {len(text):,}. Write .csv."
            )
        made = WriteOnlyCell(sheet, text)
        made.data_type = "s"
        return made

    try:
        rows = iter(grid)
        first = [*islice(rows, _ROWS_TO_MEASURE)]
        sheet.freeze_panes = "A2"
        for number, column in enumerate(zip(*first, strict=True), start=1):
            longest = max(len(_as_text(value)) for value in column)
            sheet.column_dimensions[get_column_letter(number)].width = min(longest + 2, _WIDEST)
        for number, row in enumerate(chain(first, rows), start=1):
            if number > _EXCEL_ROWS:
                raise InputError(f"{path}: an Excel sheet holds {_EXCEL_ROWS:,} rows. Write .csv.")
            sheet.append([cell(value, number) for value in row])
    finally:
        # Also after a fault, since only saving closes the library's temporary file.
        workbook.save(draft)


def _is_native(value: Any) -> bool:
    """Whether Excel holds it exactly."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None
    return (
        isinstance(value, int | float)
        and abs(value) < _EXCEL_WHOLE_NUMBERS
        and math.isfinite(value)
    )


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
