"""CSV and TSV. Cells stay as typed: no text becomes a number or a missing value."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tmcli.data import limits
from tmcli.data.files import first_lines, read_lines, suffix_of
from tmcli.data.grids import MOST_TITLE_ROWS, Cells, names_any, table_of, width
from tmcli.data.places import Places
from tmcli.data.tables import Table
from tmcli.errors import InputError
from tmcli.progress import log


class _BadQuotes(InputError):
    pass


def read_delimited(path: Path, encoding: str, known: Collection[str]) -> Table:
    csv.field_size_limit(2 * limits.LINE_CHARACTERS)
    delimiter = _delimiter(path, encoding, known) if suffix_of(path) == ".csv" else "\t"
    quoted = delimiter != "\t" or _uses_quotes(path, encoding)
    remedy = f"Mend the row; a text that holds {delimiter!r} needs double quotes around it."
    grid = partial(_parse, path, encoding, delimiter, quoted)
    table = table_of(Places(str(path)), grid, known, remedy)
    # With one column, no tab shows whether quotes mark a cell or belong to two texts.
    is_in_doubt = delimiter == "\t" and len(table.columns) == 1
    if is_in_doubt and (joined := [line for line, cells in grid() if "\n" in "".join(cells)]):
        log.warning(
            f"{path}: quotes join several lines into one text, at {table.places.among(joined)}. "
            "If each line is a text, name the file .txt."
        )
    return replace(table, delimiter=delimiter)


def _parse(path: Path, encoding: str, delimiter: str, quoted: bool) -> Iterator[Cells]:
    """Each row, with the line on which it starts."""
    reader = csv.reader(
        read_lines(path, encoding),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != "\t",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{path}, line {line}: a quoted cell does not end properly ({error}). "
            'Close the quote, and write a " inside a cell as "".'
        ) from None


def _delimiter(path: Path, encoding: str, known: Collection[str]) -> str:
    """The one that shows a known header, or else cuts most rows into the same number of cells."""
    lines = first_lines(path, encoding, 100)

    def fit(delimiter: str) -> tuple[bool, bool, int]:
        parsed = (row[: limits.COLUMNS] for row in csv.reader(lines, delimiter=delimiter))
        rows = [row for row in parsed if width(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        shows_header = any(len(row) > 1 and names_any(row, known) for row in rows[:MOST_TITLE_ROWS])
        return shows_header, widths.total() > len(rows) / 2, max(widths.values(), default=0)

    best = max(",;\t", key=fit)
    return best if any(fit(best)[:2]) else ","


def _uses_quotes(path: Path, encoding: str) -> bool:
    """Whether a tab file is quoted as a spreadsheet does it, or has bare quotes in its texts."""
    try:
        rows = _parse(path, encoding, "\t", quoted=True)
        return not any("\t" in cell and "\n" in cell for _, cells in rows for cell in cells)
    except _BadQuotes:
        return False
