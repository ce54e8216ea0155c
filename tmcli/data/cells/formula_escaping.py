"""This module escapes CSV cells that a spreadsheet would otherwise run as formulas."""

import re

_LOOKS_LIKE_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_HARMLESS = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?|[+-]")


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that looks like a formula, so that it stays text.

    A signed number, or a sign alone, is harmless and stays as it is.
    """
    if _LOOKS_LIKE_FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def unescape_formula(cell: str) -> str:
    """Remove a cell's leading apostrophe if it was added to escape a spreadsheet formula."""
    if cell.startswith("'") and escape_formula(cell[1:]) == cell:
        return cell[1:]
    return cell
