"""Unlabelled input for `predict`, streamed. A row with an empty text comes through too."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

from tmcli.data.document_context import in_documents
from tmcli.data.examples import Pair
from tmcli.data.formats.detect import ConllFile, Source, TextFile, open_file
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
"""A text, ready tokens, or a pair of texts."""
Row = tuple[Input, dict[str, Any]]


@dataclass(frozen=True)
class Inputs:
    rows: Iterator[Row]
    """Each input, with all the cells of its row."""
    columns: Callable[[], list[str]]
    delimiter: str = ","

    @classmethod
    def bare(cls, inputs: Iterable[Input]) -> "Inputs":
        rows = ((raw, {"text": raw if isinstance(raw, str) else " ".join(raw)}) for raw in inputs)
        return cls(rows, lambda: ["text"])

    @classmethod
    def paired(cls, pairs: Iterable[Pair]) -> "Inputs":
        columns = ["text", "text_pair"]
        return cls(((pair, dict(zip(columns, pair, strict=True))) for pair in pairs), columns.copy)


def open_inputs(file: str, settings: ReadSettings) -> Source:
    path = Path(file)
    if path != STDIN and not os.path.lexists(path):
        raise InputError(
            f"{listed([file])} does not exist. Check the path, or give a text with --text."
        )
    # A pipe can be read only once, which leaves no look ahead for its format.
    piped = path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())
    return TextFile(path) if piped else open_file(path, settings)


def inputs_of(source: Source, settings: ReadSettings, with_context: bool) -> Inputs:
    """Check the columns at once, and the rows as they are read. No label is looked at.

    `with_context` holds a whole document at a time, for its sentences to know.
    """
    if isinstance(source, TextFile):
        path = source.path
        name, takes_two = "standard input" if path == STDIN else path, settings.task in PAIR_TASKS
        layout = "two texts a line, with a tab between" if takes_two else "a text a line"
        log.info(f"Input    {name}: {layout}")
        lines = (line.rstrip("\r\n") for line in read_lines(path, settings.encoding))
        if settings.header:
            next(lines, None)
        if takes_two:
            return Inputs.paired(_split_at_tabs(lines, str(name), 2 if settings.header else 1))
        return Inputs.bare(lines)
    if isinstance(source, ConllFile):
        blocks, words, _ = conll_blocks(source, settings)
        log.info(f"Input    {source.name}: CoNLL, words in column {words + 1}")
        marked = with_context and any(block.document for block in conll_blocks(source, settings)[0])
        keyed = ((block.document if marked else None, block.column(words)) for block in blocks)
        return Inputs.bare(in_documents(keyed))
    table, chosen = source, input_columns(source, settings)
    columns, has_tokens = chosen.text, chosen.holds_tokens
    log.info(f"Input    {table.name}: {chosen}{'' if table.has_header else '; no header'}")

    def rows() -> Iterator[Row]:
        for line, cells in table.every_row():
            place = table.places.of(line)
            if has_tokens:
                yield tokens_of(cells.get(columns[0]) or [], place), cells
                continue
            text = joined_text(cells, columns, place)
            yield Pair(text, text_of(cells.get(chosen.pair), place)) if chosen.pair else text, cells

    def every_column() -> list[str]:
        """A JSON file may bring a new key in its last record."""
        if not table.is_json:
            return table.columns
        return [
            *dict.fromkeys(table.columns) | {key: None for _, row in table.rows() for key in row}
        ]

    if with_context and (group := group_column(table, settings)):
        return Inputs(_in_groups(rows(), group), every_column, table.delimiter)
    return Inputs(rows(), every_column, table.delimiter)


def _split_at_tabs(lines: Iterable[str], name: str, first_line: int) -> Iterator[Pair]:
    for number, line in enumerate(lines, start=first_line):
        texts = line.split("\t") if line.strip() else ["", ""]
        if len(texts) != 2:
            raise InputError(
                f"{name}, line {number}: this model reads two texts, and the line has "
                f"{len(texts)}. Put one tab between them, or give a table with a column for each."
            )
        yield Pair(*texts)


def _in_groups(rows: Iterator[Row], column: str) -> Iterator[Row]:
    ahead, behind = tee(rows)
    keyed = ((text_of(cells.get(column), column).strip() or None, raw) for raw, cells in ahead)
    return zip(in_documents(keyed), (cells for _, cells in behind), strict=True)
