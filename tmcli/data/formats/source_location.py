"""Where an example came from, in the numbers that the user sees in their own file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tmcli.errors import listed


@dataclass(frozen=True)
class SourceLocation:
    name: str
    unit: str = "line"
    files: Sequence[str] = ()
    """Where each example is a file: their names, numbered from 1."""

    def position(self, number: int) -> int | str:
        return self.files[number - 1] if self.files else number

    def of(self, number: int) -> str:
        return f"{self.name}, {self.unit} {self.position(number)}"

    def briefly(self, number: int) -> str:
        return f"{PurePath(self.name).name}, {self.among([number])}"

    def among(self, numbers: Sequence[int]) -> str:
        return f"{self.unit} {listed(map(self.position, numbers))}"
