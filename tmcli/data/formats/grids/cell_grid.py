"""This module turns the rows of a CSV file or an Excel sheet into a table."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from tmcli.data.formats import limits
from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.grids.header_rows import Cells, filled_width, is_usual_header, table_top
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.errors import InputError
from tmcli.progress import log


def table_from_grid(
    places: SourceLocation,
    grid: Callable[[], Iterable[Cells]],
    known_names: Collection[str],
    header: bool | None,
    bad_rows: BadRows,
    remedy: str = "",
) -> Table:
    """Build a table from rows of cells, by finding the header and naming the columns.

    Each call of `grid` yields the file's rows as (line number, cells). `places` formats those line
    numbers for messages. `known_names` holds the column names that mark a row as the header.
    `header` is the value of --header or --no-header, if either was given. A row with too many or
    too few cells is added to `bad_rows`, with the advice `remedy`.
    """
    filled = ((line, cells) for line, cells in _every_row(grid(), places) if filled_width(cells))
    head = list(islice(filled, SAMPLE_ROWS))
    if not head and bad_rows.messages:
        raise InputError(bad_rows.listing())
    if not head:
        raise InputError(f"{places.name} is empty. Give a file with a row for each text.")
    top = table_top(head, places, known_names, header)
    columns = _unique_names(top.first if top.has_header else [""] * len(top.first))
    fewest_cells = filled_width(top.first)
    has_warned = False

    def is_stray_header(cells: list[str]) -> bool:
        # In a table of one column, a cell that equals the header is an ordinary text.
        if top.has_header:
            return cells == top.first and len(columns) > 1
        return header is None and cells[0].lower() in known_names and is_usual_header(cells)

    def numbered_rows() -> Iterator[tuple[Row, bool]]:
        """Yield every row of data, and whether it is empty."""
        nonlocal has_warned
        stray_headers = []
        for line, cells in _every_row(grid(), places):
            if line < top.data_start or line == top.header_line:
                continue
            width = filled_width(cells)
            if width and (len(cells) < fewest_cells or width > len(columns)):
                cause = f"expected {len(columns)} cells, found {len(cells)}"
                bad_rows.add(line, f"{places.of(line)}: {cause}. {remedy}")
                width = 0
            elif width and is_stray_header(cells):
                stray_headers.append(line)
                width = 0
            if not width:
                cells = [""] * len(columns)
            is_empty = not width and line not in bad_rows.messages
            yield (line, dict(zip(columns, cells, strict=False))), is_empty
        if stray_headers and not has_warned:
            has_warned = True
            log.warning(
                f"{places.name}: {len(stray_headers):,} rows are a repeat of the header and count "
                f"as empty, at {places.among(stray_headers)}."
            )

    def every_row() -> Iterator[Row]:
        return (row for row, _ in numbered_rows())

    def rows() -> Iterator[Row]:
        # In a table of one column, an empty row between others is an empty cell.
        pending_empty: list[Row] = []
        for row, is_empty in numbered_rows():
            if not is_empty:
                if pending_empty:
                    yield from pending_empty
                    pending_empty = []
                yield row
            elif len(columns) == 1 and row[0] > head[0][0]:
                pending_empty.append(row)

    return Table(
        places, columns, rows, top.has_header, with_empty_rows=every_row, bad_rows=bad_rows
    )


def _every_row(grid: Iterable[Cells], places: SourceLocation) -> Iterator[Cells]:
    """Yield every row of the grid, including empty ones, except blank lines at the end."""
    blank: list[int] = []
    most = limits.raised(limits.COLUMNS)
    for line, cells in grid:
        if len(cells) > most:
            raise InputError(
                f"{places.of(line)}: a row may have {most:,} cells, and this has "
                f"{len(cells):,}. Check the line ends and the quotes. {limits.REMEDY}"
            )
        if cells:
            if blank:
                yield from ((number, []) for number in blank)
                blank = []
            yield line, cells
        else:
            blank.append(line)


def _unique_names(header: list[str]) -> list[str]:
    """Return a unique name for each column of a header, using positions counted from 1.

    For example, `["a", "", "a"]` gives `["a", "2", "a (3)"]`.
    """
    stripped = [name.strip() for name in header]
    names = []
    for position, name in enumerate(stripped, start=1):
        if not name:
            names.append(str(position))
        elif name in stripped[: position - 1]:
            names.append(f"{name} ({position})")
        else:
            names.append(name)
    return names
