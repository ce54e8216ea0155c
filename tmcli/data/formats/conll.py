"""This module reads CoNLL column files.

They have one word on each line, a blank line between sentences, and `-DOCSTART-` between documents.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tmcli.data.formats.text_files import read_lines
from tmcli.data.labels.tag_schemes import has_prefix, is_tag
from tmcli.errors import InputError

_DOCUMENT = "-DOCSTART-"
# `conlleval` also ends a sentence at -X-.
_BOUNDARY = "-X-"
# This matches a metadata comment, such as `# sent_id = 7`.
_METADATA = re.compile(r"# *[\w.]+( id)? +=|# +[\w.]+=|#\w+=\S*\s*$")
_MOST_COLUMNS = 11


@dataclass(frozen=True)
class Block:
    """A `Block` holds the lines of one CoNLL sentence, each split into its columns."""

    path: Path
    lines: list[int]
    rows: list[list[str]]
    document: int
    """This numbers the sentence's document, by counting the `-DOCSTART-` lines before it."""

    def column(self, index: int) -> tuple[str, ...]:
        """Return the sentence's column at `index`, such as its words or its tags."""
        return tuple(row[index] for row in self.rows)


def split_columns(line: str) -> list[str]:
    """Split a CoNLL line into its columns.

    A line with any tab is split at tabs only, so that a word may contain a space.
    """
    line = line.rstrip("\r\n\t ")
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t")]
    return [cell for cell in line.split(" ") if cell]


def is_comment(line: str) -> bool:
    """Return whether a CoNLL line is a comment, and not a word that starts with `#`.

    `# id = 7` and `# a remark` are comments. `# O`, `# SYM` and `#tag B-ORG` are words with tags.
    """
    if not line.startswith("#"):
        return False
    word, *others = split_columns(line)
    if _METADATA.match(line):
        return word == "#" or "\t" not in line.strip() or " " in word
    if "\t" in line.strip() or any(map(is_tag, others[-1:])):
        return False
    return set(word) == {"#"} and (not others or any(map(str.islower, "".join(others))))


def has_entity_tags(lines: list[str]) -> bool:
    """Return whether over 80% of the lines look like a word with a tag such as O or B-PER."""
    rows = [split_columns(line) for line in lines if not is_comment(line)]
    tagged = sum(len(row) <= _MOST_COLUMNS and any(map(is_tag, row[1:])) for row in rows)
    return tagged > 0.8 * len(rows)


def has_sentences(lines: list[str]) -> bool:
    """Return whether the lines look like tagged words, in sentences between blank lines."""
    rows = [split_columns(line) for line in lines if not is_comment(line)]
    words = [row for row in rows if row and row[0] != _DOCUMENT]
    block_count = sum(is_filled for is_filled, _ in groupby(map(bool, rows)))
    if not 1 < block_count <= len(words) / 2:
        return False
    usual_width, rows_of_usual_width = Counter(map(len, words)).most_common(1)[0]
    return (
        2 <= usual_width <= _MOST_COLUMNS
        and rows_of_usual_width > 0.9 * len(words)
        and sum(" " in row[0] for row in words) < 0.2 * len(words)
    )


def read_blocks(path: Path, encoding: str) -> Iterator[Block]:
    """Yield the sentences of a CoNLL file. All word lines must have the same number of columns."""
    block = Block(path, [], [], 0)
    width = 0
    for number, line in enumerate(read_lines(path, encoding), start=1):
        row = split_columns(line)
        if not row or row[0] in (_DOCUMENT, _BOUNDARY):
            if block.rows:
                yield block
            document = block.document
            if row and row[0] == _DOCUMENT:
                document += 1
            block = Block(path, [], [], document)
        elif block.rows or not is_comment(line):
            width = width or len(row)
            if len(row) != width:
                raise InputError(
                    f"{path}, line {number}: expected {width} columns as in the lines above, "
                    f"found {len(row)}. Put each word on its own line, and separate the columns "
                    "with tabs if words contain spaces."
                )
            block.lines.append(number)
            block.rows.append(row)
    if block.rows:
        yield block


def word_column(blocks: Sequence[Block]) -> int:
    """Return the index of the column of words: 0, or 1 if the first column numbers the words."""

    def is_numbered(block: Block) -> bool:
        counted = [str(number) for number in range(len(block.rows) + 1)]
        return len(block.rows[0]) > 2 and list(block.column(0)) in (counted[1:], counted[:-1])

    return 1 if all(map(is_numbered, blocks)) else 0


def tag_column(blocks: Sequence[Block]) -> int:
    """Return the index of a CoNLL file's tag column.

    That is the last column with entity tags such as B-PER, or the last column if none has them.
    """
    width = len(blocks[0].rows[0])
    for index in range(width - 1, word_column(blocks), -1):
        tags = {tag for block in blocks for tag in block.column(index)}
        if "O" in tags or any(map(has_prefix, tags)):
            return index
    return width - 1
