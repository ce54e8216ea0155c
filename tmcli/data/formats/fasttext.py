"""This module reads fastText's format: a text on each line, with labels like `__label__sport`."""

import re
from collections.abc import Iterator
from pathlib import Path

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.data.formats.text_files import read_lines

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def is_fasttext(lines: list[str]) -> bool:
    """Return whether most of the lines that are not blank contain a `__label__` word."""
    filled = [line for line in lines if line.strip()]
    return sum(bool(_LABEL.search(line)) for line in filled) > len(filled) / 2


def read_fasttext(path: Path, encoding: str) -> Table:
    """Read a fastText file as a table with a `text` column and a `label` column of lists."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), start=1):
            if line.strip():
                labels = list(dict.fromkeys(_LABEL.findall(line)))
                yield number, {"text": _LABEL.sub("", line).strip(), "label": labels or None}

    return Table(SourceLocation(str(path)), ["text", "label"], rows)
