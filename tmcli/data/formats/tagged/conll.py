"""This module reads CoNLL column files.

They have one word on each line, a blank line between sentences, and `-DOCSTART-` between documents.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from statistics import mode

from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.text_files import first_lines, read_lines
from tmcli.data.labels.tag_schemes import has_prefix, is_tag, is_tag_sequence
from tmcli.data.schema import column_names

_DOCUMENT = "-DOCSTART-"
# `conlleval` also ends a sentence at -X-.
_BOUNDARY = "-X-"
# This matches a metadata comment, such as `# sent_id = 7`.
_METADATA = re.compile(r"# *[\w.]+( id)? +=|# +[\w.]+=|#\w+=\S*\s*$")
_MOST_COLUMNS = 11
_SAMPLE_LINES = 1000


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
    rows = [split_columns(line) for line in lines if not line.startswith("#")]
    short = [row for row in rows if len(row) <= _MOST_COLUMNS]
    tagged = sum(any(map(_is_one_tag, row[1:])) for row in short)
    starts = [row[0] for row in short if len(row) > 1 and _is_one_tag(row[0]) and " " not in row[1]]
    # A line of running text may start with O or with E-mail, but seldom do both occur.
    if "O" in starts and len(set(starts)) > 1:
        tagged = max(tagged, len(starts))
    return tagged > 0.8 * len(rows)


def _is_one_tag(cell: str) -> bool:
    return is_tag(cell) and not is_tag_sequence(cell)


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


def column_names_of(path: Path, encoding: str) -> list[str]:
    """Return the cells of a CoNLL file's header, such as `word tag`, or [] if it has none."""
    lines = first_lines(path, encoding, _SAMPLE_LINES)
    first = next((row for row in map(split_columns, lines) if row), [])
    names = {column_names.plain(cell) for cell in first}
    is_header = names & column_names.WORD and names & column_names.WORD_TAG
    return first if is_header and not any(map(is_tag, first)) else []


def read_blocks(path: Path, encoding: str, bad_rows: BadRows) -> Iterator[Block]:
    """Yield the sentences of a CoNLL file.

    A sentence in which a line has too many or too few columns is added to `bad_rows`, and is
    yielded with blank cells.
    """
    width, is_numbered = _usual_shape(first_lines(path, encoding, _SAMPLE_LINES))
    header = column_names_of(path, encoding)
    block = Block(path, [], [], 0)
    for number, line in enumerate(chain(read_lines(path, encoding), [""]), start=1):
        row = split_columns(line)
        if not row or row[0] in (_DOCUMENT, _BOUNDARY):
            if block.rows and block.lines[0] in bad_rows.messages:
                yield replace(block, rows=[[""] * width for _ in block.rows])
            elif block.rows:
                yield block
            document = block.document
            if row and row[0] == _DOCUMENT:
                document += 1
            block = Block(path, [], [], document)
            continue
        if not block.rows:
            # GermEval gives each sentence's source as `#<TAB>address<TAB>date`.
            is_source = row[0] == "#" and (is_numbered or (len(row) != width and "\t" in line))
            if is_comment(line) or row == header or (is_source and not any(map(is_tag, row))):
                continue
        block.lines.append(number)
        if len(row) != width:
            row = _mended(row, line, width)
        if len(row) != width:
            bad_rows.add(
                block.lines[0],
                f"{path}, line {number}: expected {width} columns as in the other lines, found "
                f"{len(row)}. Put each word on its own line, and separate the columns with tabs if "
                "words contain spaces.",
            )
        block.rows.append(row)


def _usual_shape(lines: list[str]) -> tuple[int, bool]:
    """Return how many columns most word lines have, and whether the first one numbers the words."""
    rows = [split_columns(line) for line in lines if not line.startswith("#")] or list(
        map(split_columns, lines)
    )
    words = [row for row in rows if row and row[0] not in (_DOCUMENT, _BOUNDARY)]
    # An entity type may contain a space, which would count as a further column.
    outside = [row for row in words if row[-1] == "O"]
    width = mode(map(len, outside or words)) if words else 0
    return width, width > 2 and all(row[0].isdecimal() for row in words[1:])


def _mended(row: list[str], line: str, width: int) -> list[str]:
    """Return the `width` columns of a line on which a space is not a separator, if that is plain.

    In a file with a character on each line, the word may itself be a space. An entity type may
    also contain spaces, as in `B-Home Town`. Any other row is returned unchanged.
    """
    if "\t" in line:
        return row
    if len(row) == width - 1 and line.startswith("  "):
        return [" ", *row]
    if len(row) > width > 1 and has_prefix(row[width - 1]) and not any(map(is_tag, row[width:])):
        return [*row[: width - 1], " ".join(row[width - 1 :])]
    return row
