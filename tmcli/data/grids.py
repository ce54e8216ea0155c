"""From the rows of a CSV file or a sheet to a table: its title, its header and its columns."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from tmcli.data import limits, names
from tmcli.data.places import Places
from tmcli.data.tables import SAMPLE_ROWS, Row, Table
from tmcli.errors import InputError, listed
from tmcli.progress import log

Cells = tuple[int, list[str]]
MOST_TITLE_ROWS = 5
_LONGEST_NAME = 60
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def table_of(
    places: Places, grid: Callable[[], Iterable[Cells]], known: Collection[str], remedy: str
) -> Table:
    """`known` names mark a header. `remedy` is for a row with too many or too few cells."""
    head = list(islice(_filled(grid(), places), SAMPLE_ROWS))
    if not head:
        raise InputError(f"{places.name} is empty. Give a file with a row for each text.")
    titles = _title_rows([cells for _, cells in head], known)
    if titles:
        log.info(f"{places.of(head[titles][0])}: the table starts here, under a title.")
    first, *others = [cells for _, cells in head[titles:]]
    has_header = _is_header(first, others, known)
    columns, fewest = _unique(first if has_header else [""] * len(first)), width(first)
    repeats: set[int] = set()
    if has_header and not names_any(first, known):
        log.warning(
            f"{places.of(head[titles][0])} is taken as the header: {listed(first, 4)}. If it is a "
            "row of data, put a header above it."
        )

    def rows() -> Iterator[Row]:
        filled = _filled(grid(), places, keep_empty=len(columns) == 1)
        for line, cells in islice(filled, titles + has_header, None):
            if len(cells) < fewest or width(cells[len(columns) :]):
                raise InputError(
                    f"{places.of(line)}: expected {len(columns)} cells, found {len(cells)}. "
                    f"{remedy}"
                )
            if not (has_header and cells == first):
                yield line, dict(zip(columns, cells, strict=False))
            elif line not in repeats:
                repeats.add(line)
                log.warning(f"{places.of(line)}: left out a repeat of the header.")

    def empty_rows() -> list[int]:
        empty, last = [], 0
        for line, cells in grid() if len(columns) > 1 else ():
            if width(cells):
                last = line
            else:
                empty.append(line)
        return [line for line in empty if head[titles][0] < line < last]

    return Table(places, columns, rows, has_header, empty_rows=empty_rows)


def width(cells: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def names_any(cells: list[str], known: Collection[str]) -> bool:
    return any(len(cell) <= _LONGEST_NAME and names.plain(cell) in known for cell in cells)


def _filled(grid: Iterable[Cells], places: Places, keep_empty: bool = False) -> Iterator[Cells]:
    """In a table of one column, an empty row between others is an empty cell: `keep_empty`."""
    empty: list[int] | None = None
    for line, cells in grid:
        if len(cells) > limits.COLUMNS:
            raise InputError(
                f"{places.of(line)}: a row may have {limits.COLUMNS:,} cells, and this has "
                f"{len(cells):,}. Check the line ends and the quotes."
            )
        if width(cells):
            yield from ((number, [""]) for number in empty or ())
            yield line, cells
            empty = []
        elif keep_empty and empty is not None:
            empty.append(line)


def _title_rows(rows: list[list[str]], known: Collection[str]) -> int:
    """How many rows stand above the header.

    They have one cell each, or the header names two known columns and they name none.
    """
    lone_cells = True
    for index, cells in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        filled = sum(bool(cell.strip()) for cell in cells)
        if named := sum(names_any([cell], known) for cell in cells):
            is_header = filled > 1 and _is_header(cells, rows[index + 1 :], known)
            repeats_above = cells in rows[:index]
            if is_header and (lone_cells or named > 1) and not repeats_above:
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
    return (
        titles
        if is_full and not is_named and _is_header(rows[titles], rows[titles + 1 :], known)
        else 0
    )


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
    if recurs or names_any(first, known):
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
