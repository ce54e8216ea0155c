"""This module reads fastText's format: a text on each line, with labels like `__label__sport`."""

import re
from collections.abc import Iterator
from pathlib import Path

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.formats.text_files import first_lines, read_lines

_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?)(?:,?(?:\s+|$)(?:,\s+)?|,(?=__label__))")
# This is for a file that was made from a CSV file, whose commas still end the labels.
_LABEL_BEFORE_COMMA = re.compile(r"(?<![^\s,])__label__([^\s,]+),?\s*")
_COMMA_AFTER_LABEL = re.compile(r"__label__[^\s,]+,")


def is_fasttext(lines: list[str]) -> bool:
    """Return whether most of the lines that are not blank contain a `__label__` word."""
    filled = [line for line in lines if line.strip()]
    return sum(bool(_LABEL.search(line)) for line in filled) > len(filled) / 2


def read_fasttext(path: Path, encoding: str) -> Table:
    """Read a fastText file as a table with a `text` column and a `label` column of lists."""
    labelled = [line for line in first_lines(path, encoding, SAMPLE_ROWS) if _LABEL.search(line)]
    pattern = _LABEL_BEFORE_COMMA if all(map(_COMMA_AFTER_LABEL.search, labelled)) else _LABEL

    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), start=1):
            if line.strip():
                labels = list(dict.fromkeys(pattern.findall(line)))
                yield number, {"text": pattern.sub("", line).strip(), "label": labels or None}

    return Table(SourceLocation(str(path)), ["text", "label"], rows)
