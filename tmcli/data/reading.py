"""From an opened file to examples, with their labels or tags as written."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from tmcli.data import conll
from tmcli.data.columns import ColumnError, Columns, choose_columns
from tmcli.data.examples import Example, LabelledText, TaggedSentence
from tmcli.data.formats import ConllFile, Source, TextFile
from tmcli.data.schemes import checked_tag, is_tag
from tmcli.data.tables import Table
from tmcli.errors import InputError, listed
from tmcli.settings.groups import ReadSettings

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def name_of(source: Source) -> str:
    return source.name if isinstance(source, Table) else str(source.path)


def read_examples(source: Source, settings: ReadSettings) -> tuple[list[Example], Columns]:
    """Every row or sentence, incomplete ones too, and the columns that they came from."""
    if isinstance(source, TextFile):
        raise InputError(
            f"{source.path} is plain text with no labels. Give a .csv, .tsv, .jsonl or .parquet "
            "table, or CoNLL columns with tags such as B-PER."
        )
    if isinstance(source, ConllFile):
        return _read_conll(source, settings)
    columns = choose_columns(source, settings)
    examples = list(table_examples(source, columns))
    if examples and settings.task not in (None, examples[0].task):
        raise InputError(
            f"{source.name} holds {examples[0].task} data ({columns}), not {settings.task} data. "
            "Leave out --task, or name other columns."
        )
    if settings.task is None and not columns.holds_tokens:
        _refuse_tags_as_classes(examples, source.name, columns)
    return examples, columns


def _refuse_tags_as_classes(examples: list[Example], name: str, columns: Columns) -> None:
    labels = {example.targets[0] for example in examples} - {""}
    tags = "O" in labels and len(labels) > 1 and all(map(is_tag, labels))
    if tags or (labels and all(label[0] + label[-1] == "[]" for label in labels)):
        raise InputError(
            f"{name}: column {columns.label} holds tags or lists ({listed(sorted(labels), 3)}). "
            "For tagging, give CoNLL columns, or JSON Lines with lists of tokens and tags. "
            "If these are classes, add --task classification."
        )


def table_examples(table: Table, columns: Columns) -> Iterator[Example]:
    label_column = columns.label or ""
    known = table.class_names.get(label_column)
    for line, cells in table.rows():
        place = f"{table.name}, line {line}"
        group = (columns.group and text_of(cells.get(columns.group), place).strip()) or None
        label = cells.get(label_column)
        if not columns.holds_tokens:
            yield LabelledText(
                joined_text(cells, columns.text, place), label_of(label, known, place), line, group
            )
            continue
        tokens = tokens_of(cells.get(columns.text[0]), place)
        tags = tuple(checked_tag(label_of(tag, known, place), place) for tag in _list(label, place))
        if len(tags) != len(tokens):
            raise InputError(
                f"{place}: {len(tokens)} tokens, {len(tags)} tags. Give each token one."
            )
        yield TaggedSentence(tokens, tags, line, group)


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
    return tuple(text_of(token, place) for token in _list(cell, place))


def label_of(cell: Any, known: dict[str, str] | None, place: str) -> str:
    """A label's name. The number 1, the text "1" and 1.0 are one class."""
    label = text_of(cell, place).strip()
    if whole := _WHOLE_NUMBER.fullmatch(label):
        label = whole[1]
    if known is None or not label:
        return label
    if label not in known:
        raise InputError(f"{place}: class {label} has no name; {listed(known)} do. Mend the row.")
    return known[label]


def _list(cell: Any, place: str) -> list[Any]:
    if not isinstance(cell, list):
        raise InputError(f"{place}: expected a list, found {listed([repr(cell)])}. Mend the row.")
    return cell


def conll_blocks(
    source: ConllFile, settings: ReadSettings
) -> tuple[Iterator[conll.Block], int, int]:
    """The sentences, with the index of the words' column and of the tags'."""
    blocks = conll.read_blocks(source.path, settings.encoding)
    first = list(islice(blocks, 20))
    if not first:
        raise InputError(f"{source.path} has no sentences. Give a word and its tag on each line.")
    width = len(first[0].rows[0])

    def index(given: str | None, default: int) -> int:
        if given and not (given.isdecimal() and 1 <= int(given) <= width):
            raise ColumnError(
                f"{source.path} has no column {given!r}. Give a number, 1 to {width}."
            )
        return int(given) - 1 if given else default

    words = index(next(iter(settings.text_column), None), conll.word_column(first))
    return chain(first, blocks), words, index(settings.label_column, width - 1)


def _read_conll(source: ConllFile, settings: ReadSettings) -> tuple[list[Example], Columns]:
    if settings.group_column:
        raise ColumnError(f"{source.path}: -DOCSTART- lines group CoNLL data. Drop --group-column.")
    blocks, words, tags = conll_blocks(source, settings)
    sentences: list[Example] = [
        TaggedSentence(block.column(words), block.tags(tags), block.lines[0], str(block.document))
        for block in blocks
    ]
    if sentences[0].group == sentences[-1].group:
        sentences = [replace(sentence, group=None) for sentence in sentences]
    return sentences, Columns((str(words + 1),), str(tags + 1), holds_tokens=True)
