"""Unlabelled input for `predict`, streamed. Every row comes through, even an empty one."""

import os
from collections.abc import Iterator
from pathlib import Path

from tmcli.data.columns import holds_lists, text_columns
from tmcli.data.files import STDIN, read_lines
from tmcli.data.formats import ConllFile, Source, TextFile, open_file
from tmcli.data.reading import conll_blocks, joined_text, tokens_of
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.groups import ReadSettings


def read_inputs(file: str, settings: ReadSettings) -> Iterator[str | tuple[str, ...]]:
    """Texts, or ready tokens. The columns are checked at once, and the rows as they are read."""
    path = Path(file)
    if path != STDIN and not os.path.lexists(path):
        raise InputError(
            f"{listed([file])} does not exist. Check the path, or give a text with --text."
        )
    # A pipe can be read only once, which leaves no look ahead for its format.
    piped = path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())
    source: Source = TextFile(path) if piped else open_file(path, settings)
    if isinstance(source, TextFile):
        log.info(f"Input    {'standard input' if path == STDIN else path}: a text a line")
        return (line.rstrip("\r\n") for line in read_lines(path, settings.encoding))
    if isinstance(source, ConllFile):
        blocks, words, _ = conll_blocks(source, settings)
        log.info(f"Input    {path}: CoNLL, words in column {words + 1}")
        return (block.column(words) for block in blocks)
    columns = text_columns(source, settings)
    log.info(f"Input    {path}: text = {' + '.join(columns)}")
    if not source.has_header:
        log.info(
            "         No header was found. If the first row is one, give its name as --text-column."
        )
    if holds_lists(source, columns[0]):
        return (
            tokens_of(cells.get(columns[0]), f"{path}, line {line}")
            for line, cells in source.rows()
        )
    return (joined_text(cells, columns, f"{path}, line {line}") for line, cells in source.rows())
