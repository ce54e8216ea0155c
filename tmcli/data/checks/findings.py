"""What a check gives: a count, the rows concerned, and what to do."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from tmcli.data.dataset import Split
from tmcli.data.examples import Example

Severity = Literal["serious", "warning", "note"]


@dataclass(frozen=True, slots=True)
class FlaggedRow:
    """A row, under its number in the user's own file."""

    file: str
    row: int | str
    text: str
    label: str
    detail: str = ""

    @classmethod
    def of(cls, split: Split, example: Example, detail: str = "") -> "FlaggedRow":
        row = split.places.position(example.line)
        return cls(split.places.name, row, example.text, said(example), detail)


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    count: int
    summary: str
    remedy: str
    items: list[FlaggedRow] = field(default_factory=list)
    split: str | None = None


def said(example: Example) -> str:
    return (" " if example.task == "tagging" else "; ").join(example.targets)


def share(part: int, whole: int, what: str) -> str:
    return f"{part:,} of {whole:,} {what} ({part / whole:.1%})"


def by_share(part: int, whole: int, tolerance: float) -> Severity:
    """For a fault that makes scores wrong by at most the share of rows that it touches."""
    return "serious" if part and part >= tolerance * whole else "warning"


def rows_of(splits: Iterable[Split]) -> list[tuple[Split, Example]]:
    return [(split, example) for split in splits for example in split.examples]
