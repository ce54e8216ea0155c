"""This module converts the cells of a table to texts, words and labels.

In every function, `place` is the row's location for error messages, such as `train.csv, line 7`.
"""

import math
from typing import Any

from tmcli.data.cells.formula_escaping import unescape_formula
from tmcli.data.cells.serialized_cells import deserialized
from tmcli.data.cells.spreadsheet_errors import is_error_value
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.labels.numeric_labels import without_zero_decimals
from tmcli.errors import listed


def joined_text(cells: dict[str, Any], columns: tuple[str, ...], place: str) -> str:
    """Return the texts in the given columns of one row, joined with spaces."""
    return " ".join(filter(None, (text_of(cells.get(column), place) for column in columns)))


def text_of(cell: Any, place: str) -> str:
    """Return a cell as a string, which is empty for a missing value.

    If the cell holds a list, a dict or bytes, raise an error that gives the row's location,
    `place`.
    """
    if isinstance(cell, list | dict | bytes):
        raise BadRow(
            f"{place}: expected one value, found {listed([cell])}. Each row takes one text and "
            "one label; name their columns with --text-column and --label-column."
        )
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def tokens_of(cell: Any, place: str) -> tuple[str, ...]:
    """Return a cell that holds a list of words, which may be serialised, as a tuple of strings."""
    return tuple(text_of(token, place) for token in list_of(deserialized(cell, place), place))


def label_of(cell: Any, class_names: dict[str, str] | None, place: str) -> str:
    """Return the label in a cell as `written_label_of` does, but with "1.0" shortened to "1"."""
    return without_zero_decimals(written_label_of(cell, class_names, place))


def written_label_of(cell: Any, class_names: dict[str, str] | None, place: str) -> str:
    """Return the label in a cell, or the empty string if the label is missing.

    The numbers 1 and 1.0 give "1", but the text "1.0" stays, because it may be a code. A
    spreadsheet's error value, such as #N/A, is a missing label. `class_names`, if given, maps class
    numbers to their names.
    """
    if is_error_value(cell):
        return ""
    label = unescape_formula(text_of(cell, place).strip())
    if class_names is not None or not isinstance(cell, str):
        label = without_zero_decimals(label)
    if class_names is None or not label:
        return label
    if label not in class_names:
        raise BadRow(
            f"{place}: class {label} has no name. The classes with names are "
            f"{listed(class_names)}. Correct the row."
        )
    return class_names[label]


def list_of(cell: Any, place: str) -> list[Any]:
    """Return the cell if it is a list, or else raise `BadRow` with its location, `place`."""
    if not isinstance(cell, list):
        raise BadRow(f"{place}: expected a list, found {listed([repr(cell)])}. Correct the row.")
    return cell
