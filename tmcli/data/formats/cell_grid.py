"""This module turns the rows of a CSV file or an Excel sheet into a table.

It skips any title rows, finds the header, and names the columns.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from tmcli.data.formats import limits
from tmcli.data.formats.header_detection import has_known_name, is_header
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.errors import InputError, listed
from tmcli.progress import log

Cells = tuple[int, list[str]]
"""A `Cells` is one row of a file: its line number and its cells. A blank line has no cells."""
MOST_TITLE_ROWS = 5


def table_from_grid(
    places: SourceLocation,
    grid: Callable[[], Iterable[Cells]],
    known_names: Collection[str],
    remedy: str,
    header: bool | None = None,
) -> Table:
    """Build a table from rows of cells, by finding the header and naming the columns.

    Each call of `grid` yields the file's rows as (line number, cells). `places` formats those line
    numbers for messages. `known_names` holds the column names that mark a row as the header.
    `header` is the value of --header or --no-header, if either was given. `remedy` is the advice in
    the error for a row with too many or too few cells.
    """
    filled = ((line, cells) for line, cells in _every_row(grid(), places) if filled_width(cells))
    head = list(islice(filled, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{places.name} is empty. Give a file with a row for each text.")
    title_rows = 0 if header is False else _title_rows([cells for _, cells in head], known_names)
    first_line = head[title_rows][0]
    first, *others = [cells for _, cells in head[title_rows:]]
    has_header = is_header(first, others, known_names) if header is None else header
    if has_header is None:
        raise InputError(
            f"{places.of(first_line)}: {listed(map(repr, first), 4)} could be the header or a row "
            "of data. Add --header if it names the columns, or --no-header if it is data."
        )
    if title_rows:
        log.info(f"{places.of(first_line)}: the table starts here, under a title.")
    columns = _unique_names(first if has_header else [""] * len(first))
    fewest_cells = filled_width(first)
    repeats: set[int] = set()

    def every_row() -> Iterator[Row]:
        for line, cells in _every_row(grid(), places):
            if has_header and line <= first_line:
                continue
            if filled_width(cells) and (
                len(cells) < fewest_cells or filled_width(cells[len(columns) :])
            ):
                raise InputError(
                    f"{places.of(line)}: expected {len(columns)} cells, found {len(cells)}. "
                    f"{remedy}"
                )
            # In a table of one column, a cell that equals the header is an ordinary text.
            if has_header and cells == first and len(columns) > 1:
                if line not in repeats:
                    repeats.add(line)
                    log.warning(f"{places.of(line)}: a repeat of the header counts as empty.")
                cells = []
            if not filled_width(cells):
                cells = [""] * len(columns)
            yield line, dict(zip(columns, cells, strict=False))

    def rows() -> Iterator[Row]:
        # In a table of one column, an empty row between others is an empty cell.
        pending_empty: list[Row] = []
        for line, cells in every_row():
            if filled_width(list(cells.values())):
                yield from pending_empty
                yield line, cells
                pending_empty = []
            elif len(columns) == 1 and line > first_line:
                pending_empty.append((line, cells))

    return Table(places, columns, rows, has_header, with_empty_rows=every_row)


def filled_width(cells: list[str]) -> int:
    """Return the number of cells in a row, not counting the blank cells at its end."""
    for count in range(len(cells), 0, -1):
        if cells[count - 1].strip():
            return count
    return 0


def _every_row(grid: Iterable[Cells], places: SourceLocation) -> Iterator[Cells]:
    """Yield every row of the grid, including empty ones, except blank lines at the end."""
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


def _title_rows(rows: list[list[str]], known_names: Collection[str]) -> int:
    """Return how many rows to skip above a table's header, because they are a title or caption.

    The header is found by a column name from `known_names`, such as `text`. If it has two or more
    such names, all rows above it are skipped. If it has only one, they are skipped only if each has
    a single filled cell. If no row has such a name, the first row with several filled cells is
    tried as the header.
    """
    all_single_cells = True
    for index, cells in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        filled = sum(bool(cell.strip()) for cell in cells)
        if name_count := sum(has_known_name([cell], known_names) for cell in cells):
            is_header_row = filled > 1 and is_header(cells, rows[index + 1 :], known_names)
            repeats_above = cells in rows[:index]
            if is_header_row and (all_single_cells or name_count > 1) and not repeats_above:
                return index
            if filled > 1 or filled_width(cells) == max(map(filled_width, rows)):
                return 0
        if filled != 1:
            all_single_cells = False
    return _title_rows_above_unknown_header(rows, known_names)


def _title_rows_above_unknown_header(rows: list[list[str]], known_names: Collection[str]) -> int:
    """Return how many title rows to skip above a table's header, judging by the filled cells.

    This is for a header with none of the usual column names in `known_names`, such as `text`. The
    first row with several filled cells is taken for the header, and the rows above it for the
    title. The result is 0 if that row looks like data, or if another row has more filled cells.
    """
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    title_rows = next(
        (index for index, count in enumerate(filled[: MOST_TITLE_ROWS + 1]) if count > 1), 0
    )
    is_full = filled[title_rows] == max(filled) and title_rows + 1 < len(rows)
    title_has_name = any(has_known_name(cells, known_names) for cells in rows[:title_rows])
    if not title_rows or not is_full or title_has_name:
        return 0
    # If the header is in doubt, the caller raises that error after it has skipped the title.
    return (
        0
        if is_header(rows[title_rows], rows[title_rows + 1 :], known_names) is False
        else title_rows
    )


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
