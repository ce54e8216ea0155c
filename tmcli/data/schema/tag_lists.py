"""This module reads a sentence whose tags stand in one cell, such as `B-PER O` or `['B-PER', 'O']`.

The words are a list too, or a text with a space between its words, or a text in a script without
spaces that has a tag for each character.
"""

from contextlib import suppress
from itertools import permutations
from typing import Any

from tmcli.data.cells.serialized_cells import deserialized
from tmcli.data.cells.values import list_of, tokens_of
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.formats.table import Table
from tmcli.data.labels.tag_schemes import is_tag, is_tag_sequence
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import (
    columns_from_option,
    find_column,
    named,
    sole_column,
    values_of,
)
from tmcli.settings.data_options import ReadSettings

_ROWS_EXAMINED = 50
_MOST_COLUMNS = 30
_LEAST_FITTING_SHARE = 0.8
# Equal counts of words and tags could be chance unless the rows have at least this many lengths.
_FEWEST_LENGTHS = 3
# PaddleNLP puts this control character between words and between tags.
_PADDLE_SEPARATOR = "\x02"


def tags_in_cell(cell: Any, place: str) -> list[Any]:
    """Return the tags in a cell. `place` is the row's location, for error messages."""
    cell = deserialized(cell, place, bare=True)
    if not isinstance(cell, str):
        return [] if cell is None else list_of(cell, place)
    tags = cell.replace(_PADDLE_SEPARATOR, " ").split()
    # A comma is also a part of speech, so it separates only entity tags.
    return cell.replace(",", " ").split() if "," in cell and is_tag_sequence(cell) else tags


def words_in_cell(cell: Any, tag_count: int, place: str) -> tuple[str, ...]:
    """Return the words in a cell, which are its characters if only these match `tag_count`."""
    cell = deserialized(cell, place)
    if not isinstance(cell, str):
        return () if cell is None else tokens_of(cell, place)
    if _PADDLE_SEPARATOR in cell:
        return tuple(cell.split(_PADDLE_SEPARATOR))
    words = cell.split()
    if len(words) != tag_count and not cell.isascii():
        for characters in (cell, "".join(words)):
            if len(characters) == tag_count:
                return tuple(characters)
    return tuple(words)


def word_and_tag_columns(table: Table, settings: ReadSettings) -> tuple[str, str] | None:
    """Return the columns of words and of tags, if the tags are one string in each row."""
    if settings.task not in (None, "tagging") or settings.label_separator or settings.pair_column:
        return None
    if table.label_columns or len(settings.text_column) > 1:
        return None
    texts = [find_column(table, name, "--text-column") for name in settings.text_column]
    labels = columns_from_option(table, settings.label_column, "--label-column")
    columns = table.columns[:_MOST_COLUMNS]
    fits = {
        (words, tags): fit
        for words, tags in permutations(dict.fromkeys([*texts, *labels, *columns]), 2)
        if words in (texts or columns) and tags in (labels or columns)
        if (fit := _fit(table.sample[:_ROWS_EXAMINED], words, tags))
    }
    if not fits:
        return None
    best = [pair for pair, fit in fits.items() if fit == max(fits.values())]
    tag_columns = list(dict.fromkeys(tags for _, tags in best))
    usual = named(tag_columns, column_names.GOLD) or named(
        tag_columns, column_names.TAGS | column_names.LABEL
    )
    tags = sole_column(table, usual or tag_columns, "label")
    word_columns = [words for words, other in best if other == tags]
    usual = named(word_columns, column_names.TOKENS) or named(word_columns, column_names.TEXT)
    words = max(
        usual or word_columns, key=lambda name: len(set(" ".join(values_of(table, name)).split()))
    )
    # A column of classes beside parts of speech is the likelier target.
    classes = [name for name in named(columns, column_names.LABEL) if name != tags]
    if classes and not (labels or settings.task) and not max(fits.values())[0]:
        return None
    return words, tags


def _fit(rows: list[dict[str, Any]], words: str, tags: str) -> tuple[bool, float] | None:
    """Return whether `tags` are entity tags, and the share of rows with one for each of `words`.

    Return None if the column `tags` does not tag the column `words`.
    """
    cells = [cell for row in rows if isinstance(cell := row.get(tags), str) and cell.strip()]
    if not any(" " in cell or "," in cell or _PADDLE_SEPARATOR in cell for cell in cells):
        return None
    all_tags: list[str] = []
    lengths = []
    for row in rows:
        with suppress(BadRow):
            row_tags = tags_in_cell(row.get(tags), tags)
            all_tags += map(str, row_tags)
            if row_tags and len(words_in_cell(row.get(words), len(row_tags), words)) == len(
                row_tags
            ):
                lengths.append(len(row_tags))
    share = len(lengths) / len(cells)
    if "O" in all_tags and sum(map(is_tag, all_tags)) >= _LEAST_FITTING_SHARE * len(all_tags):
        return (True, share) if share > 1 / 2 else None
    is_tag_set = len(set(all_tags)) <= len(all_tags) / 4 and (
        "O" in all_tags
        or not any(map(str.islower, "".join(all_tags)))
        or named([tags], column_names.WORD_TAG)
    )
    if share >= _LEAST_FITTING_SHARE and is_tag_set and len(set(lengths)) >= _FEWEST_LENGTHS:
        return False, share
    return None
