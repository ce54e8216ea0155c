"""This module streams the unlabelled inputs of `predict` from a file or standard input.

Rows with an empty text are kept, so that the predictions line up with the input rows.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, tee
from pathlib import Path
from typing import Any

from tmcli.data.document_context import in_documents
from tmcli.data.examples import Pair
from tmcli.data.formats.detect import ConllFile, Source, TextFile, open_file
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import STDIN, read_lines
from tmcli.data.schema.cells import joined_text, text_of, tokens_of
from tmcli.data.schema.columns import group_column
from tmcli.data.schema.file_examples import conll_blocks
from tmcli.data.schema.infer_task import input_columns
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import PAIR_TASKS

Input = str | tuple[str, ...]
"""An input is a raw text, a tuple of words, or a pair of texts."""
Row = tuple[Input, dict[str, Any]]


@dataclass(frozen=True)
class Inputs:
    """An `Inputs` streams the texts to predict on, each with the other cells of its table row.

    It also holds the input file's column names and its delimiter, such as a comma.
    """

    rows: Iterator[Row]
    """This yields (model input, cells by column name) for each row of the input file."""
    columns: Callable[[], list[str]]
    """This function returns the names of the columns. It may have to read the whole file."""
    delimiter: str = ","

    @classmethod
    def bare(cls, inputs: Iterable[Input]) -> "Inputs":
        """Wrap texts or tuples of words as rows that have the single column `text`."""
        rows = ((raw, {"text": raw if isinstance(raw, str) else " ".join(raw)}) for raw in inputs)
        return cls(rows, lambda: ["text"])

    @classmethod
    def paired(cls, pairs: Iterable[Pair]) -> "Inputs":
        """Wrap pairs of texts as rows that have the columns `text` and `text_pair`."""
        columns = ["text", "text_pair"]
        rows = ((pair, dict(zip(columns, pair, strict=True))) for pair in pairs)
        return cls(rows, columns.copy)


def open_inputs(file: str, settings: ReadSettings) -> Source:
    """Open a file of inputs in its detected format. A pipe is always read as plain text."""
    path = Path(file)
    if path != STDIN and not os.path.lexists(path):
        raise InputError(
            f"{listed([file])} does not exist. Check the path, or give a text with --text."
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
    return Inputs.bare(lines)


def _conll_inputs(source: ConllFile, settings: ReadSettings, with_context: bool) -> Inputs:
    blocks, word_index, _ = conll_blocks(source, settings)
    log.info(f"Input    {source.name}: CoNLL, words in column {word_index + 1}")
    has_documents = with_context and any(
        block.document for block in conll_blocks(source, settings)[0]
    )
    keyed = (
        (block.document if has_documents else None, block.column(word_index)) for block in blocks
    )
    return Inputs.bare(in_documents(keyed))


def _table_inputs(table: Table, settings: ReadSettings, with_context: bool) -> Inputs:
    columns = input_columns(table, settings)
    log.info(f"Input    {table.name}: {columns}{'' if table.has_header else '; no header'}")

    def rows() -> Iterator[Row]:
        for line, cells in table.every_row():
            place = table.places.of(line)
            if columns.holds_tokens:
                yield tokens_of(cells.get(columns.text[0]) or [], place), cells
                continue
            text = joined_text(cells, columns.text, place)
            if columns.pair:
                yield Pair(text, text_of(cells.get(columns.pair), place)), cells
            else:
                yield text, cells

    def every_column() -> list[str]:
        """Return all the table's column names. In JSON, even the last record may add a key."""
        if not table.is_json:
            return table.columns
        keys = (key for _, cells in table.rows() for key in cells)
        return list(dict.fromkeys(chain(table.columns, keys)))

    if with_context and (group := group_column(table, settings)):
        return Inputs(_in_groups(rows(), group), every_column, table.delimiter)
    return Inputs(rows(), every_column, table.delimiter)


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


def _in_groups(rows: Iterator[Row], column: str) -> Iterator[Row]:
    """Return the rows, with each row's sentence linked to the other sentences of its document.

    Each row is a pair of a sentence and its cells by column name. Consecutive rows with the same
    value in `column` form a document. The link lets a model read neighbouring sentences as context.
    """
    for_inputs, for_cells = tee(rows)
    keyed = ((text_of(cells.get(column), column).strip() or None, raw) for raw, cells in for_inputs)
    return zip(in_documents(keyed), (cells for _, cells in for_cells), strict=True)
