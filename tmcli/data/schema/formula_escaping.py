"""A spreadsheet runs a CSV cell that looks like a formula. An apostrophe keeps it text."""

import re

_LOOKS_LIKE_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_HARMLESS = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?|[+-]")


def guarded(cell: str) -> str:
    return f"'{cell}" if _LOOKS_LIKE_FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and guarded(cell[1:]) == cell else cell
