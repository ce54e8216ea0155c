"""Whether the first row of a table is its header, judged by how it compares with the others."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from math import prod
from statistics import median

from tmcli.data.schema import column_names

# No column has a longer name than this, unless it is a survey's question.
_LONGEST_NAME = 60
# A name has at most this many words.
_MOST_NAME_WORDS = 4
# The share of a column's values that must have a trait for it to be the column's own.
_NEARLY_ALL = 0.9
# Below this chance that a row of data has only values that no other row has, it is a header.
_UNLIKELY = 0.15
# A first row that asks something is a text like the others if this share of them ask too.
_MANY_QUESTIONS = 0.1
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# Numbers, dates, and codes such as T17 or a UUID.
_CODE = re.compile(r"[^\s\d]*\d\S*( \d\S*)?( [AP]M)?( UTC| GMT\S*)?")
_IDENTIFIER = re.compile(r"[^\W_]+(_[^\W_]+)+")
_ENDS_SENTENCE = re.compile(r"[.!\u2026\u3002\uff01\u0964]\W*$")
_ASKS = re.compile(r"[?:\uff1f\u061f]$")


def is_header(first: list[str], others: list[list[str]], known: Collection[str]) -> bool | None:
    """Return whether `first` names the columns, or None if it could as well be a row of data.

    `known` holds the usual names of columns, and those that were asked for.
    """
    columns = [
        (cell.strip(), _values(index, [row for row in others if row != first]))
        for index, cell in enumerate(first)
        if cell.strip()
    ]
    if sum(column_names.plain(cell) in known for cell, _ in columns) >= min(2, len(columns)):
        return True
    if any(cell in values for cell, values in columns):
        return False
    if names_any(first, known):
        return True
    if len(first) == 1:
        return _is_lone_header(*columns[0], known)
    return _is_unknown_header(columns)


def names_any(cells: list[str], known: Collection[str]) -> bool:
    return any(len(cell) <= _LONGEST_NAME and column_names.plain(cell) in known for cell in cells)


def _values(index: int, rows: list[list[str]]) -> list[str]:
    return [row[index].strip() for row in rows if index < len(row) and row[index].strip()]


def _is_lone_header(cell: str, values: list[str], known: Collection[str]) -> bool | None:
    """With one column, nothing tells a name from a short text."""
    if _asks_alone(cell, values):
        return None
    if _fits_codes(cell, values) or len(cell) > _LONGEST_NAME or '"' in cell:
        return False
    if _IDENTIFIER.fullmatch(cell) and not any(map(_IDENTIFIER.fullmatch, values)):
        return True
    if _ENDS_SENTENCE.search(cell) or _ASKS.search(cell):
        return False
    if _is_much_shorter(cell, values):
        return None
    if word_count(cell) > _MOST_NAME_WORDS:
        return False
    is_as_long = bool(values) and word_count(cell) >= max(3, median(map(word_count, values)))
    return False if is_as_long and not names_any(cell.split(), known) else None


def _is_unknown_header(columns: list[tuple[str, list[str]]]) -> bool | None:
    """Weigh the columns in which the first cell is like the others against those where not."""
    heads_codes = any(_holds_codes(values) and not _has_digit(cell) for cell, values in columns)
    heads_classes = prod(_chance_of_a_new_value(values) for _, values in columns) < _UNLIKELY
    if any(_fits_codes(cell, values) for cell, values in columns):
        return None if heads_codes else False
    if heads_codes and heads_classes:
        return True
    texts = [cell for cell, values in columns if _is_text(cell, values)]
    if any(len(cell) > _LONGEST_NAME for cell in texts):
        return None if heads_codes else False
    if texts:
        return None if heads_codes or heads_classes else False
    if heads_codes or heads_classes or any(column_names.is_identifier(cell) for cell, _ in columns):
        return True
    shorter = [_is_much_shorter(cell, values) for cell, values in columns]
    are_single_words = all(word_count(cell) == 1 for cell, _ in columns)
    return True if all(shorter) or (any(shorter) and are_single_words) else None


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _holds_codes(values: list[str]) -> bool:
    codes = sum(len(value) <= _LONGEST_NAME and bool(_CODE.fullmatch(value)) for value in values)
    return codes > _NEARLY_ALL * len(values)


def _fits_codes(cell: str, values: list[str]) -> bool:
    """Return whether the cell is a number, or a code of the kind that its column holds."""
    if _NUMBER.fullmatch(cell):
        return True
    # A name such as Q1 or score2 stands above numbers, and T0 above T1.
    are_numbers = all(map(_NUMBER.fullmatch, values))
    return not are_numbers and _holds_codes([cell]) and _holds_codes(values)


def _chance_of_a_new_value(values: list[str]) -> float:
    """Return the Good-Turing estimate: the share of the values that occur only once."""
    once = sum(count == 1 for count in Counter(values).values())
    return (once + 1) / (len(values) + 1)


def _is_text(cell: str, values: list[str]) -> bool:
    """Return whether the cell is too long for a name, or is a sentence."""
    if _asks_alone(cell, values):
        return False
    is_long = len(cell) > _LONGEST_NAME or word_count(cell) > _MOST_NAME_WORDS
    return is_long or bool(_ENDS_SENTENCE.search(cell))


def _asks_alone(cell: str, values: list[str]) -> bool:
    """Return whether the cell is a question above answers, as in the export of a survey."""
    asking = sum(bool(_ASKS.search(value)) for value in values)
    return bool(_ASKS.search(cell)) and asking < _MANY_QUESTIONS * len(values)


def _is_much_shorter(cell: str, values: list[str]) -> bool:
    """Return whether nearly all the values have more words, and most have twice as many."""
    own, counts = word_count(cell), [*map(word_count, values)]
    longer = sum(count > own for count in counts)
    return longer > _NEARLY_ALL * len(counts) and median(counts) >= 2 * own


def word_count(text: str) -> int:
    """Return about how many words a text's start has. A Chinese word has about two characters."""
    start = text[:200]
    wide = sum(unicodedata.east_asian_width(character) == "W" for character in start)
    return max(len(start.split()), wide // 2)
