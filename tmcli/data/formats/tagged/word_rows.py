"""This module joins the rows of a table that has one word in each row into sentences.

Kaggle's NER data and simpletransformers use this layout. A sentence ends where a sentence id
changes, at an empty row, or where the numbering of the words starts again.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.labels.tag_schemes import is_tag, is_tag_sequence
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import has_spaces, named

_SENTENCE_ID_NAME = re.compile(r"(sentence|sent)_?(#|id|idx|no|nr|num|number|index)?")
_DOCUMENT_ID_NAMES = {"doc", "doc_id", "document", "document_id", "article_id", "file", "filename"}
_ID = re.compile(r"\D{0,20}\d[\w.-]*")
SENTENCE_ENDS = frozenset(".!?\u2026\u3002\uff01\uff1f\u0964\u061f")
# A column counts as words, or as tags, if this share of its values are.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class _Layout:
    """A `_Layout` names the columns with the words, and any that number them or their sentences."""

    word: str
    sentence_id: str | None = None
    word_number: str | None = None
    document_id: str | None = None

    def starts_sentence(self, cells: dict[str, str], first: dict[str, str]) -> bool:
        """Return whether a row starts a new sentence, given the `first` row of the current one."""
        for name in filter(None, (self.document_id, self.sentence_id)):
            # Kaggle's file gives the id only beside a sentence's first word.
            if cells[name].strip() not in ("", first[name].strip()):
                return True
        return bool(self.word_number and cells[self.word_number] == first[self.word_number])


def with_words_in_sentences(table: Table, is_tagging: bool) -> Table | None:
    """Return a table with a row for each sentence, or None if `table` has no word in each row.

    `is_tagging` says that the task is known to be tagging. Otherwise the table itself must show
    that, because single words with classes, such as names by country, have the same shape.
    """
    if not table.sample or any(isinstance(cell, list | dict) for cell in table.sample[0].values()):
        return None
    values = {
        name: [_text(row.get(name)).strip() for row in table.sample] for name in table.columns
    }
    entity_columns = [name for name in table.columns if _are_entity_tags(values[name])]
    layout = _layout(table, values, entity_columns)
    if layout is None:
        return None
    head = list(_sentences(islice(table.every_row(), SAMPLE_ROWS), table, layout))
    if not _look_like_sentences(head, layout, is_tagging or bool(entity_columns)):
        return None
    # A column such as a document id has one value for a whole sentence.
    word_columns = [
        name
        for name in table.columns
        if name in (layout.word, *entity_columns, *named([name], column_names.WORD_TAG))
        or (name != layout.sentence_id and any(_varies(rows, name) for rows in head))
    ]
    others = [name for name in word_columns if name not in (layout.word, layout.word_number)]
    tag_columns = (
        entity_columns or named(others, column_names.LABEL | column_names.TAGS) or others[-1:]
    )
    # Where no word is tagged O, people have left the tags outside entities blank.
    blank_is_outside = [name for name in entity_columns if "O" not in values[name]]
    return _sentence_table(table, layout, word_columns, tag_columns, blank_is_outside)


def _look_like_sentences(sentences: list[list[Row]], layout: _Layout, are_tagged: bool) -> bool:
    """Return whether groups of rows are sentences. `are_tagged` says that the words have tags."""
    word_count = sum(map(len, sentences))
    if _is_named_for_sentences(layout.sentence_id) and named([layout.word], column_names.WORD):
        # A list of words may number its rows under a name such as `sentence_id`.
        return are_tagged or len(sentences) < word_count
    if len(sentences) < 2 or word_count < 2 * len(sentences):
        return False
    ended = sum(rows[-1][1][layout.word].strip() in SENTENCE_ENDS for rows in sentences)
    return are_tagged or ended > len(sentences) / 2


def _sentence_table(
    table: Table,
    layout: _Layout,
    word_columns: list[str],
    tag_columns: list[str],
    blank_is_outside: list[str],
) -> Table:
    """Return the table of sentences, in which each of the `word_columns` holds lists."""
    bad_rows = BadRows()

    def rows() -> Iterator[Row]:
        for words in _sentences(table.every_row(), table, layout):
            line, first = words[0]
            if bad_lines := [number for number, _ in words if number in table.bad_rows.messages]:
                extent = f"It affects the words from {table.places.unit} {line} to {words[-1][0]}."
                bad_rows.add(line, f"{table.bad_rows.messages[bad_lines[0]]} {extent}")
                yield line, {}
                continue
            lists = {name: [cells[name] for _, cells in words] for name in word_columns}
            for name in blank_is_outside:
                lists[name] = [tag.strip() or "O" for tag in lists[name]]
            yield line, first | lists

    return replace(
        table,
        rows=rows,
        with_empty_rows=None,
        bad_rows=bad_rows,
        text_column=layout.word,
        group_column=layout.document_id,
        label_columns=tag_columns,
        notes=["Each row is a word, so the rows are joined into sentences."],
    )


def _sentences(rows: Iterable[Row], table: Table, layout: _Layout) -> Iterator[list[Row]]:
    """Yield the rows of each sentence, with every cell as a string.

    A bad row between two sentences could belong to either, so the two are yielded as one.
    """
    sentence: list[Row] = []
    first: dict[str, str] = {}
    for line, written in rows:
        cells = {name: _text(written.get(name)) for name in table.columns}
        if line in table.bad_rows.messages:
            sentence.append((line, cells))
            continue
        is_empty = not any(map(str.strip, cells.values()))
        if is_empty and (layout.word_number or _is_named_for_sentences(layout.sentence_id)):
            continue
        if is_empty or not first or layout.starts_sentence(cells, first):
            if sentence and (is_empty or sentence[-1][0] not in table.bad_rows.messages):
                yield sentence
                sentence = []
            first = {} if is_empty else cells
        if not is_empty:
            sentence.append((line, cells))
    if sentence:
        yield sentence


def _layout(
    table: Table, values: dict[str, list[str]], entity_columns: list[str]
) -> _Layout | None:
    """Find the columns of words and of sentence ids, or return None if no column holds words."""
    candidates = [name for name in table.columns if name not in entity_columns]
    ids = [name for name in candidates if _are_sentence_ids(name, values[name])]
    # A table of texts may also have a column of single words, such as a keyword.
    if any(
        has_spaces(table, name) for name in named(candidates, column_names.TEXT) if name not in ids
    ):
        return None
    words = [name for name in candidates if name not in ids and _are_words(values[name])]
    if not words:
        return None
    usual = named(words, column_names.WORD) or named(words, column_names.TEXT)
    word = usual[0] if usual else max(words, key=lambda name: len(set(values[name])))
    numbers = [name for name in candidates if _are_word_numbers(values[name])]
    document_id = next(iter(named(candidates, _DOCUMENT_ID_NAMES)), None)
    if numbers:
        return _Layout(word, word_number=numbers[0], document_id=document_id)
    # A sentence id changes more often than a document id.
    ids = [name for name in ids if _is_named_for_sentences(name)] or ids
    sentence_id = max(ids, key=lambda name: _count_changes(values[name]), default=None)
    return _Layout(word, sentence_id, document_id=document_id)


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _varies(rows: list[Row], column: str) -> bool:
    return len({cells[column] for _, cells in rows} - {""}) > 1


def _is_named_for_sentences(column: str | None) -> bool:
    return bool(_SENTENCE_ID_NAME.fullmatch(column_names.plain(column or "")))


def _count_changes(values: list[str]) -> int:
    return sum(first != second for first, second in pairwise(filter(None, values)))


def _are_sentence_ids(column: str, values: list[str]) -> bool:
    """Return whether a column holds ids that each cover one run of several rows."""
    filled = list(filter(None, values))
    is_named, look_like_ids = _is_named_for_sentences(column), all(map(_ID.fullmatch, filled))
    if not values[0] or not (is_named or look_like_ids):
        return False
    if is_named and look_like_ids:
        return True
    runs = _count_changes(values) + 1
    # Sentence numbers may start again in each document, but classes alternate without order.
    is_ordered = runs == len(set(filled)) or is_named
    return is_ordered and runs <= len(values) / 2


def _are_word_numbers(values: list[str]) -> bool:
    """Return whether a column counts up from 0 or 1, and starts again several times."""
    if values[0] not in ("0", "1") or not all(v.isdecimal() and len(v) < 6 for v in values):
        return False
    counts_up = all(b == values[0] or int(b) == int(a) + 1 for a, b in pairwise(values))
    return counts_up and 1 < values.count(values[0]) < len(values) / 2


def _are_words(values: list[str]) -> bool:
    single = sum(len(value.split()) == 1 for value in values)
    with_letters = sum(any(map(str.isalpha, value[:20])) for value in values)
    return single >= _NEARLY_ALL * len(values) and with_letters > len(values) / 2


def _are_entity_tags(values: list[str]) -> bool:
    """Return whether a column has tags such as B-PER, with O or blanks between the entities."""
    tags = set(values)
    are_outside = tags & {"O", ""}
    opens_entities = any(tag[:2] in ("B-", "I-", "S-", "U-") for tag in tags)
    if not (are_outside and opens_entities) or "B-NP" in tags:
        return False
    fitting = sum(not value or (is_tag(value) and not is_tag_sequence(value)) for value in values)
    return fitting >= _NEARLY_ALL * len(values)
