"""This module describes where an example is in the user's own file, for messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tmcli.errors import listed


@dataclass(frozen=True)
class SourceLocation:
    """A `SourceLocation` names a data source, and formats positions in it for messages."""

    name: str
    unit: str = "line"
    """This says what the positions count, such as "line", "row" or "record"."""
    files: Sequence[str] = ()
    """If each example is a file of its own, these are the file names.

    Position 1 is the first file.
    """

    def position(self, number: int) -> int | str:
        """Return the position as a user sees it: the number, or the name of the example's file."""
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
