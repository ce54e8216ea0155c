"""This module defines `Table`, which every reader returns except those of CoNLL and plain text."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.source_location import SourceLocation
from tmcli.settings.data_options import OffsetUnit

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
    bad_rows: BadRows = field(default_factory=BadRows)
    """This collects the rows that cannot be read. `rows` yields blank cells for each of them."""
    text_column: str | None = None
    """This column holds the text, if the file format fixes it."""
    is_unlabelled: Callable[[dict[str, Any]], bool] | None = None
    """This function says whether a row lacks confirmed labels, if the format records that."""
    allows_overlaps: bool = False
    """This is true if entities may be nested in this format. The outer ones are then read."""
    annotators: Callable[[], dict[str, "Table"]] | None = None
    """This function returns each annotator's own table, if the file records who labelled what."""
    usual_offset_unit: OffsetUnit | None = None
    """The offsets count in this unit, if the format has one and the rows show no other."""
    was_handed_out: bool = False
    """This is true if `select` or `predict` wrote the file, for a person to label or review."""
    arrow_types: dict[str, Any] = field(default_factory=dict)
    """These are the Arrow types of the columns, if the file is Parquet."""
    notes: list[str] = field(default_factory=list)
    """These sentences tell the user how the labels were read. They are logged with the labels."""

    @property
    def name(self) -> str:
        return self.places.name

    def every_row(self) -> Iterable[Row]:
        """Return all the rows that a spreadsheet would show, including the empty ones."""
        return (self.with_empty_rows or self.rows)()

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """Return the good ones among the first `SAMPLE_ROWS` rows, as maps from column to cell."""
        with self.bad_rows.postponed():
            rows = list(islice(self.rows(), SAMPLE_ROWS))
        return [cells for line, cells in rows if line not in self.bad_rows.messages]


def with_bad_rows_checked(table: Table, skip: bool) -> Table:
    """Return a table whose bad rows stop the command, or only cause a warning if `skip` is true."""
    bad_rows = table.bad_rows
    bad_rows.name, bad_rows.skip = table.name, skip
    checked = replace(
        table,
        rows=lambda: bad_rows.checked(table.rows()),
        with_empty_rows=lambda: bad_rows.checked(table.every_row()),
    )
    checked.sample = table.sample
    if len(bad_rows.messages) > len(table.sample):
        # With so few good rows, an error about the columns would hide the real cause.
        deque(checked.rows(), maxlen=0)
    return checked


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
