"""This module reads numbers as people write them: `1,234.5`, `1.234,5`, `$40` or `12%`."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from tmcli.data.cells.values import text_of
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.formats.grids.excel import TypedCell
from tmcli.data.formats.table import Table
from tmcli.errors import InputError, listed

_SPACES = " \u00a0\u202f"
# Chinese and Japanese keyboards type these digits. NFKC on any other cell would turn 10² into 102.
_FULL_WIDTH = re.compile("[\uff10-\uff19]")
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>[$€£¥]?)[{_SPACES}]?(?P<digits>[-+]?[0-9.,'{_SPACES}]*[0-9]\.?)"
    rf"(?P<exponent>[eE][-+]?[0-9]+)?[{_SPACES}]?(?P<after>[%$€£¥]?)"
)


def _digits_pattern(decimal_mark: str, other_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}([{other_mark}'{_SPACES}][0-9]{{3}})+"
    return re.compile(rf"[-+]?({grouped}|[0-9]*)([{decimal_mark}][0-9]*)?")


_DIGITS_BY_DECIMAL_MARK = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


class NotANumber(BadRow):
    """This error means that a cell in the target column of regression data is not a number."""


class _Written(NamedTuple):
    """A `_Written` holds the digits, exponent and unit of a number in text, such as `$1,234.5`."""

    digits: str
    exponent: str
    unit: str

    @classmethod
    def of(cls, cell: Any) -> "_Written | None":
        if not isinstance(cell, str):
            return None
        plain = unicodedata.normalize("NFKC", cell) if _FULL_WIDTH.search(cell) else cell
        parts = _WRITTEN.fullmatch(plain.strip().replace("\u2212", "-"))
        if parts is None:
            return None
        digits = parts["sign"] + parts["digits"]
        return cls(digits, parts["exponent"] or "", parts["before"] + parts["after"])

    def fits(self, decimal_mark: str) -> bool:
        return bool(_DIGITS_BY_DECIMAL_MARK[decimal_mark].fullmatch(self.digits))

    def value(self, decimal_mark: str) -> float:
        plain = re.sub(rf"[^-+0-9{decimal_mark}]", "", self.digits)
        return float(plain.replace(",", ".") + self.exponent)


def is_number(cell: Any) -> bool:
    """Return whether the cell holds a number, written with a decimal point or a decimal comma."""
    written = _Written.of(str(cell))
    return written is not None and (written.fits(".") or written.fits(","))


def are_mostly_numbers(cells: Sequence[Any]) -> bool:
    """Return whether more than half of the cells hold a number."""
    return sum(map(is_number, cells)) > len(cells) / 2


def number_of(cell: Any, decimal_mark: str, place: str) -> float | None:
    """Parse a cell as a number, or return None if the cell is blank.

    `decimal_mark` is "." or ",". If the cell is not a number, raise `NotANumber` with the row's
    location, `place`.
    """
    if isinstance(cell, list | dict):
        cell = str(cell)
    text = text_of(cell, place).strip()
    if not text:
        return None
    # A cell that a JSON, Parquet or Excel file stores as a number always has a decimal point.
    is_typed = not isinstance(cell, str) or isinstance(cell, TypedCell)
    mark, written = "." if is_typed else decimal_mark, _Written.of(text)
    if written and written.fits(mark) and math.isfinite(value := written.value(mark)):
        return value
    cause = "is not a number"
    if written and not written.fits(mark) and is_number(text):
        cause = f"is not written like the other numbers, whose decimal mark is {mark!r}"
    raise NotANumber(
        f"{place}: {listed([repr(text)])} {cause}. Regression needs a number in each row. Correct "
        "the cell, or take the row out."
    )


def decimal_mark_of(table: Table, column: str) -> str:
    """Return the decimal mark, "." or ",", that a column of numbers uses.

    Raise an error if the mark is ambiguous, or if the column mixes units such as $ and %.
    """
    cells = ((line, row.get(column)) for line, row in table.rows())
    numbers = {
        line: written
        for line, cell in cells
        if not isinstance(cell, TypedCell) and (written := _Written.of(cell))
    }
    _require_one_unit(table, numbers)
    misfits = {mark: sum(not one.fits(mark) for one in numbers.values()) for mark in ".,"}
    if misfits["."] != misfits[","]:
        return min(misfits, key=misfits.__getitem__)
    for line, one in numbers.items():
        if one.fits(".") and one.fits(",") and one.value(".") != one.value(","):
            # Nobody writes 3.700 for 3.7 beside a plain 998, so the point may group thousands.
            is_padded = any(re.fullmatch(r".*\...0", other.digits) for other in numbers.values())
            has_plain = any(re.fullmatch(r"[0-9]{3}", other.digits) for other in numbers.values())
            if is_padded and has_plain:
                raise _ambiguous(table, line, one)
            return _usual_mark(table, line, one)
    return "."


def _usual_mark(table: Table, line: int, number: _Written) -> str:
    """Guess the decimal mark, "." or ",", of an ambiguous number such as `1,250`.

    The guess uses the currency and the file's delimiter. For example, `$1,250` gives ".", and
    `1,250` in a semicolon-delimited file gives ",". If neither clue helps, raise an error that
    points to the number's `line` in the file.
    """
    # Where the decimal mark is a comma, spreadsheets put semicolons between the cells.
    has_semicolons, has_point = table.delimiter == ";", "." in number.digits
    if has_semicolons and not has_point and number.unit not in ("$", "£"):
        return ","
    if number.unit in ("$", "£") or (not has_semicolons and (has_point or table.delimiter == ",")):
        return "."
    raise _ambiguous(table, line, number)


def _ambiguous(table: Table, line: int, number: _Written) -> InputError:
    """Return the error for a number that can be read with either decimal mark."""
    return InputError(
        f"{table.places.of(line)}: {number.digits} could be {number.value('.'):g} or "
        f"{number.value(','):g}, and no other cell of the column tells which. Save the numbers "
        "without thousands separators, and with a decimal point, in a file with commas between "
        "its cells."
    )


def _require_one_unit(table: Table, numbers: dict[int, _Written]) -> None:
    """Raise an error if the numbers mix two currencies, or mix percentages with other numbers.

    Plain numbers may be mixed with one currency, as in `$40` and `35`.
    """
    first_lines: dict[str, int] = {}
    for line, number in numbers.items():
        # Zero is the same in any unit.
        if number.digits.strip("-+0.,"):
            first_lines.setdefault(number.unit, line)
    if "%" not in first_lines:
        first_lines.pop("", None)
    if len(first_lines) > 1:
        (usual, _), (other, line), *_ = first_lines.items()
        raise InputError(
            f"{table.places.of(line)}: this number is in {other or 'no unit'}, and an earlier one "
            f"in {usual or 'no unit'}. Write all numbers in one unit."
        )
