"""This module formats an example's location, such as `train.csv, line 7`, for messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tmcli.errors import listed


@dataclass(frozen=True)
class SourceLocation:
    """A `SourceLocation` formats locations in a data file or folder, as in `train.csv, line 7`."""

    name: str
    unit: str = "line"
    """This is the word put before a position in messages, such as "line", "row" or "record"."""
    files: Sequence[str] = ()
    """If each example is a separate file, this lists their names, with example 1 first."""

    def position(self, number: int) -> int | str:
        """Return where an example is: its line or row `number`, or else the name of its own file.

        The name is used if each example is a separate file. `number` then counts the files from 1.
        """
        return self.files[number - 1] if self.files else number

    def of(self, number: int) -> str:
        """Describe one position with the source's full name, as in `data/train.csv, line 7`."""
        return f"{self.name}, {self.unit} {self.position(number)}"

    def briefly(self, number: int) -> str:
        """Describe one position without the source's folder, as in `train.csv, line 7`."""
        return f"{PurePath(self.name).name}, {self.among([number])}"

    def among(self, numbers: Sequence[int]) -> str:
        """Describe several positions without the source's name, as in `line 3, 7, 12`."""
        return f"{self.unit} {listed(map(self.position, numbers))}"
