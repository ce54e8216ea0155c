"""CoNLL columns: a word a line, a blank line between sentences, `-DOCSTART-` between documents."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tmcli.data.formats.text_files import read_lines
from tmcli.data.labels.tag_schemes import has_prefix, is_tag
from tmcli.errors import InputError

# `conlleval` also ends a sentence at -X-.
_DOCUMENT, _BOUNDARY = "-DOCSTART-", "-X-"
_KEYED = re.compile(r"# *[\w.]+( id)? +=|# +[\w.]+=|#\w+=\S*\s*$")
_MOST_COLUMNS = 11


@dataclass(frozen=True)
class Block:
    """One sentence's lines, each split into its columns."""

    path: Path
    lines: list[int]
    rows: list[list[str]]
    document: int

    def column(self, index: int) -> tuple[str, ...]:
        return tuple(row[index] for row in self.rows)


def split_columns(line: str) -> list[str]:
    """Tabs separate where there are any, so that a token may hold a space."""
    line = line.rstrip("\r\n\t ")
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t")]
    return [cell for cell in line.split(" ") if cell]


def is_comment(line: str) -> bool:
    """`# id = 7` and `# a remark` are comments. `# O`, `# SYM` and `#tag B-ORG` are words."""
    if not line.startswith("#"):
        return False
    word, *others = split_columns(line)
    if _KEYED.match(line):
        return word == "#" or "\t" not in line.strip() or " " in word
    if "\t" in line.strip() or any(map(is_tag, others[-1:])):
        return False
    return set(word) == {"#"} and (not others or any(map(str.islower, "".join(others))))


def has_entity_tags(lines: list[str]) -> bool:
    rows = [split_columns(line) for line in lines if not is_comment(line)]
    tagged = sum(len(row) <= _MOST_COLUMNS and any(map(is_tag, row[1:])) for row in rows)
    return tagged > 0.8 * len(rows)


def has_sentences(lines: list[str]) -> bool:
    """Whether the lines are single words with their tags, in blocks between blank lines."""
    rows = [split_columns(line) for line in lines if not is_comment(line)]
    words = [row for row in rows if row and row[0] != _DOCUMENT]
    blocks = sum(filled for filled, _ in groupby(map(bool, rows)))
    widths = Counter(map(len, words)).most_common(1)
    return (
        1 < blocks <= len(words) / 2
        and 2 <= widths[0][0] <= _MOST_COLUMNS
        and widths[0][1] > 0.9 * len(words)
        and sum(" " in row[0] for row in words) < 0.2 * len(words)
    )


def read_blocks(path: Path, encoding: str) -> Iterator[Block]:
    """Stream the sentences. Every word's line must have as many columns as the first."""
    block = Block(path, [], [], 0)
    width = 0
    for number, line in enumerate(read_lines(path, encoding), start=1):
        row = split_columns(line)
        if not row or row[0] in (_DOCUMENT, _BOUNDARY):
            if block.rows:
                yield block
            block = Block(path, [], [], block.document + (row[:1] == [_DOCUMENT]))
        elif block.rows or not is_comment(line):
            width = width or len(row)
            if len(row) != width:
                raise InputError(
                    f"{path}, line {number}: expected {width} columns as in the lines above, "
                    f"found {len(row)}. Give each word a line, and tabs if words hold spaces."
                )
            block.lines.append(number)
            block.rows.append(row)
    if block.rows:
        yield block


def word_column(blocks: Sequence[Block]) -> int:
    """The first column, unless that only numbers the words of each sentence."""

    def is_numbered(block: Block) -> bool:
        counted = [str(number) for number in range(len(block.rows) + 1)]
        return len(block.rows[0]) > 2 and list(block.column(0)) in (counted[1:], counted[:-1])

    return int(all(map(is_numbered, blocks)))


def tag_column(blocks: Sequence[Block]) -> int:
    """The last column that has entity tags, or else the very last."""
    width = len(blocks[0].rows[0])
    for index in range(width - 1, word_column(blocks), -1):
        tags = {tag for block in blocks for tag in block.column(index)}
        if "O" in tags or any(map(has_prefix, tags)):
            return index
    return width - 1
