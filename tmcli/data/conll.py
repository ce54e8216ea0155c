"""CoNLL columns: a word a line, a blank line between sentences, `-DOCSTART-` between documents."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tmcli.data.files import read_lines
from tmcli.data.schemes import checked_tag, is_tag
from tmcli.errors import InputError

# `conlleval` also ends a sentence at -X-.
_DOCUMENT, _BOUNDARY = "-DOCSTART-", "-X-"
_COMMENT = re.compile(r"#\s+\S|#\w+\s*=")


@dataclass(frozen=True)
class Block:
    """One sentence's lines, each split into its columns."""

    path: Path
    lines: list[int]
    rows: list[list[str]]
    document: int

    def column(self, index: int) -> tuple[str, ...]:
        return tuple(row[index] for row in self.rows)

    def tags(self, index: int) -> tuple[str, ...]:
        return tuple(
            checked_tag(tag, f"{self.path}, line {line}")
            for line, tag in zip(self.lines, self.column(index), strict=True)
        )


def split_columns(line: str) -> list[str]:
    """Tabs separate where there are any, so that a token may hold a space."""
    line = line.rstrip("\r\n\t ")
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t")]
    return [cell for cell in line.split(" ") if cell]


def is_comment(line: str) -> bool:
    """`# id = 7` is a comment; `# O` and `#tag B-ORG` are words."""
    return bool(_COMMENT.match(line)) and not any(map(is_tag, split_columns(line)))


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
