"""From an opened file to examples, with their labels or tags as written."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from tmcli.data import conll, limits
from tmcli.data.char_spans import tagged_words
from tmcli.data.columns import ColumnError, Columns, choose_columns
from tmcli.data.context import in_documents
from tmcli.data.examples import Example, LabelledText, TaggedSentence
from tmcli.data.formats import ConllFile, Source, TextFile
from tmcli.data.guards import unguarded
from tmcli.data.places import Places
from tmcli.data.schemes import has_prefix, is_tag
from tmcli.data.tables import Table
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.groups import ReadSettings

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def read_examples(source: Source, settings: ReadSettings) -> tuple[list[Example], Columns]:
    """Every row or sentence, incomplete ones too, and the columns that they came from."""
    if isinstance(source, TextFile):
        raise InputError(
            f"{source.path} is plain text with no labels. Give a table (.csv, .tsv, .xlsx, .json, "
            ".jsonl, .parquet), CoNLL columns, lines with __label__, or a folder for each class."
        )
    if isinstance(source, ConllFile):
        return _read_conll(source, settings)
    columns = choose_columns(source, settings)
    examples = _with_few_labels(table_examples(source, columns), source.places, columns)
    if examples and settings.task not in (None, examples[0].task):
        raise InputError(
            f"{source.name} holds {examples[0].task} data ({columns}), not {settings.task} data. "
            "Leave out --task, or name other columns."
        )
    if settings.task is None and not (columns.holds_tokens or columns.holds_spans):
        _refuse_tags_as_classes(examples, source.name, columns)
    return _with_context(examples, [example.group for example in examples]), columns


def _with_context(examples: list[Example], documents: list[str | None]) -> list[Example]:
    if not (any(documents) and isinstance(examples[0], TaggedSentence)):
        return examples
    words = in_documents(zip(documents, (tuple(e.input) for e in examples), strict=True))
    return [
        TaggedSentence(tokens, example.targets, example.line, example.group)
        for example, tokens in zip(examples, words, strict=True)
    ]


def _with_few_labels(stream: Iterable[Example], places: Places, columns: Columns) -> list[Example]:
    examples, labels = [], set[str]()
    for example in stream:
        examples.append(example)
        labels.update(example.targets)
        if len(labels) > limits.LABELS:
            raise InputError(
                f"{places.of(example.line)}: column {columns.label} has more than "
                f"{limits.LABELS:,} different values by here, so it hardly holds labels. "
                "Name those with --label-column."
            )
    return examples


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
    known = table.class_names.get(columns.label or "")
    split_words: list[int] = []
    rejected: list[int] = []
    for line, cells in table.rows():
        place = table.places.of(line)
        group = (columns.group and text_of(cells.get(columns.group), place).strip()) or None
        # Prodigy keeps the rows that were turned down, with the label that they do not have.
        turned_down = cells.get("answer") in ("reject", "ignore") and columns.label != "answer"
        turned_down &= table.is_json
        rejected += [line] * turned_down
        label = None if turned_down else cells.get(columns.label or "")
        if columns.holds_spans:
            text = joined_text(cells, columns.text, place)
            words, tags, split = tagged_words(text, _list(label or [], place), place)
            split_words += [line] * split
            tags = [""] * len(words) if turned_down else tags
            yield TaggedSentence(tuple(words), tuple(tags), line, group)
        elif columns.holds_tokens:
            tokens = tokens_of(cells.get(columns.text[0]), place)
            yield TaggedSentence(tokens, _tags(label, len(tokens), known, place), line, group)
        else:
            label = _single(label, place)
            text = joined_text(cells, columns.text, place)
            yield LabelledText(text, label_of(label, known, place), line, group)
    if rejected:
        log.info(f"{table.name}: {len(rejected):,} rejected or ignored in Prodigy have no label.")
    if split_words:
        log.warning(
            f"{table.name}: {len(split_words):,} entity edges lie inside a word, at "
            f"{table.places.among([*dict.fromkeys(split_words)])}. Those words are split there. "
            "In new text they stay whole, so scores on these rows are a little high."
        )


def _single(cell: Any, place: str) -> Any:
    """Annotation tools write even one label as a list, and spaCy as a 0 or 1 for each class."""
    if isinstance(cell, dict) and all(value in (0, 1) for value in cell.values()):
        cell = [name for name, value in cell.items() if value]
    if not isinstance(cell, list):
        return cell
    if len(cell) > 1:
        raise InputError(
            f"{place}: this text has several labels ({listed(cell, 4)}), and may have one. Keep "
            "one, or name another column with --label-column."
        )
    return next(iter(cell), None)


def _tags(cell: Any, count: int, known: dict[str, str] | None, place: str) -> tuple[str, ...]:
    if cell is None or cell == []:
        return ("",) * count
    tags = tuple(label_of(tag, known, place) for tag in _list(cell, place))
    if len(tags) != count:
        raise InputError(f"{place}: {count} tokens, {len(tags)} tags. Give each token one.")
    return tags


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
    label = unguarded(text_of(cell, place).strip())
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
    first = list(islice(blocks, 200))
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
    return chain(first, blocks), words, index(settings.label_column, conll.tag_column(first))


def _read_conll(source: ConllFile, settings: ReadSettings) -> tuple[list[Example], Columns]:
    if settings.group_column:
        raise ColumnError(f"{source.path}: -DOCSTART- lines group CoNLL data. Drop --group-column.")
    blocks, words, tags = conll_blocks(source, settings)
    if words == tags:
        raise ColumnError(
            f"{source.path}: column {tags + 1} cannot be both word and tag. Add tags."
        )
    columns = Columns((str(words + 1),), str(tags + 1), holds_tokens=True)
    stream = (
        TaggedSentence(block.column(words), block.column(tags), block.lines[0], str(block.document))
        for block in blocks
    )
    sentences = _with_few_labels(stream, source.places, columns)
    is_marked = sentences[-1].group != "0"
    sentences = _with_context(sentences, [s.group if is_marked else None for s in sentences])
    if sentences[0].group == sentences[-1].group:
        sentences = [replace(sentence, group=None) for sentence in sentences]
    return sentences, columns


def check_one_kind_of_tag(sides: Sequence[tuple[Source, Sequence[Example]]]) -> None:
    """Beside entity tags, one with no prefix is a slip, and would otherwise end span scoring."""
    tags = {tag for _, examples in sides for example in examples for tag in example.targets}
    if not any(has_prefix(tag) and tag[0] in "BISU" for tag in tags):
        return
    for source, examples in sides:
        for example in examples:
            for index, tag in enumerate(example.targets):
                if tag and not is_tag(tag):
                    place = source.places.of(example.line + index * isinstance(source, ConllFile))
                    raise InputError(
                        f"{place}: {tag!r} is not a tag like the others. Expected O, or a prefix "
                        "and a type as in B-PER. Mend it, delete the line if it is a header, or "
                        "pick a column with --label-column."
                    )
