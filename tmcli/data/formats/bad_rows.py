"""This module collects the rows of a file that cannot be read, to report them all at once."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from tmcli.data.formats import limits
from tmcli.errors import InputError
from tmcli.progress import log

T = TypeVar("T")

# This many messages of two lines each fill a terminal.
_MOST_LISTED = 10


class BadRow(InputError):
    """This error means that one row is faulty, and that the other rows may be fine."""


class BadRowsFound(InputError):
    """This error lists the bad rows of a file."""


@dataclass
class BadRows:
    """A `BadRows` holds a message for each row of one file that cannot be read.

    A reader adds the row here and yields a blank row in its place, so that the rows after it still
    line up with their predictions. `checked` and `report` then stop the command, or warn if the
    user gave --skip-bad-rows.
    """

    name: str = ""
    skip: bool = False
    messages: dict[int, str] = field(default_factory=dict)
    """This maps a row's line number to a message with its location, its fault and a remedy."""
    _postponements: int = 0
    _reported: int = 0

    def add(self, line: int, message: str) -> None:
        """Record a bad row, or raise an error if the file has too many to be worth reading on."""
        self.messages.setdefault(line, message)
        if len(self.messages) > limits.raised(limits.BAD_ROWS):
            raise InputError(
                f"More than {limits.raised(limits.BAD_ROWS):,} rows cannot be read. The first is "
                f"at {self.messages[min(self.messages)]} {limits.REMEDY}"
            )

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """Let `checked` pass over bad rows during the block, so that more of them can be found."""
        self._postponements += 1
        try:
            yield
        finally:
            self._postponements -= 1

    def checked(self, rows: Iterable[T]) -> Iterator[T]:
        """Yield the rows until a bad one is found, then read the rest and report all bad rows."""
        remaining = iter(rows)
        for row in remaining:
            if self.messages and not (self.skip or self._postponements):
                deque(remaining, maxlen=0)
                break
            yield row
        if not self._postponements:
            self.report()

    def report(self) -> None:
        """Raise an error that lists the bad rows, or with --skip-bad-rows, warn about them."""
        if self.messages and not self.skip:
            count = len(self.messages)
            them = "it" if count == 1 else "them"
            raise BadRowsFound(f"{self.listing()}\nTo go on without {them}, add --skip-bad-rows.")
        if len(self.messages) > self._reported:
            self._reported = len(self.messages)
            log.warning(f"--skip-bad-rows leaves out what cannot be read. {self.listing()}")

    def listing(self) -> str:
        """Return the number of bad rows, and the messages of the first ones."""
        messages = [message for _, message in sorted(self.messages.items())]
        if len(messages) == 1:
            return messages[0]
        lines = [f"{self.name} has {len(messages):,} bad rows:", *messages[:_MOST_LISTED]]
        if len(messages) > _MOST_LISTED:
            lines.append(
                f"There are {len(messages) - _MOST_LISTED:,} more. `tmcli check --skip-bad-rows "
                "-o FILE` lists them all."
            )
        return "\n".join(lines)
