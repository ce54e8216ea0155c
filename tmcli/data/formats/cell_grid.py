"""From the rows of a CSV file or a sheet to a table: its title, its header and its columns."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from tmcli.data.formats import limits
from tmcli.data.formats.header_detection import is_header, names_any
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.errors import InputError, listed
from tmcli.progress import log

Cells = tuple[int, list[str]]
"""A line number and the row's cells. A blank line has none."""
MOST_TITLE_ROWS = 5


def table_of(
    places: SourceLocation,
    grid: Callable[[], Iterable[Cells]],
    known: Collection[str],
    remedy: str,
    header: bool | None = None,
) -> Table:
    """Find the header and the columns of a grid.

    `known` names mark a header, and `header` is the user's word on whether there is one.
    `remedy` is for a row with too many or too few cells.
    """
    filled = ((line, cells) for line, cells in _every_row(grid(), places) if width(cells))
    head = list(islice(filled, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{places.name} is empty. Give a file with a row for each text.")
    titles = 0 if header is False else _title_rows([cells for _, cells in head], known)
    first_line = head[titles][0]
    first, *others = [cells for _, cells in head[titles:]]
    has_header = is_header(first, others, known) if header is None else header
    if has_header is None:
        raise InputError(
            f"{places.of(first_line)}: {listed(map(repr, first), 4)} could be the header or a row "
            "of data. Add --header if it names the columns, or --no-header if it is data."
        )
    if titles:
        log.info(f"{places.of(first_line)}: the table starts here, under a title.")
    columns, fewest = _unique(first if has_header else [""] * len(first)), width(first)
    repeats: set[int] = set()

    def every_row() -> Iterator[Row]:
        for line, cells in _every_row(grid(), places):
            if has_header and line <= first_line:
                continue
            if width(cells) and (len(cells) < fewest or width(cells[len(columns) :])):
                raise InputError(
                    f"{places.of(line)}: expected {len(columns)} cells, found {len(cells)}. "
                    f"{remedy}"
                )
            # Under a lone header, the same word is a text like any other.
            if has_header and cells == first and len(columns) > 1:
                if line not in repeats:
                    repeats.add(line)
                    log.warning(f"{places.of(line)}: a repeat of the header counts as empty.")
                cells = []
            if not width(cells):
                cells = [""] * len(columns)
            yield line, dict(zip(columns, cells, strict=False))

    def rows() -> Iterator[Row]:
        # In a table of one column, an empty row between others is an empty cell.
        held: list[Row] = []
        for line, cells in every_row():
            if width([*cells.values()]):
                yield from held
                yield line, cells
                held = []
            elif len(columns) == 1 and line > first_line:
                held.append((line, cells))

    return Table(places, columns, rows, has_header, with_empty_rows=every_row)


def width(cells: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _every_row(grid: Iterable[Cells], places: SourceLocation) -> Iterator[Cells]:
    """Yield the rows, empty ones too. Blank lines at the end of a file are no rows."""
    blank: list[int] = []
    for line, cells in grid:
        if len(cells) > limits.COLUMNS:
            raise InputError(
                f"{places.of(line)}: a row may have {limits.COLUMNS:,} cells, and this has "
                f"{len(cells):,}. Check the line ends and the quotes."
            )
        if cells:
            yield from ((number, []) for number in blank)
            yield line, cells
            blank = []
        else:
            blank.append(line)


def _title_rows(rows: list[list[str]], known: Collection[str]) -> int:
    """How many rows stand above the header.

    They have one cell each, or the header names two known columns and they name none.
    """
    lone_cells = True
    for index, cells in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        filled = sum(bool(cell.strip()) for cell in cells)
        if named := sum(names_any([cell], known) for cell in cells):
            heads = filled > 1 and is_header(cells, rows[index + 1 :], known)
            repeats_above = cells in rows[:index]
            if heads and (lone_cells or named > 1) and not repeats_above:
                return index
            if filled > 1 or width(cells) == max(map(width, rows)):
                return 0
        lone_cells &= filled == 1
    return _above_unknown_header(rows, known)


def _above_unknown_header(rows: list[list[str]], known: Collection[str]) -> int:
    """Lone cells are a title if the row under them has a name for every column."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    titles = next((at for at, count in enumerate(filled[: MOST_TITLE_ROWS + 1]) if count > 1), 0)
    is_full = filled[titles] == max(filled) and titles + 1 < len(rows)
    is_named = any(names_any(cells, known) for cells in rows[:titles])
    if not titles or not is_full or is_named:
        return 0
    # A doubt about the header is raised once the title is set aside.
    return 0 if is_header(rows[titles], rows[titles + 1 :], known) is False else titles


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
