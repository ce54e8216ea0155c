"""This module reads CSV and TSV files.

Cells stay as they were typed: no text is turned into a number or a missing value.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tmcli.data.formats import limits, suffixes
from tmcli.data.formats.cell_grid import MOST_TITLE_ROWS, Cells, filled_width, table_from_grid
from tmcli.data.formats.header_detection import has_known_name
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import first_lines, read_lines, suffix_of
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.settings.data_options import TextOptions

_NO_QUOTES = "none"
_ENDS_IN_DECIMAL_COMMA = re.compile(r";[-+]?[0-9.]+,[0-9]+\s?[€%]?\s*$")


class _BadQuotes(InputError):
    """This error means that a file's quotes do not follow the rules of CSV."""


def read_delimited(
    path: Path, settings: TextOptions, known_names: Collection[str], is_csv: bool = False
) -> Table:
    """Read a CSV or TSV file as a table, detecting its delimiter, quoting and header.

    `known_names` holds the column names that mark a row as the header. With `is_csv`, the file is
    read as CSV whatever its name.
    """
    csv.field_size_limit(2 * limits.LINE_CHARACTERS)
    encoding = settings.encoding
    quote: str | None = settings.quote_char
    delimiter = "\t"
    if is_csv or suffix_of(path) == suffixes.CSV:
        delimiter = _detect_delimiter(path, encoding, quote or '"', known_names)
    if quote is None:
        is_quoted = delimiter != "\t" or _uses_quotes(path, settings, known_names)
        quote = '"' if is_quoted else _NO_QUOTES
    remedy = f"Correct the row. A text that contains {delimiter!r} needs double quotes around it."
    grid = partial(_parse, path, encoding, delimiter, quote)
    table = table_from_grid(SourceLocation(str(path)), grid, known_names, remedy, settings.header)
    return replace(table, delimiter=delimiter)


def _quoting(quote: str) -> dict[str, Any]:
    """Return the `csv.reader` arguments that set the quote character, or turn quoting off."""
    return {"quoting": csv.QUOTE_NONE} if quote == _NO_QUOTES else {"quotechar": quote}


def _parse(path: Path, encoding: str, delimiter: str, quote: str) -> Iterator[Cells]:
    """Yield the cells of each row, with the number of the line on which the row starts."""
    reader = csv.reader(
        read_lines(path, encoding),
        delimiter=delimiter,
        skipinitialspace=delimiter != "\t",
        strict=True,
        **_quoting(quote),
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{path}, line {line}: a quoted cell does not end properly ({error}). "
            f"Close the quote, and write a {quote} inside a cell as {quote * 2}. If quotes are "
            "part of the texts, add --quote-char none."
        ) from None


def _detect_delimiter(path: Path, encoding: str, quote: str, known_names: Collection[str]) -> str:
    """Return the delimiter of a CSV file: a comma, a semicolon or a tab.

    A delimiter is preferred if splitting at it gives a header cell in `known_names`, such as
    `text`. Otherwise the one that splits the most rows into the same number of cells is chosen. The
    fallback is a comma.
    """
    lines = first_lines(path, encoding, 100)
    # A comma would split rows such as `a lamp;14,63` just as evenly, but through their numbers.
    if sum(bool(_ENDS_IN_DECIMAL_COMMA.search(line)) for line in lines) > len(lines) / 2:
        return ";"

    def evidence_for(delimiter: str) -> tuple[bool, bool, int]:
        reader = csv.reader(lines, delimiter=delimiter, **_quoting(quote))
        parsed = (row[: limits.COLUMNS] for row in reader)
        rows = [row for row in parsed if filled_width(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        shows_header = any(
            len(row) > 1 and has_known_name(row, known_names) for row in rows[:MOST_TITLE_ROWS]
        )
        return shows_header, widths.total() > len(rows) / 2, max(widths.values(), default=0)

    best = max(",;\t", key=evidence_for)
    reveals_header, splits_most_rows, _ = evidence_for(best)
    return best if reveals_header or splits_most_rows else ","


def _uses_quotes(path: Path, settings: TextOptions, known_names: Collection[str]) -> bool:
    """Return whether quotation marks in a TSV file enclose cells, as they do in CSV.

    If they do not, they are literal characters of the texts.
    """
    first_row: list[str] = []
    multiline_start = 0
    widest = 0
    try:
        for line, cells in _parse(path, settings.encoding, "\t", '"'):
            if any("\t" in cell and "\n" in cell for cell in cells):
                return False
            if not multiline_start and any("\n" in cell for cell in cells):
                multiline_start = line
            first_row = first_row or cells
            widest = max(widest, len(cells))
    except _BadQuotes:
        return False
    if widest > 1 or not multiline_start:
        return True
    # With one column, no tab shows whether quotes enclose a cell or belong to two texts.
    if settings.header or has_known_name(first_row, known_names):
        raise InputError(
            f"{path}, line {multiline_start}: a quote opens here and closes on a later line. "
            "Add --quote-char '\"' if those lines are one text, or --quote-char none if each is "
            "a text."
        )
    log.info(
        f"{path} is read as a text a line. If the quotes at line {multiline_start} enclose "
        "one text of several lines, add --quote-char '\"'."
    )
    return False
