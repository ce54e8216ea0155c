"""This module reads files with a tagged sentence on each line, such as `Ann|B-PER left|O`.

spaCy's IOB files have this layout, and may put a part of speech between the word and its tag.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import mode

from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.formats.text_files import first_lines, read_lines
from tmcli.data.labels.tag_schemes import is_tag
from tmcli.errors import listed

_LEAST_TAGGED_SHARE = 0.9


def tag_separator(lines: list[str]) -> str | None:
    """Return the `|` or `/` that joins each word of these lines to its tag, or None."""
    items = [item for line in lines for item in line.split()]
    if len(items) <= len(lines):
        return None
    for separator in "|/":
        tags = [item.rpartition(separator)[2] for item in items if separator in item[1:-1]]
        if len(tags) < _LEAST_TAGGED_SHARE * len(items):
            continue
        are_entity_tags = sum(map(is_tag, tags)) >= _LEAST_TAGGED_SHARE * len(tags)
        are_parts_of_speech = len(set(tags)) < len(tags) / 2 and not any(map(str.isdecimal, tags))
        if are_entity_tags or are_parts_of_speech:
            return separator
    return None


def read_sentence_lines(path: Path, encoding: str, separator: str) -> Table:
    """Read a file as a table with the lists of tokens and tags of each line."""
    places = SourceLocation(str(path))
    bad_rows = BadRows()
    items = [item for line in first_lines(path, encoding, SAMPLE_ROWS) for item in line.split()]
    has_pos = mode(item.count(separator) for item in items) == 2
    columns = ["tokens", "pos", "tags"] if has_pos else ["tokens", "tags"]

    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), start=1):
            words = [item.rsplit(separator, len(columns) - 1) for item in line.split()]
            if faulty := [word for word in words if len(word) < len(columns) or not all(word)]:
                bad_rows.add(
                    number,
                    f"{places.of(number)}: {listed([separator.join(faulty[0])])!r} lacks its word "
                    f"or its tag. Write each word like the others, as in {listed(items[:1])}.",
                )
                yield number, {}
            elif words:
                yield number, dict(zip(columns, map(list, zip(*words, strict=True)), strict=True))

    return Table(places, columns, rows, label_columns=["tags"], bad_rows=bad_rows)
