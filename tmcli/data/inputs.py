"""This module streams the unlabelled inputs of `predict` from a file or standard input.

Rows with an empty text are kept, so that the predictions line up with the input rows.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, tee
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from tmcli.data.annotation_tools.brat import is_brat_folder
from tmcli.data.cells.values import joined_text, text_of, tokens_of
from tmcli.data.document_context import in_documents
from tmcli.data.examples import Pair
from tmcli.data.formats.class_folders import has_class_folders
from tmcli.data.formats.detect import ConllFile, Source, TextFile, open_file
from tmcli.data.formats.frames import is_lent
from tmcli.data.formats.parquet import common_types, parquet_parts
from tmcli.data.formats.table import Table, with_bad_rows_checked
from tmcli.data.formats.text_files import STDIN, read_lines
from tmcli.data.formats.text_folders import read_text_folder
from tmcli.data.schema.columns import group_column
from tmcli.data.schema.file_examples import conll_blocks
from tmcli.data.schema.infer_task import input_columns
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import PAIR_TASKS

Input = str | tuple[str, ...]
"""An input is a raw text, a tuple of words, or a pair of texts."""


class InputRow(NamedTuple):
    """An `InputRow` holds a model's input, the cells of its row, and the row's line number."""

    raw: Input
    cells: dict[str, Any]
    line: int


@dataclass(frozen=True)
class Inputs:
    """An `Inputs` streams the texts to predict on, each with the other cells of its table row.

    It also holds the input file's column names and its delimiter, such as a comma.
    """

    rows: Iterator[InputRow]
    columns: Callable[[], list[str]]
    """This function returns the names of the columns. It may have to read the whole file."""
    delimiter: str = ","
    input_columns: tuple[str, ...] = ("text", "text_pair")
    """These columns hold the model's input."""
    arrow_types: Mapping[str, Any] = field(default_factory=dict)
    """These are the Arrow types of the columns, if the input is Parquet."""

    def other_cells(self, row: InputRow) -> dict[str, Any]:
        """Return a row's cells without those of the model's input, as values that JSON can hold."""
        others = {name: cell for name, cell in row.cells.items() if name not in self.input_columns}
        return to_jsonable_python(others, inf_nan_mode="null", bytes_mode="base64", fallback=str)

    @classmethod
    def joined(cls, first: "Inputs", *others: "Inputs") -> "Inputs":
        """Return the rows of several files in turn, with the columns of them all."""
        if not others:
            return first
        parts = [first, *others]
        return cls(
            chain.from_iterable(part.rows for part in parts),
            lambda: list(dict.fromkeys(name for part in parts for name in part.columns())),
            first.delimiter,
            tuple(dict.fromkeys(name for part in parts for name in part.input_columns)),
            common_types([part.arrow_types for part in parts]),
        )

    @classmethod
    def bare(cls, inputs: Iterable[Input], lines: Iterable[int] | None = None) -> "Inputs":
        """Wrap texts or tuples of words as rows that have the single column `text`."""
        rows = (
            InputRow(raw, {"text": raw if isinstance(raw, str) else " ".join(raw)}, line)
            for raw, line in zip(inputs, lines or count(1), strict=False)
        )
        return cls(rows, lambda: ["text"])

    @classmethod
    def paired(cls, pairs: Iterable[Pair]) -> "Inputs":
        """Wrap pairs of texts as rows that have the columns `text` and `text_pair`."""
        columns = ["text", "text_pair"]
        rows = (
            InputRow(pair, dict(zip(columns, pair, strict=True)), line)
            for line, pair in enumerate(pairs, start=1)
        )
        return cls(rows, columns.copy)


def open_inputs(file: str, settings: ReadSettings) -> Source:
    """Open a file of inputs in its detected format. A pipe is always read as plain text."""
    path = Path(file)
    if path != STDIN and not (os.path.lexists(path) or is_lent(file)):
        raise InputError(
            f"{listed([file])} does not exist. Check the path, or give a text with --text."
        )
    # A tagger's offsets refer to the files as they are, and class folders are read trimmed.
    if (
        path.is_dir()
        and not (is_brat_folder(path) or parquet_parts(path))
        and not (settings.task and has_class_folders(path))
    ):
        return with_bad_rows_checked(
            read_text_folder(path, settings.encoding), settings.skip_bad_rows
        )
    # A pipe can be read only once, so its first lines cannot be used to detect the format.
    is_pipe = path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())
    return TextFile(path) if is_pipe else open_file(path, settings)


def inputs_of(source: Source, settings: ReadSettings, with_context: bool) -> Inputs:
    """Return a stream of the model inputs in an opened file, ignoring any labels.

    A missing column raises an error at once. A malformed row raises an error only when it is read.
    With `with_context`, each sentence also refers to its whole document, so that a model can read
    the neighbouring sentences.
    """
    if isinstance(source, TextFile):
        return _text_file_inputs(source.path, settings)
    if isinstance(source, ConllFile):
        return _conll_inputs(source, settings, with_context)
    return _table_inputs(source, settings, with_context)


def _text_file_inputs(path: Path, settings: ReadSettings) -> Inputs:
    name = "standard input" if path == STDIN else str(path)
    takes_pairs = settings.task in PAIR_TASKS
    layout = "two texts a line, with a tab between" if takes_pairs else "a text a line"
    log.info(f"Input    {name}: {layout}")
    lines = (line.rstrip("\r\n") for line in read_lines(path, settings.encoding))
    if settings.header:
        next(lines, None)
    if takes_pairs:
        return Inputs.paired(_split_at_tabs(lines, name, first_line=2 if settings.header else 1))
    return Inputs.bare(lines, count(2 if settings.header else 1))


def _conll_inputs(source: ConllFile, settings: ReadSettings, with_context: bool) -> Inputs:
    blocks, word_index, _ = conll_blocks(source, settings)
    log.info(f"Input    {source.name}: CoNLL, words in column {word_index + 1}")
    has_documents = with_context and any(
        block.document for block in conll_blocks(source, settings)[0]
    )
    blocks, for_lines = tee(blocks)
    keyed = (
        (block.document if has_documents else None, block.column(word_index)) for block in blocks
    )
    return Inputs.bare(in_documents(keyed), (block.lines[0] for block in for_lines))


def _table_inputs(table: Table, settings: ReadSettings, with_context: bool) -> Inputs:
    columns = input_columns(table, settings)
    log.info(f"Input    {table.name}: {columns}{'' if table.has_header else '; no header'}")

    def rows() -> Iterator[InputRow]:
        for line, cells in table.every_row():
            place = table.places.of(line)
            if columns.holds_tokens:
                yield InputRow(tokens_of(cells.get(columns.text[0]) or [], place), cells, line)
                continue
            text = joined_text(cells, columns.text, place)
            if columns.pair:
                yield InputRow(Pair(text, text_of(cells.get(columns.pair), place)), cells, line)
            else:
                yield InputRow(text, cells, line)

    def every_column() -> list[str]:
        """Return all the table's column names. In JSON, even the last record may add a key."""
        if not table.is_json:
            return table.columns
        keys = (key for _, cells in table.rows() for key in cells)
        return list(dict.fromkeys(chain(table.columns, keys)))

    group = group_column(table, settings) if with_context else None
    names = (*columns.text, columns.pair) if columns.pair else columns.text
    return Inputs(
        _in_groups(rows(), group) if group else rows(),
        every_column,
        table.delimiter,
        names,
        table.arrow_types,
    )


def _split_at_tabs(lines: Iterable[str], name: str, first_line: int) -> Iterator[Pair]:
    """Split each line at its tab into a pair of texts. A blank line gives two empty texts."""
    for number, line in enumerate(lines, start=first_line):
        texts = line.split("\t") if line.strip() else ["", ""]
        if len(texts) != 2:
            raise InputError(
                f"{name}, line {number}: this model reads two texts, and the line has "
                f"{len(texts)}. Put one tab between them, or give a table with a column for each."
            )
        yield Pair(*texts)


def _in_groups(rows: Iterator[InputRow], column: str) -> Iterator[InputRow]:
    """Return the rows, with each row's sentence linked to the other sentences of its document.

    Consecutive rows with the same
    value in `column` form a document. The link lets a model read neighbouring sentences as context.
    """
    for_inputs, for_cells = tee(rows)
    keyed = (
        (text_of(cells.get(column), column).strip() or None, raw) for raw, cells, _ in for_inputs
    )
    linked = zip(in_documents(keyed), for_cells, strict=True)
    return (row._replace(raw=raw) for raw, row in linked)
