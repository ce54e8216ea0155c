"""CoNLL-U, the format of Universal Dependencies, as a table with a row for each sentence."""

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
# A range is the spelling of several words, and a decimal a word that is not in the text.
_WORD, _NO_WORD = re.compile(r"\d+"), re.compile(r"\d+[-.]\d+")


def is_conllu(lines: list[str]) -> bool:
    rows = [line.split("\t") for line in lines if line.strip() and not line.startswith("#")]
    numbered = all(
        len(row) == len(_COLUMNS) and (_WORD.fullmatch(row[0]) or _NO_WORD.fullmatch(row[0]))
        for row in rows
    )
    return numbered and sum(row[0] == "1" for row in rows) > 1


def read_conllu(path: Path, encoding: str) -> Table:
    """Entity tags in MISC, such as `NE=B-PER`, become a column named after their key."""
    sample = [cells for _, cells in islice(_sentences(path, encoding), SAMPLE_ROWS)]
    notes = (_notes(misc) for cells in sample for misc in cells["misc"])
    keys = sorted({key for note in notes for key, value in note.items() if has_prefix(value)})

    def rows() -> Iterator[Row]:
        for line, cells in _sentences(path, encoding):
            yield (
                line,
                cells | {key: [_notes(m).get(key, "O") for m in cells["misc"]] for key in keys},
            )

    has_documents = any(cells["document"] for cells in sample)
    has_upos = any(tag != "_" for cells in sample for tag in cells["upos"])
    return Table(
        SourceLocation(str(path)),
        [*_COLUMNS, *keys, *["document"] * has_documents],
        rows,
        label_columns=[*["upos"] * has_upos, *keys] or ["xpos"],
        group_column="document" if has_documents else None,
    )


def _notes(misc: str) -> dict[str, str]:
    return {key: value for key, _, value in (note.partition("=") for note in misc.split("|"))}


def _sentences(path: Path, encoding: str) -> Iterator[Row]:
    words: list[list[str]] = []
    start = document = 0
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
            document += line[1:].split()[:1] == ["newdoc"]
        elif len(cells) == len(_COLUMNS) and _WORD.fullmatch(cells[0]):
            start = start if words else number
            words.append(cells)
        elif not _NO_WORD.fullmatch(cells[0]):
            raise InputError(
                f"{path}, line {number}: a word of CoNLL-U has a number and nine more cells "
                f"between tabs, and this line has {len(cells)} in all. Mend the line."
            )
