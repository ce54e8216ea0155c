"""This module finds the rows at the top of a table that are not data: titles and headers."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import median, mode

from tmcli.data.formats.grids.header_detection import has_known_name, is_header, word_count
from tmcli.data.formats.grids.survey_headers import extra_header_rows
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.schema import column_names
from tmcli.errors import InputError, listed
from tmcli.progress import log

Cells = tuple[int, list[str]]
"""A `Cells` is one row of a file: its line number and its cells. A blank line has no cells."""
MOST_TITLE_ROWS = 5
# A cell with fewer words could be a caption's key or value, such as "Exported on".
_FEWEST_WORDS_IN_TEXT = 4


@dataclass(frozen=True)
class TableTop:
    """A `TableTop` says where a table's data starts, and what its columns are called."""

    first: list[str]
    """This is the header, or a typical row of data if there is no header."""
    has_header: bool
    data_start: int
    """This is the first line that may hold data."""
    header_line: int = 0


def table_top(
    head: list[Cells], places: SourceLocation, known_names: Collection[str], header: bool | None
) -> TableTop:
    """Find the header and the start of the data among `head`, a table's first filled rows.

    `known_names` holds the column names that mark a row as the header. `header` is the value of
    --header or --no-header, if either was given.
    """
    rows = [cells for _, cells in head]
    if header is False:
        return _without_header(rows)
    if extra := extra_header_rows(rows):
        lines = [line for line, _ in head[1 : extra + 1]]
        log.info(f"{places.name}: the survey's header goes on at {places.among(lines)}.")
        return TableTop(rows[0], True, lines[-1] + 1, head[0][0])
    index = _title_rows(rows, known_names)
    has_header = header or is_header(rows[index], rows[index + 1 :], known_names)
    if not has_header and (moved := [i for i, row in enumerate(rows) if is_usual_header(row)]):
        index, has_header = moved[0], True
    line, first = head[index]
    if has_header is None:
        raise InputError(
            f"{places.of(line)}: {listed(map(repr, first), 4)} could be the header or a row "
            "of data. Add --header if it names the columns, or --no-header if it is data."
        )
    if not has_header:
        return _without_header(rows)
    titles = _count_titles(rows, index)
    if titles:
        log.info(f"{places.of(head[titles][0])}: the table starts here, under a title.")
    if titles < index:
        log.info(f"{places.of(line)}: this is the header, and the rows above it are data too.")
        return TableTop(first, True, head[titles][0], line)
    return TableTop(first, True, line + 1, line)


def _without_header(rows: list[list[str]]) -> TableTop:
    # The first row may itself have too many cells.
    width = mode(map(len, rows))
    typical = next(cells for cells in rows if len(cells) == width)
    return TableTop(typical, has_header=False, data_start=1)


def is_usual_header(cells: list[str]) -> bool:
    """Return whether a row names both a text column and a label column, as `text,label` does."""
    return has_known_name(cells, column_names.TEXT) and has_known_name(cells, column_names.LABEL)


def filled_width(cells: list[str]) -> int:
    """Return the number of cells in a row, not counting the blank cells at its end."""
    for count in range(len(cells), 0, -1):
        if cells[count - 1].strip():
            return count
    return 0


def _count_titles(rows: list[list[str]], header_index: int) -> int:
    """Return how many of the rows above the header are a title.

    The others are data, as when a sheet was sorted together with its header.
    """
    others = rows[header_index + 1 :] or rows[1:header_index]
    for index, cells in enumerate(rows[:header_index]):
        if index >= MOST_TITLE_ROWS or _is_like_data(cells, others):
            return index
    return header_index


def _is_like_data(cells: list[str], others: list[list[str]]) -> bool:
    """Return whether a row of several cells shares a value with the `others`, or is as wordy."""
    filled = {index: cell.strip() for index, cell in enumerate(cells) if cell.strip()}
    if len(filled) < 2:
        return False
    for index, cell in filled.items():
        values = [row[index].strip() for row in others if index < len(row)]
        if cell in values:
            return True
        if values and len(filled) >= median(map(filled_width, others)):
            usual_words = median(map(word_count, values))
            if min(word_count(cell), usual_words) >= _FEWEST_WORDS_IN_TEXT:
                return True
    return False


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
