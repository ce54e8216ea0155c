"""Rows with named columns: what every reader but CoNLL's gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from tmcli.data.formats.source_location import SourceLocation

SAMPLE_ROWS = 1000
Row = tuple[int, dict[str, Any]]
"""A line number and the cells by column."""


@dataclass
class Table:
    """A table that can be streamed any number of times."""

    places: SourceLocation
    columns: list[str]
    rows: Callable[[], Iterable[Row]]
    has_header: bool = True
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)
    """For columns that hold class numbers: the name of each."""
    delimiter: str = ","
    is_json: bool = False
    label_columns: list[str] = field(default_factory=list)
    """Where the format itself says which columns can be the label."""
    group_column: str | None = None
    """Where the format itself marks documents."""
    with_empty_rows: Callable[[], Iterable[Row]] | None = None
    """Where `rows` passes over those with no cell filled: all the rows."""

    @property
    def name(self) -> str:
        return self.places.name

    def every_row(self) -> Iterable[Row]:
        """Return the rows that a spreadsheet would show, the empty ones too."""
        return (self.with_empty_rows or self.rows)()

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first rows, from which the columns' roles are judged."""
        return [cells for _, cells in islice(self.rows(), SAMPLE_ROWS)]


def with_languages(table: Table) -> Table:
    """The Hub's sets for translation have one column, with a text for each language in it."""
    first = (
        table.sample[0].get("translation")
        if "translation" in table.columns and table.sample
        else None
    )
    if not isinstance(first, dict):
        return table

    def rows() -> Iterable[Row]:
        for line, cells in table.rows():
            texts = cells.get("translation")
            yield line, cells | (texts if isinstance(texts, dict) else {})

    others = [name for name in table.columns if name != "translation"]
    return replace(table, columns=[*dict.fromkeys([*others, *first])], rows=rows)
