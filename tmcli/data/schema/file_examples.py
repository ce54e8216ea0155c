"""This module turns an opened file into examples, without normalising their labels or tags."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import cast

from tmcli.data.document_context import in_documents
from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.formats import suffixes
from tmcli.data.formats.bad_rows import BadRowsFound
from tmcli.data.formats.detect import ConllFile, Source, TextFile
from tmcli.data.formats.table import Table
from tmcli.data.formats.tagged import conll
from tmcli.data.formats.tagged.conll import Block
from tmcli.data.formats.tagged.conll_columns import gold_tag_column, last_tag_column, word_column
from tmcli.data.labels.tag_schemes import has_prefix, is_tag
from tmcli.data.schema.columns import ColumnError, Columns
from tmcli.data.schema.infer_task import choose_columns
from tmcli.data.schema.label_checks import (
    ContinuousNumbers,
    DoubtfulTask,
    check_labels,
    collect_within_label_limit,
)
from tmcli.data.schema.regression import regression_columns, regression_examples
from tmcli.data.schema.table_examples import table_examples
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

_SENTENCES_EXAMINED = 200


def read_examples(source: Source, settings: ReadSettings) -> tuple[list[Example], Columns]:
    """Return an example for each row or sentence of an opened file, and the role of each column.

    Examples that lack a text or a label are included.
    """
    if isinstance(source, TextFile):
        raise InputError(
            f"{source.path} is plain text with no labels. Give a table "
            f"({', '.join(suffixes.GENERAL_TABLES)}), CoNLL columns, lines with __label__, or a "
            "folder for each class."
        )
    if isinstance(source, ConllFile):
        return _read_conll(source, settings)
    for note in source.notes:
        log.info(f"{source.name}: {note}")
    # The bad rows that choosing the columns meets are reported with those of the label column.
    with source.bad_rows.postponed():
        return _read_any_table(source, settings)


def _read_any_table(source: Table, settings: ReadSettings) -> tuple[list[Example], Columns]:
    if settings.task == "regression":
        columns = regression_columns(source, settings)
        return regression_examples(source, columns), columns
    columns = choose_columns(source, settings)
    try:
        return _read_table(source, columns, settings), columns
    except ContinuousNumbers:
        if settings.task:
            raise
    numeric = replace(columns, task="regression")
    try:
        return regression_examples(source, numeric), numeric
    except BadRowsFound as error:
        # These rows are bad only as numbers, and the file may yet be read as classes.
        source.bad_rows.messages.clear()
        advice = f"If each value is a class, add --task {columns.task}."
        raise DoubtfulTask(f"{error} {advice}", columns.task) from None


def _read_table(source: Table, columns: Columns, settings: ReadSettings) -> list[Example]:
    examples = collect_within_label_limit(table_examples(source, columns), source.places, columns)
    if settings.task not in (None, columns.task):
        raise InputError(
            f"{source.name} holds {columns.task} data ({columns}), not {settings.task} data. "
            "Leave out --task, or name other columns."
        )
    if settings.task is None:
        check_labels(examples, source.name, columns)
    return _with_context(examples, [example.group for example in examples])


def _with_context(examples: list[Example], documents: list[str | None]) -> list[Example]:
    """Return the examples with each tagged sentence linked to the other sentences of its document.

    `documents` holds each example's document id, or None. Examples of tasks other than tagging are
    returned unchanged.
    """
    if not (any(documents) and isinstance(examples[0], TaggedSentence)):
        return examples
    sentences = cast(list[TaggedSentence], examples)
    words = in_documents(zip(documents, (sentence.tokens for sentence in sentences), strict=True))
    texts = in_documents(zip(documents, (sentence.raw for sentence in sentences), strict=True))
    return [
        replace(sentence, tokens=tokens, raw_text=None if sentence.raw_text is None else text)
        for sentence, tokens, text in zip(sentences, words, texts, strict=True)
    ]


def conll_blocks(
    source: ConllFile,
    settings: ReadSettings,
    tag_column: Callable[[list[Block]], int] = last_tag_column,
) -> tuple[Iterator[Block], int, int]:
    """Return a CoNLL file's sentences, the index of its word column, and that of its tag column.

    `tag_column` finds the tags in the first sentences, unless --label-column names them.
    """
    bad_rows = source.bad_rows
    blocks = conll.read_blocks(source.path, settings.encoding, bad_rows)
    first = list(islice(blocks, _SENTENCES_EXAMINED))
    good = [block for block in first if block.lines[0] not in bad_rows.messages]
    if not good:
        advice = f"{source.path} has no sentences. Give a word and its tag on each line."
        raise InputError(bad_rows.listing() if first else advice)
    width = len(good[0].rows[0])
    names = conll.column_names_of(source.path, settings.encoding)

    def index(given: str | None, find: Callable[[list[Block]], int]) -> int:
        if not given:
            return find(good)
        if given in names:
            return names.index(given)
        if not (given.isdecimal() and 1 <= int(given) <= width):
            raise ColumnError(
                f"{source.path} has no column {given!r}. Give a number, 1 to {width}."
            )
        return int(given) - 1

    words = index(next(iter(settings.text_column), None), word_column)
    return bad_rows.checked(chain(first, blocks)), words, index(settings.label_column, tag_column)


def _read_conll(source: ConllFile, settings: ReadSettings) -> tuple[list[Example], Columns]:
    if settings.group_column:
        raise ColumnError(
            f"{source.path}: CoNLL data is grouped by its -DOCSTART- lines. "
            "Leave out --group-column."
        )
    blocks, words, tags = conll_blocks(source, settings, gold_tag_column)
    if words == tags:
        raise ColumnError(
            f"{source.path}: column {tags + 1} cannot be both word and tag. Add a column of tags."
        )
    columns = Columns((str(words + 1),), str(tags + 1), task="tagging", holds_tokens=True)
    stream = (
        TaggedSentence(block.column(words), block.column(tags), block.lines[0], str(block.document))
        for block in blocks
    )
    sentences = collect_within_label_limit(stream, source.places, columns)
    has_documents = sentences[-1].group != "0"
    documents = [sentence.group if has_documents else None for sentence in sentences]
    sentences = _with_context(sentences, documents)
    if sentences[0].group == sentences[-1].group:
        sentences = [replace(sentence, group=None) for sentence in sentences]
    return sentences, columns


def check_one_kind_of_tag(sides: Sequence[tuple[Source, Sequence[Example]]]) -> None:
    """Raise an error if entity tags such as B-PER are mixed with tags that lack a prefix, like PER.

    The tag O is allowed. Any other tag without a prefix would silently switch scoring from entities
    to single words. `sides` holds (file, examples) pairs, which are all checked together.
    """
    tags = {tag for _, examples in sides for example in examples for tag in example.targets}
    if not any(has_prefix(tag) and tag[0] in "BISU" for tag in tags):
        return
    for source, examples in sides:
        for example in examples:
            for index, tag in enumerate(example.targets):
                if tag and not is_tag(tag):
                    # In CoNLL, each word of a sentence has a line of its own.
                    line = example.line + index if isinstance(source, ConllFile) else example.line
                    place = source.places.of(line)
                    raise InputError(
                        f"{place}: {tag!r} is not a tag like the others. Expected O, or a prefix "
                        "and a type as in B-PER. Fix it, delete the line if it is a header, or "
                        "pick a column with --label-column."
                    )
