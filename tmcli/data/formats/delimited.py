"""CSV and TSV. Cells stay as typed: no text becomes a number or a missing value."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tmcli.data.formats import limits
from tmcli.data.formats.cell_grid import MOST_TITLE_ROWS, Cells, table_of, width
from tmcli.data.formats.header_detection import names_any
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import first_lines, read_lines, suffix_of
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.settings.data_options import TextOptions

_NO_QUOTES = "none"


class _BadQuotes(InputError):
    pass


def read_delimited(path: Path, settings: TextOptions, known: Collection[str]) -> Table:
    csv.field_size_limit(2 * limits.LINE_CHARACTERS)
    encoding = settings.encoding
    quote: str | None = settings.quote_char
    delimiter = "\t"
    if suffix_of(path) == ".csv":
        delimiter = _delimiter(path, encoding, quote or '"', known)
    if quote is None:
        is_quoted = delimiter != "\t" or _uses_quotes(path, settings, known)
        quote = '"' if is_quoted else _NO_QUOTES
    remedy = f"Mend the row; a text that holds {delimiter!r} needs double quotes around it."
    grid = partial(_parse, path, encoding, delimiter, quote)
    table = table_of(SourceLocation(str(path)), grid, known, remedy, settings.header)
    return replace(table, delimiter=delimiter)


def _quoting(quote: str) -> dict[str, Any]:
    return {"quoting": csv.QUOTE_NONE} if quote == _NO_QUOTES else {"quotechar": quote}


def _parse(path: Path, encoding: str, delimiter: str, quote: str) -> Iterator[Cells]:
    """Each row, with the line on which it starts."""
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


def _delimiter(path: Path, encoding: str, quote: str, known: Collection[str]) -> str:
    """The one that shows a known header, or else cuts most rows into the same number of cells."""
    lines = first_lines(path, encoding, 100)

    def fit(delimiter: str) -> tuple[bool, bool, int]:
        reader = csv.reader(lines, delimiter=delimiter, **_quoting(quote))
        parsed = (row[: limits.COLUMNS] for row in reader)
        rows = [row for row in parsed if width(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        shows_header = any(len(row) > 1 and names_any(row, known) for row in rows[:MOST_TITLE_ROWS])
        return shows_header, widths.total() > len(rows) / 2, max(widths.values(), default=0)

    best = max(",;\t", key=fit)
    return best if any(fit(best)[:2]) else ","


def _uses_quotes(path: Path, settings: TextOptions, known: Collection[str]) -> bool:
    """Whether a tab file is quoted as a spreadsheet does it, or has bare quotes in its texts."""
    first: list[str] = []
    joined_at, widest = 0, 0
    try:
        for line, cells in _parse(path, settings.encoding, "\t", '"'):
            if any("\t" in cell and "\n" in cell for cell in cells):
                return False
            if not joined_at and any("\n" in cell for cell in cells):
                joined_at = line
            first, widest = first or cells, max(widest, len(cells))
    except _BadQuotes:
        return False
    if widest > 1 or not joined_at:
        return True
    # With one column, no tab shows whether quotes enclose a cell or belong to two texts.
    if settings.header or names_any(first, known):
        raise InputError(
            f"{path}, line {joined_at}: a quote opens here and closes on a later line. Add "
            "--quote-char '\"' if those lines are one text, or --quote-char none if each is a text."
        )
    log.info(
        f"{path} is read as a text a line. If the quotes at line {joined_at} enclose one text of "
        "several lines, add --quote-char '\"'."
    )
    return False
