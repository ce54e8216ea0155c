"""From a table's cells to texts, tokens and labels."""

import math
import re
from typing import Any

from tmcli.data.schema.formula_escaping import unguarded
from tmcli.data.schema.spreadsheet_errors import is_error_value
from tmcli.errors import InputError, listed

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def joined_text(cells: dict[str, Any], columns: tuple[str, ...], place: str) -> str:
    return " ".join(filter(None, (text_of(cells.get(column), place) for column in columns)))


def text_of(cell: Any, place: str) -> str:
    if isinstance(cell, list | dict | bytes):
        raise InputError(
            f"{place}: expected one value, found {listed([cell])}. Each row takes one text and "
            "one label; name their columns with --text-column and --label-column."
        )
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def tokens_of(cell: Any, place: str) -> tuple[str, ...]:
    return tuple(text_of(token, place) for token in list_of(cell, place))


def label_of(cell: Any, known: dict[str, str] | None, place: str) -> str:
    """A label's name. The number 1, the text "1" and 1.0 are one class.

    A spreadsheet's error value, such as #N/A, is a missing label.
    """
    if is_error_value(cell):
        return ""
    label = unguarded(text_of(cell, place).strip())
    if whole := _WHOLE_NUMBER.fullmatch(label):
        label = whole[1]
    if known is None or not label:
        return label
    if label not in known:
        raise InputError(f"{place}: class {label} has no name; {listed(known)} do. Mend the row.")
    return known[label]


def list_of(cell: Any, place: str) -> list[Any]:
    if not isinstance(cell, list):
        raise InputError(f"{place}: expected a list, found {listed([repr(cell)])}. Mend the row.")
    return cell
