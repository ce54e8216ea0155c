"""This module splits the lines of a CSV or TSV file into cells, going on after a broken quote."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from tmcli.data.formats import limits
from tmcli.errors import InputError

_LINES_TO_FIND_QUOTE = 50


class Dialect(NamedTuple):
    """A `Dialect` holds a file's delimiter and its quote character, or None without quoting."""

    delimiter: str
    quote: str | None

    def reader(self, lines: Iterable[str], strict: bool = True) -> Iterator[list[str]]:
        """Return a `csv.reader`. Unless it is `strict`, it tolerates broken quotes."""
        csv.field_size_limit(2 * limits.raised(limits.LINE_CHARACTERS))
        quoting: dict[str, Any] = {"quotechar": self.quote}
        if self.quote is None:
            quoting = {"quoting": csv.QUOTE_NONE}
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.delimiter != "\t",
            strict=strict,
            **quoting,
        )


def parse_rows(
    lines: Iterable[str], dialect: Dialect, name: str = ""
) -> Iterator[tuple[int, list[str] | None]]:
    """Yield the number of each row's first line, and its cells, or None if its quotes are broken.

    A quote that is never closed swallows the lines after it, so these are then read again. `name`
    is the file's name, for the error about a cell that is too long.
    """
    unread = iter(lines)
    again: deque[str] = deque()
    row_lines: list[str] = []

    def remembered() -> Iterator[str]:
        while again:
            row_lines.append(again.popleft())
            yield row_lines[-1]
        for line in unread:
            row_lines.append(line)
            yield line

    number = 1
    while True:
        try:
            for cells in dialect.reader(remembered()):
                yield number, cells
                number += len(row_lines)
                row_lines.clear()
            return
        except csv.Error:
            if sum(map(len, row_lines)) > csv.field_size_limit():
                raise InputError(
                    f"{name}, line {number}: a quoted cell does not end within "
                    f"{csv.field_size_limit():,} characters. Close the quote, or add --quote-char "
                    "none."
                ) from None
            yield number, None
            lines_ahead = [*row_lines, *again]
            lines_ahead += islice(unread, max(0, _LINES_TO_FIND_QUOTE - len(lines_ahead)))
            length = _length_of_broken_row(lines_ahead, dialect)
            number += length
            again = deque(lines_ahead[length:])
            row_lines.clear()


def _length_of_broken_row(lines: list[str], dialect: Dialect) -> int:
    """Return how many of the `lines` belong to the row with a broken quote that starts them.

    The row goes on to a later line if that closes a quoted cell before any line opens one.
    """
    quote, delimiter = re.escape(dialect.quote or '"'), re.escape(dialect.delimiter)
    opening = re.compile(rf"(^|{delimiter}) *{quote}(?!{delimiter}|\s*$)")
    closing = re.compile(rf"[^{delimiter}]{quote}({delimiter}|\s*$)|^{quote}({delimiter}|\s*$)")
    openings = list(opening.finditer(lines[0]))
    if not openings or closing.search(lines[0], openings[-1].end()):
        return 1
    for count, line in enumerate(lines[1:], start=2):
        opened, closed = opening.search(line), closing.search(line)
        if closed and not (opened and opened.start() <= closed.start()):
            return count
        if opened:
            break
    return 1
