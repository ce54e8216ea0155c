"""This module defines the findings of `tmcli check`, and the helpers that build them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from tmcli.data.dataset import Split
from tmcli.data.examples import Example

Severity = Literal["serious", "warning", "note"]


@dataclass(frozen=True, slots=True)
class FlaggedRow:
    """A `FlaggedRow` is a row that a finding concerns, with its position in the user's file."""

    file: str
    row: int | str
    text: str
    label: str
    detail: str = ""

    @classmethod
    def of(cls, split: Split, example: Example, detail: str = "") -> "FlaggedRow":
        """Return the flagged row for an example of `split`.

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
    """Return "serious" if a fault affects at least `tolerance` of the rows, and else "warning".

    This suits a fault that makes scores wrong by at most the share of rows that it affects.
    """
    return "serious" if part and part >= tolerance * whole else "warning"


def rows_of(splits: Iterable[Split]) -> list[tuple[Split, Example]]:
    """Return every example of these splits, each paired with its split."""
    return [(split, example) for split in splits for example in split.examples]
