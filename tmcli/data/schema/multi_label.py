"""This module reads multi-label data.

A row's labels may be a list, a string such as `a|b`, or one 0/1 column for each label.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any

from tmcli.data.cells.serialized_cells import deserialized, is_serialized
from tmcli.data.cells.values import label_of, list_of
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.formats.table import SAMPLE_ROWS, Table
from tmcli.data.schema import column_names
from tmcli.errors import InputError, listed

USUAL_SEPARATORS = "|;,"
WRITTEN_SEPARATOR = "; "
"""`predict` puts this between the labels that it writes into one cell of a spreadsheet."""
# A list of one label, such as `[billing]`, has no comma to show that it is a list.
_ONE_IN_BRACKETS = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|<[^<>]+>")
_YES = {"1", "true", "yes", "y", "x"}
_NO = {"0", "false", "no", "n", ""}
_BINARY_VALUES = (0, 1, "0", "1", "0.", "1.", "0.0", "1.0")
# An indicator column is still recognised if this share of its values are typos.
_MOST_TYPOS = 0.05


def cats_as_list(cell: Any) -> Any:
    """Convert spaCy's `cats`, such as `{"a": 1, "b": 0}`, to the list of labels marked 1.

    Any other cell is returned unchanged.
    """
    if isinstance(cell, dict) and all(value in (0, 1) for value in cell.values()):
        return [name for name, value in cell.items() if value]
    return cell


def labels_in_cell(cell: Any, separators: Sequence[str], place: str) -> list[Any]:
    """Return the labels in one multi-label cell as a list, splitting a string at `separators`.

    If `separators` is empty and the string has `|`, `;` or `,`, raise an error that asks for
    --label-separator. `place` is the row's location, for error messages.
    """
    cell = cats_as_list(deserialized(cell, place, bare=True))
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    if bracketed := _ONE_IN_BRACKETS.fullmatch(cell.strip()):
        cell = bracketed[0][1:-1]
    if separators:
        return re.split("|".join(map(re.escape, separators)), cell)
    if separator := next((separator for separator in USUAL_SEPARATORS if separator in cell), None):
        raise InputError(
            f"{place}: is {listed([cell])!r} several labels? Then add "
            f"--label-separator '{separator}'. If it is one label, write it as a list."
        )
    return [cell]


def flagged_labels(cells: dict[str, Any], columns: Sequence[str], place: str) -> list[str]:
    """Return a row's labels: the names of those 0/1 `columns` in which it has a 1 or a yes."""
    marks = {name: label_of(cells.get(name), None, place).casefold() for name in columns}
    for name, mark in marks.items():
        if mark not in _YES | _NO:
            raise BadRow(
                f"{place}: column {name} holds {listed([mark])!r}. Write 1 where that label "
                "applies and 0 where it does not, or name the labels with --label-column."
            )
    return [name for name, mark in marks.items() if mark in _YES]


def holds_multiple_labels(table: Table, column: str) -> bool:
    """Return whether any cell of a column is a list of more than one label."""
    sample = (cats_as_list(row.get(column)) for row in table.sample)
    if not any(isinstance(cell, list) or is_serialized(cell, bare=True) for cell in sample):
        return False
    return any(len(cell) > 1 for cell in _list_cells(table, column))


def _list_cells(table: Table, column: str) -> Iterator[list[Any]]:
    """Yield the cells of a column that are lists or serialised lists, from all the rows."""
    for line, row in table.rows():
        # A malformed list is reported with the other bad rows, when the examples are made.
        with suppress(BadRow):
            cell = cats_as_list(deserialized(row.get(column), table.places.of(line), bare=True))
            if isinstance(cell, list):
                yield cell


def multi_hot_length(table: Table, column: str) -> int:
    """Return the length of a column's multi-hot vectors, such as `[1, 0, 0]`, or 0 if it has none.

    Read as lists of names, `[0, 1, 0]` and `[1, 0, 0]` would both mean the labels 0 and 1.
    """
    lists = list(islice(_list_cells(table, column), SAMPLE_ROWS))
    if not lists or not all(value in _BINARY_VALUES for cell in lists for value in cell):
        return 0
    # A list of the labels 0 and 1 is no longer than this, and in this order.
    if all([float(value) for value in cell] in ([], [0], [1], [0, 1]) for cell in lists):
        return 0
    return mode(map(len, lists))


def multi_hot_labels(cell: Any, length: int, place: str) -> list[str]:
    """Return the positions of the ones in a multi-hot vector, counted from 0, as label names."""
    vector = list_of(deserialized(cell, place, bare=True), place)
    if len(vector) != length or not all(value in _BINARY_VALUES for value in vector):
        raise BadRow(
            f"{place}: {listed([cell])} is not a list of {length} zeros and ones like the others. "
            "Give a 0 or a 1 for each label."
        )
    return [str(position) for position, value in enumerate(vector) if float(value)]


def hold_names(table: Table, columns: Sequence[str]) -> bool:
    """Return whether label columns hold names of labels, and not a 0 or 1 for one label each."""
    values = _filled_values(row.get(name) for row in table.sample for name in columns)
    return sum(value in _YES or value in _NO for value in values) < len(values) / 2 and any(
        map(str.isalpha, "".join(values))
    )


def flag_columns(table: Table, candidates: Sequence[str]) -> list[str]:
    """Return those of the `candidates` columns that mark one label each with 0/1 or yes/no.

    A few stray values in a column are tolerated. Multi-label data needs several labels, so the
    result is empty unless at least two of these columns have a 1 or a yes in the first rows.
    """
    candidates = [name for name in candidates if not column_names.is_identifier(name)]
    values = {name: _filled_values(row.get(name) for row in table.sample) for name in candidates}
    in_use = [marks for marks in values.values() if _are_indicators(marks) and _YES & set(marks)]
    if len(in_use) < 2:
        return []
    # A rare label's column may be blank in all the first rows.
    if blank := [name for name in candidates if not values[name]]:
        rows = [{name: cells.get(name) for name in blank} for _, cells in table.rows()]
        values |= {name: _filled_values(row[name] for row in rows) for name in blank}
    return [name for name in candidates if _are_indicators(values[name])]


def _filled_values(cells: Iterable[Any]) -> list[str]:
    """Return the cells that are not blank, in lower case and without a trailing `.0`."""
    texts = (str(cell).strip().casefold().removesuffix(".0") for cell in cells if cell is not None)
    return [text for text in texts if text]


def _are_indicators(values: list[str]) -> bool:
    """Return whether nearly all the values mean yes or no, as 1 and 0 do.

    Up to 5% may be other values, such as typos. A list of 10 to 19 values may have one such value.
    """
    typos = sum(value not in _YES and value not in _NO for value in values)
    allowed = _MOST_TYPOS * len(values)
    if len(values) >= 10:
        allowed = max(1, allowed)
    return bool(values) and typos <= allowed
