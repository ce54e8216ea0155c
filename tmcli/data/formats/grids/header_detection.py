"""This module decides whether a table's first row is a header, by comparing it with the rest."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from math import prod
from statistics import median

from tmcli.data.labels.tag_schemes import is_tag_sequence
from tmcli.data.schema import column_names

# No column has a longer name than this, unless it is a survey's question.
_LONGEST_NAME = 60
# A column name has at most this many words.
_MOST_NAME_WORDS = 4
# A trait is typical of a column if more than this share of the column's values have it.
_NEARLY_ALL = 0.9
# A first row whose values occur in no other row is a header, if the probability that a row of data
# has only such values is below this.
_UNLIKELY = 0.15
# A question in the first row is an ordinary text if this share of the values below are questions.
_MANY_QUESTIONS = 0.1
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# This matches numbers, dates, and codes such as T17 or a UUID.
_CODE = re.compile(r"[^\s\d]*\d\S*( \d\S*)?( [AP]M)?( UTC| GMT\S*)?")
_IDENTIFIER = re.compile(r"[^\W_]+(_[^\W_]+)+")
_ENDS_SENTENCE = re.compile(r"[.!\u2026\u3002\uff01\u0964]\W*$")
_ENDS_QUESTION = re.compile(r"[?:\uff1f\u061f]$")


def is_header(
    first: list[str], others: list[list[str]], known_names: Collection[str]
) -> bool | None:
    """Return whether the row `first` is a header, or None if it could equally be a row of data.

    `others` holds the rows below it. `known_names` holds the usual column names, and the names that
    the user gave in options.
    """
    columns = [
        (cell.strip(), _values(index, [row for row in others if row != first]))
        for index, cell in enumerate(first)
        if cell.strip()
    ]
    if sum(column_names.plain(cell) in known_names for cell, _ in columns) >= min(2, len(columns)):
        return True
    if any(cell in values or is_tag_sequence(cell) for cell, values in columns):
        return False
    if has_known_name(first, known_names):
        return True
    # A row that is wider than all those below it is a row of data with a stray delimiter.
    if len(others) > 2 and all(len(row) < len(columns) for row in others):
        return False
    if len(first) == 1:
        return _is_single_column_header(*columns[0], known_names)
    return _is_unknown_header(columns)


def has_known_name(cells: list[str], known_names: Collection[str]) -> bool:
    """Return whether any cell is a column name in `known_names`, ignoring case and spacing."""
    return any(
        len(cell) <= _LONGEST_NAME and column_names.plain(cell) in known_names for cell in cells
    )


def _values(index: int, rows: list[list[str]]) -> list[str]:
    """Return the values in the column at `index` that are not blank."""
    return [row[index].strip() for row in rows if index < len(row) and row[index].strip()]


def _is_single_column_header(
    cell: str, values: list[str], known_names: Collection[str]
) -> bool | None:
    """Return whether `cell`, at the top of a one-column table, is a header, or None if unsure.

    `values` holds the cells below it. None is common, as a short text can look like a column name.
    """
    if _is_survey_question(cell, values):
        return None
    if _fits_codes(cell, values) or len(cell) > _LONGEST_NAME or '"' in cell:
        return False
    if _IDENTIFIER.fullmatch(cell) and not any(map(_IDENTIFIER.fullmatch, values)):
        return True
    if _ENDS_SENTENCE.search(cell) or _ENDS_QUESTION.search(cell):
        return False
    if _is_much_shorter(cell, values):
        return None
    if word_count(cell) > _MOST_NAME_WORDS:
        return False
    is_as_long = bool(values) and word_count(cell) >= max(3, median(map(word_count, values)))
    if is_as_long and not has_known_name(cell.split(), known_names):
        return False
    return None


def _is_unknown_header(columns: list[tuple[str, list[str]]]) -> bool | None:
    """Return whether a table's first row is a header, or None if unsure.

    This is for a row with no usual column name such as `text`. `columns` pairs each of its cells
    with the values below. A cell unlike those values, such as a word above numbers, suggests a
    header.
    """
    is_above_codes = any(_holds_codes(values) and not _has_digit(cell) for cell, values in columns)
    is_above_classes = prod(_new_value_probability(values) for _, values in columns) < _UNLIKELY
    if any(_fits_codes(cell, values) for cell, values in columns):
        return None if is_above_codes else False
    if is_above_codes and is_above_classes:
        return True
    texts = [cell for cell, values in columns if _is_text(cell, values)]
    if any(len(cell) > _LONGEST_NAME for cell in texts):
        return None if is_above_codes else False
    if texts:
        return None if is_above_codes or is_above_classes else False
    if (
        is_above_codes
        or is_above_classes
        or any(column_names.is_identifier(cell) for cell, _ in columns)
    ):
        return True
    shorter = [_is_much_shorter(cell, values) for cell, values in columns]
    are_single_words = all(word_count(cell) == 1 for cell, _ in columns)
    if all(shorter) or (any(shorter) and are_single_words):
        return True
    return None


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _holds_codes(values: list[str]) -> bool:
    """Return whether nearly all the values are numbers, dates, or codes such as T17."""
    codes = sum(len(value) <= _LONGEST_NAME and bool(_CODE.fullmatch(value)) for value in values)
    return codes > _NEARLY_ALL * len(values)


def _fits_codes(cell: str, values: list[str]) -> bool:
    """Return whether a column's top `cell` looks like data because it is a number, date or id.

    A number always counts. A date or an id such as T17 counts only above similar `values`.
    """
    if _NUMBER.fullmatch(cell):
        return True
    # Q1 or score2 above numbers is a column name, whereas T0 above T1 is a code like the others.
    are_numbers = all(map(_NUMBER.fullmatch, values))
    return not are_numbers and _holds_codes([cell]) and _holds_codes(values)


def _new_value_probability(values: list[str]) -> float:
    """Estimate the probability that one more row has a value that is not among `values`.

    This is the Good-Turing estimate: the share of the values that occur only once, smoothed.
    """
    once = sum(count == 1 for count in Counter(values).values())
    return (once + 1) / (len(values) + 1)


def _is_text(cell: str, values: list[str]) -> bool:
    """Return whether a column's top `cell` is too long or sentence-like to be a column name.

    A survey question above its answers (`values`) is a column name, however long it is.
    """
    if _is_survey_question(cell, values):
        return False
    is_long = len(cell) > _LONGEST_NAME or word_count(cell) > _MOST_NAME_WORDS
    return is_long or bool(_ENDS_SENTENCE.search(cell))


def _is_survey_question(cell: str, values: list[str]) -> bool:
    """Return whether the cell is a question above answers, as in the export of a survey."""
    asking = sum(bool(_ENDS_QUESTION.search(value)) for value in values)
    return bool(_ENDS_QUESTION.search(cell)) and asking < _MANY_QUESTIONS * len(values)


def _is_much_shorter(cell: str, values: list[str]) -> bool:
    """Return whether the cell is much shorter than the values below it.

    Nearly all the values must have more words, and the median value at least twice as many.
    """
    cell_words = word_count(cell)
    counts = [word_count(value) for value in values]
    longer = sum(count > cell_words for count in counts)
    return longer > _NEARLY_ALL * len(counts) and median(counts) >= 2 * cell_words


def word_count(text: str) -> int:
    """Estimate the number of words in the first 200 characters of a text.

    Two wide characters count as one word, which is about right for Chinese.
    """
    start = text[:200]
    wide = sum(unicodedata.east_asian_width(character) == "W" for character in start)
    return max(len(start.split()), wide // 2)
