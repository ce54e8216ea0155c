"""CSV and TSV. Cells stay as typed: no text becomes a number or a missing value."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from tmcli.data import names
from tmcli.data.files import read_lines, suffix_of
from tmcli.data.tables import SAMPLE_ROWS, Row, Table
from tmcli.errors import InputError
from tmcli.progress import log

_LONGEST_NAME = 60
_MOST_TITLE_ROWS = 5
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
Cells = tuple[int, list[str]]


def read_delimited(path: Path, encoding: str, named: Collection[str] = ()) -> Table:
    """Open a table. `named` are the columns that the user asked for, which mark a header."""
    csv.field_size_limit(2**31 - 1)
    known = names.ALL | {names.plain(name) for name in named if not name.isdigit()}
    delimiter = _delimiter(path, encoding, known) if suffix_of(path) == ".csv" else "\t"
    quoted = delimiter != "\t" or _uses_quotes(path, encoding)
    head = list(islice(_parse(path, encoding, delimiter, quoted), SAMPLE_ROWS))
    if not head:
        raise InputError(f"{path} is empty. Give a file with a row for each text.")
    titles = _title_rows([cells for _, cells in head], known)
    if titles:
        log.info(f"{path}: the table starts at line {head[titles][0]}, under a title.")
    first, *others = [cells for _, cells in head[titles:]]
    has_header = _is_header(first, others, known)
    columns = _unique(first if has_header else [""] * len(first))

    def rows() -> Iterator[Row]:
        parsed = _parse(path, encoding, delimiter, quoted, keep_empty=len(columns) == 1)
        for line, cells in islice(parsed, titles + has_header, None):
            if _width(cells) > len(columns) or len(cells) < _width(first):
                raise InputError(
                    f"{path}, line {line}: expected {len(columns)} cells, found {len(cells)}. "
                    f"Mend the row; a text that holds {delimiter!r} needs double quotes around it."
                )
            if has_header and cells == first:
                log.warning(f"{path}, line {line}: left out a repeat of the header.")
            else:
                yield line, dict(zip(columns, cells, strict=False))

    return Table(str(path), columns, rows, has_header)


def _parse(
    path: Path, encoding: str, delimiter: str, quoted: bool, keep_empty: bool = False
) -> Iterator[Cells]:
    """The rows that hold anything, each with the line on which it starts.

    In a table of one column, an empty row between others is an empty cell: `keep_empty`.
    """
    reader = csv.reader(
        read_lines(path, encoding),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != "\t",
        strict=True,
    )
    line, after_last = 1, None
    try:
        for cells in reader:
            if _width(cells):
                if keep_empty:
                    yield from ((empty, [""]) for empty in range(after_last or line, line))
                yield line, cells
                after_last = reader.line_num + 1
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{path}, line {line}: a quoted cell does not end properly ({error}). "
            'Close the quote, and write a " inside a cell as "".'
        ) from None


class _BadQuotes(InputError):
    pass


def _width(cells: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return max((index for index, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def _delimiter(path: Path, encoding: str, known: Collection[str]) -> str:
    """The one that shows a known header, or else cuts most rows into the same number of cells."""
    lines = list(islice(read_lines(path, encoding), 100))

    def fit(delimiter: str) -> tuple[bool, bool, int]:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if _width(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        shows_header = any(
            len(row) > 1 and _names_any(row, known) for row in rows[:_MOST_TITLE_ROWS]
        )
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


def _names_any(cells: list[str], known: Collection[str]) -> bool:
    return any(names.plain(cell) in known for cell in cells)


def _title_rows(rows: list[list[str]], known: Collection[str]) -> int:
    """How many one-cell rows stand above a header that names a known column."""
    for index, cells in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        filled = sum(bool(cell.strip()) for cell in cells)
        if _names_any(cells, known) or filled > 1:
            is_header = filled > 1 and _is_header(cells, rows[index + 1 :], known)
            return index if is_header and _names_any(cells, known) else 0
    return 0


def _is_header(first: list[str], others: list[list[str]], known: Collection[str]) -> bool:
    """A row of data gives itself away by a label that recurs, a number or a long text."""
    cells = {index: cell.strip() for index, cell in enumerate(first) if cell.strip()}
    if sum(names.plain(cell) in known for cell in cells.values()) >= min(2, len(cells)):
        return True
    recurs = any(
        cells.get(index) == cell.strip()
        for row in others
        if row != first
        for index, cell in enumerate(row)
    )
    if recurs or _names_any(first, known):
        return not recurs
    return len(first) > 1 and not any(
        _NUMBER.fullmatch(cell) or len(cell) > _LONGEST_NAME for cell in cells.values()
    )


def _unique(header: list[str]) -> list[str]:
    """Names for the columns. One that has none, or repeats another's, goes by its position."""
    stripped = [name.strip() for name in header]
    return [
        str(position)
        if not name
        else f"{name} ({position})"
        if name in stripped[: position - 1]
        else name
        for position, name in enumerate(stripped, start=1)
    ]
