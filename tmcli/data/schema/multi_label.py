"""The three ways to write several labels: a list, a cell with separators, and a column for each."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from tmcli.data.formats.table import SAMPLE_ROWS, Table
from tmcli.data.schema import column_names
from tmcli.data.schema.cells import label_of
from tmcli.data.schema.serialized_cells import is_packed, unpacked
from tmcli.errors import InputError, listed

USUAL_SEPARATORS = "|;,"
WRITTEN_SEPARATOR = "; "
"""Between the labels that `predict` writes into a spreadsheet."""
_YES, _NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n", ""}
_MARKS = (0, 1, "0", "1", "0.", "1.")
_MOST_SLIPS = 0.05


def marked_in(cell: Any) -> Any:
    """spaCy's `cats` as the list of those marked 1. Any other cell stays as it is."""
    if isinstance(cell, dict) and all(value in (0, 1) for value in cell.values()):
        return [name for name, value in cell.items() if value]
    return cell


def listed_in(cell: Any, separators: Sequence[str], place: str) -> list[Any]:
    cell = marked_in(unpacked(cell, place, bare=True))
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    if separators:
        return re.split("|".join(map(re.escape, separators)), cell)
    if sign := next((sign for sign in USUAL_SEPARATORS if sign in cell), None):
        raise InputError(
            f"{place}: is {listed([cell])!r} several labels? Then add --label-separator '{sign}'. "
            "If it is one, write it as a list."
        )
    return [cell]


def flagged(cells: dict[str, Any], columns: Sequence[str], place: str) -> list[str]:
    marks = {name: label_of(cells.get(name), None, place).casefold() for name in columns}
    for name, mark in marks.items():
        if mark not in _YES | _NO:
            raise InputError(
                f"{place}: column {name} holds {listed([mark])!r}. Write 1 where that label "
                "applies and 0 where it does not, or name the labels with --label-column."
            )
    return [name for name, mark in marks.items() if mark in _YES]


def holds_several(table: Table, column: str) -> bool:
    """Whether any row has a list of more than one label."""
    sample = (marked_in(row.get(column)) for row in table.sample)
    if not any(isinstance(cell, list) or is_packed(cell, bare=True) for cell in sample):
        return False
    return any(len(cell) > 1 for cell in _lists(table, column))


def _lists(table: Table, column: str) -> Iterator[list[Any]]:
    for line, row in table.rows():
        cell = marked_in(unpacked(row.get(column), table.places.of(line), bare=True))
        if isinstance(cell, list):
            yield cell


def refuse_vectors(table: Table, column: str) -> None:
    """Read as lists, `[0, 1, 0]` and `[1, 0, 0]` would both be the labels 0 and 1."""
    lists = [*islice(_lists(table, column), SAMPLE_ROWS)]
    are_marks = all(value in _MARKS for cell in lists for value in cell)
    if are_marks and len({*map(len, lists)}) == 1 and len(lists[0]) > 1:
        raise InputError(
            f"{table.name}: column {column} holds a 0 or 1 for each label, as in "
            f"{listed([lists[0]])}, but not their names. Write a list of the labels that apply, "
            "or a column for each label."
        )


def flag_columns(table: Table, free: Sequence[str]) -> list[str]:
    """Those that hold marks, if there are several. A slip among them is told by its row later."""
    free = [name for name in free if not column_names.is_identifier(name)]
    values = {name: _filled(row.get(name) for row in table.sample) for name in free}
    if sum(_are_marks(own) and not _YES.isdisjoint(own) for own in values.values()) < 2:
        return []
    # A rare label's column may be blank in all the first rows.
    if blank := [name for name in free if not values[name]]:
        rows = [{name: cells.get(name) for name in blank} for _, cells in table.rows()]
        values |= {name: _filled(row[name] for row in rows) for name in blank}
    return [name for name in free if _are_marks(values[name])]


def _filled(cells: Any) -> list[str]:
    texts = (str(cell).strip().casefold().removesuffix(".0") for cell in cells if cell is not None)
    return [*filter(None, texts)]


def _are_marks(values: list[str]) -> bool:
    slips = sum(value not in _YES and value not in _NO for value in values)
    return bool(values) and slips <= max(len(values) >= 10, _MOST_SLIPS * len(values))
