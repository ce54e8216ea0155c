"""This module defines `Table`, which every reader returns except those of CoNLL and plain text."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from tmcli.data.formats.source_location import SourceLocation

SAMPLE_ROWS = 1000
"""This many rows are read from the top of a table to infer its header and its columns' roles."""
Row = tuple[int, dict[str, Any]]
"""A row is a line number, paired with the cells by column name."""


@dataclass
class Table:
    """A `Table` holds rows with named columns. Each call of `rows` streams them from the start."""

    places: SourceLocation
    columns: list[str]
    rows: Callable[[], Iterable[Row]]
    has_header: bool = True
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each column of class numbers, this maps a number to the name of its class."""
    delimiter: str = ","
    is_json: bool = False
    label_columns: list[str] = field(default_factory=list)
    """These are the names of the columns that may hold the labels, if the file format fixes them.

    For CoNLL-U they are tag columns such as `upos`. For a format such as CSV, the list is empty.
    """
    group_column: str | None = None
    """This column identifies each row's document, if the file format itself marks documents."""
    with_empty_rows: Callable[[], Iterable[Row]] | None = None
    """This function yields every row of the table, including the empty ones that `rows` skips.

    It is None if `rows` skips nothing.
    """

    @property
    def name(self) -> str:
        return self.places.name

    def every_row(self) -> Iterable[Row]:
        """Return all the rows that a spreadsheet would show, including the empty ones."""
        return (self.with_empty_rows or self.rows)()

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """Return the first `SAMPLE_ROWS` rows, each as a map from column name to cell."""
        return [cells for _, cells in islice(self.rows(), SAMPLE_ROWS)]


def with_language_columns(table: Table) -> Table:
    """Expand a table's `translation` column, if it has one, into a column for each language.

    Translation data sets on the Hub keep the texts of all languages in that one column.
    """
    if "translation" not in table.columns or not table.sample:
        return table
    first = table.sample[0].get("translation")
    if not isinstance(first, dict):
        return table

    def rows() -> Iterable[Row]:
        for line, cells in table.rows():
            texts = cells.get("translation")
            yield line, cells | (texts if isinstance(texts, dict) else {})

    others = [name for name in table.columns if name != "translation"]
    return replace(table, columns=list(dict.fromkeys([*others, *first])), rows=rows)
