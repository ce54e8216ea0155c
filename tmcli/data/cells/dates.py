"""This module reads a column of dates, as spreadsheets, databases and logs write them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from tmcli.data.formats.source_location import SourceLocation
from tmcli.errors import InputError, listed

DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
# This finds a date such as 03/04/2020 or 3.4.20, in which either number could be the day.
_NUMERIC_DATE = re.compile(r"(?<![\d./:-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_UNIX_EPOCH = datetime(1970, 1, 1)
# The parser fills in missing parts from this date, so its year shows that a cell has none.
_NO_DATE = datetime(1, 1, 1)


def read_dates(
    cells: Mapping[int, Any], places: SourceLocation, column: str, time_format: str | None
) -> dict[int, datetime]:
    """Return the date and time in each cell, by line number. One with a time zone is put in UTC.

    Raise an `InputError` if a cell is no date, or if day and month could be swapped.
    """
    texts = {line: "" if cell is None else str(cell).strip() for line, cell in cells.items()}
    if time_format is None:
        time_format = _order_of_day_and_month(texts, places, column)
    parsed = {text: _parse(text, time_format) for text in set(texts.values())}
    dates = {line: date for line, text in texts.items() if (date := parsed[text])}
    if bad := [line for line in texts if line not in dates]:
        raise InputError(
            f"{places.name}, {places.among(bad)}: the column {column} has no date that can be "
            f"read, but {listed([texts[bad[0]]])!r}. Correct it, or give the format with "
            "--time-format."
        )
    return dates


def _order_of_day_and_month(texts: Mapping[int, str], places: SourceLocation, column: str) -> str:
    """Decide for the whole column whether the day or the month comes first."""
    matches = {line: match for line, text in texts.items() if (match := _NUMERIC_DATE.search(text))}
    day_first = [line for line, match in matches.items() if int(match[1]) > 12]
    month_first = [line for line, match in matches.items() if int(match[3]) > 12]
    if day_first and month_first:
        raise InputError(
            f"{places.name}: in the column {column}, the day comes first at "
            f"{places.among(day_first[:1])} and second at {places.among(month_first[:1])}. Write "
            "all dates alike, or give the format with --time-format."
        )
    unclear = [line for line, match in matches.items() if int(match[1]) != int(match[3])]
    if month_first or not (unclear or day_first):
        return MONTH_FIRST
    # In 19-03-04, a first number above 12 could also be the year, which varies less than a day.
    firsts, lasts = ({match[part] for match in matches.values()} for part in (1, 4))
    if day_first and (len(firsts) > len(lasts) or any(len(last) == 4 for last in lasts)):
        return DAY_FIRST
    line = (unclear or day_first)[0]
    raise InputError(
        f"{places.of(line)}: in the date {listed([texts[line]])!r}, the order of day and month is "
        f"unclear. Add --time-format {DAY_FIRST}, --time-format {MONTH_FIRST}, or a format such as "
        "%d/%m/%Y."
    )


def _parse(text: str, time_format: str) -> datetime | None:
    """Return the date in a text, or None if it has none."""
    from dateutil import parser

    date = None
    with suppress(ValueError, OverflowError, re.error):
        if time_format not in (DAY_FIRST, MONTH_FIRST):
            date = datetime.strptime(text, time_format)
        elif _NUMBER.fullmatch(text):
            date = _date_of_number(float(text))
        else:
            # The parser would also swap day and month in 2020-03-04, which is never meant.
            is_day_first = time_format == DAY_FIRST and bool(_NUMERIC_DATE.search(text))
            date = parser.parse(text, default=_NO_DATE, dayfirst=is_day_first)
        if date and date.tzinfo:
            date = date.astimezone(UTC).replace(tzinfo=None)
    return date if date and date.year > _NO_DATE.year else None


def _date_of_number(number: float) -> datetime | None:
    """Read a year, Excel's count of days, YYYYMM, YYYYMMDD, or Unix seconds or milliseconds."""
    if 1000 <= number < 3000:
        return datetime(int(number), 1, 1)
    if 10_000 <= number < 100_000:
        return _EXCEL_EPOCH + timedelta(days=number)
    if 100_000 <= number < 300_000:
        return datetime.strptime(f"{number:.0f}", "%Y%m")
    if 1e7 <= number < 3e7:
        return datetime.strptime(f"{number:.0f}", "%Y%m%d")
    if 1e8 <= number < 1e13:
        return _UNIX_EPOCH + timedelta(seconds=number if number < 1e10 else number / 1000)
    return None
