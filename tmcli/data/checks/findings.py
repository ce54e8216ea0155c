"""This module defines `Finding`, one problem in the data as `tmcli check` reports it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from tmcli.data.dataset import Split
from tmcli.data.examples import Example

Severity = Literal["serious", "warning", "note"]


@dataclass(frozen=True, slots=True)
class FlaggedRow:
    """A `FlaggedRow` is a data row that `tmcli check` lists as having a problem.

    It holds the row's file, position, text and label, and in `detail` the reason.
    """

    file: str
    row: int | str
    text: str
    label: str
    detail: str = ""

    @classmethod
    def of(cls, split: Split, example: Example, detail: str = "") -> "FlaggedRow":
        """Return a `FlaggedRow` with the file, position, text and label of an example of `split`.

        `detail` says why the row is flagged.
        """
        row = split.places.position(example.line)
        return cls(split.places.name, row, example.text, target_text(example), detail)


@dataclass(frozen=True)
class Finding:
    """A `Finding` describes one problem in the data, the rows that have it, and its remedy."""

    kind: str
    severity: Severity
    count: int
    summary: str
    remedy: str
    items: list[FlaggedRow] = field(default_factory=list)
    split: str | None = None


def target_text(example: Example) -> str:
    """Return the example's labels, tags or accepted answers as one string for display."""
    separator = " " if example.task == "tagging" else "; "
    return separator.join(example.targets)


def share(part: int, whole: int, what: str) -> str:
    """Return a phrase such as "12 of 300 rows (4.0%)", where `what` is the plural noun."""
    return f"{part:,} of {whole:,} {what} ({part / whole:.1%})"


def severity_by_share(part: int, whole: int, tolerance: float) -> Severity:
    """Return "serious" if `part / whole` is at least `tolerance`, and otherwise "warning".

    `part` counts the rows that have a fault, and `whole` counts all rows. A `part` of 0 is never
    serious.
    """
    return "serious" if part and part >= tolerance * whole else "warning"


def rows_of(splits: Iterable[Split]) -> list[tuple[Split, Example]]:
    """Return every example of these splits, each paired with its split."""
    return [(split, example) for split in splits for example in split.examples]
