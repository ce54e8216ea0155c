"""This module reads CoNLL-U, the format of Universal Dependencies, with a row for each sentence."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.formats.text_files import read_lines
from tmcli.data.labels.tag_schemes import has_prefix
from tmcli.errors import InputError

_COLUMNS = ["id", "tokens", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_WORD_ID = re.compile(r"\d+")
# An id such as 1-2 marks a multiword token, and one such as 1.1 marks an empty node.
_NON_WORD_ID = re.compile(r"\d+[-.]\d+")


def is_conllu(lines: list[str]) -> bool:
    """Return whether the lines hold two or more sentences in the ten columns of CoNLL-U."""
    rows = [line.split("\t") for line in lines if line.strip() and not line.startswith("#")]
    numbered = all(
        len(row) == len(_COLUMNS) and (_WORD_ID.fullmatch(row[0]) or _NON_WORD_ID.fullmatch(row[0]))
        for row in rows
    )
    return numbered and sum(row[0] == "1" for row in rows) > 1


def read_conllu(path: Path, encoding: str) -> Table:
    """Read a CoNLL-U file as a table with a row for each sentence.

    Entity tags in the MISC field, such as `NE=B-PER`, become a column named after their key.
    """
    sample = [cells for _, cells in islice(_sentences(path, encoding), SAMPLE_ROWS)]
    attributes = (
        pair for cells in sample for misc in cells["misc"] for pair in _parse_misc(misc).items()
    )
    entity_keys = sorted({key for key, value in attributes if has_prefix(value)})

    def rows() -> Iterator[Row]:
        for line, cells in _sentences(path, encoding):
            entity_tags = {
                key: [_parse_misc(misc).get(key, "O") for misc in cells["misc"]]
                for key in entity_keys
            }
            yield line, cells | entity_tags

    columns = [*_COLUMNS, *entity_keys]
    has_documents = any(cells["document"] for cells in sample)
    if has_documents:
        columns.append("document")
    has_upos = any(tag != "_" for cells in sample for tag in cells["upos"])
    label_columns = ["upos", *entity_keys] if has_upos else list(entity_keys)
    return Table(
        SourceLocation(str(path)),
        columns,
        rows,
        label_columns=label_columns or ["xpos"],
        group_column="document" if has_documents else None,
    )


def _parse_misc(misc: str) -> dict[str, str]:
    """Parse a MISC field such as `NE=B-PER|SpaceAfter=No` into a dictionary."""
    return {key: value for key, _, value in (note.partition("=") for note in misc.split("|"))}


def _sentences(path: Path, encoding: str) -> Iterator[Row]:
    """Yield the first line number and the columns of each sentence in a CoNLL-U file.

    Each column is a list with one value for each word.
    """
    words: list[list[str]] = []
    start = 0
    document = 0
    for number, line in enumerate(chain(read_lines(path, encoding), [""]), start=1):
        cells = line.rstrip("\r\n").split("\t")
        if not line.strip():
            if words:
                columns: dict[str, Any] = dict(
                    zip(_COLUMNS, map(list, zip(*words, strict=True)), strict=True)
                )
                yield start, columns | {"document": document or None}
            words = []
        elif line.startswith("#"):
            if line[1:].split()[:1] == ["newdoc"]:
                document += 1
        elif len(cells) == len(_COLUMNS) and _WORD_ID.fullmatch(cells[0]):
            if not words:
                start = number
            words.append(cells)
        elif not _NON_WORD_ID.fullmatch(cells[0]):
            raise InputError(
                f"{path}, line {number}: a word of CoNLL-U has a number and nine more cells "
                f"between tabs, and this line has {len(cells)} in all. Correct the line."
            )
