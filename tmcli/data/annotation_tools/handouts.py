"""This module describes the texts that `select` and `predict` hand out for a person to label."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from tmcli.data.cells.serialized_cells import deserialized
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.schema import column_names
from tmcli.data.schema.multi_label import WRITTEN_SEPARATOR
from tmcli.data.schema.tag_cells import entities_cell
from tmcli.settings.tasks import Target


@dataclass(frozen=True)
class LabelSchema:
    """A `LabelSchema` says what a person is asked for: a class, a set of labels, or entities."""

    target: Target
    classes: list[str]
    has_pairs: bool = False


@dataclass(frozen=True)
class Handout:
    """A `Handout` is one text for a person to label, with what a model suggests for it."""

    text: str
    text_pair: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    """These are the user's other columns, such as an id."""
    marks: dict[str, str] = field(default_factory=dict)
    """These fields say how and why `select` chose the text."""
    labels: list[str] = field(default_factory=list)
    entities: list[dict[str, Any]] = field(default_factory=list)
    """Each has a `text`, a `label`, and a `start` and an `end` in characters."""
    score: float | None = None

    def fields(self) -> dict[str, Any]:
        """Return the fields that every tool carries from its import to its export."""
        texts = {"text": self.text}
        if self.text_pair is not None:
            texts["text_pair"] = self.text_pair
        suggestion = entities_cell(self.entities) or WRITTEN_SEPARATOR.join(self.labels)
        return (
            texts
            | {column_names.SUGGESTION: suggestion}
            | self.marks
            | {column_names.OWN_COLUMNS: self.columns}
        )


def was_handed_out(table: Table) -> bool:
    """Return whether a table has the fields of `Handout`, and so has come back from a tool."""
    names = set(table.columns)
    has_mark = column_names.SUGGESTION in names or column_names.DECISION in names
    return has_mark and {"text", column_names.OWN_COLUMNS} <= names


def with_own_columns(table: Table) -> Table:
    """Return a table that was handed out with the user's own columns beside the text again.

    They take the place of a tool's columns of the same name, such as its `id`. They never replace
    the text or the label.
    """
    label_columns = table.label_columns or ["spans" if "spans" in table.columns else "label"]
    kept = {"text", "text_pair", *label_columns}

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            own = deserialized(cells.get(column_names.OWN_COLUMNS), table.places.of(line))
            own = own if isinstance(own, dict) else {}
            yield line, cells | {name: cell for name, cell in own.items() if name not in kept}

    names = [name for _, cells in islice(rows(), SAMPLE_ROWS) for name in cells]
    hidden = (column_names.OWN_COLUMNS, column_names.SUGGESTION)
    return replace(
        table,
        columns=[name for name in dict.fromkeys([*names, *label_columns]) if name not in hidden],
        rows=rows,
        with_empty_rows=None,
        text_column="text",
        label_columns=label_columns,
        was_handed_out=True,
    )
