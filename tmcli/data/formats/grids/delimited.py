"""This module reads CSV and TSV files.

Cells stay as they were typed: no text is turned into a number or a missing value.
"""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.grids.cell_grid import table_from_grid
from tmcli.data.formats.grids.csv_rows import parse_rows
from tmcli.data.formats.grids.dialects import dialect_of
from tmcli.data.formats.grids.header_rows import Cells
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import read_lines
from tmcli.settings.data_options import TextOptions


def read_delimited(
    path: Path, settings: TextOptions, known_names: Collection[str], delimiter: str | None
) -> Table:
    """Read a CSV or TSV file as a table, detecting its quoting and its header.

    `known_names` holds the column names that mark a row as the header. If `delimiter` is None, it
    is detected too.
    """
    dialect = dialect_of(path, settings, known_names, delimiter)
    places = SourceLocation(str(path))
    bad_rows = BadRows(places.name)
    quote = dialect.quote or '"'

    def grid() -> Iterator[Cells]:
        for line, cells in parse_rows(read_lines(path, settings.encoding), dialect, places.name):
            if cells is None:
                bad_rows.add(
                    line,
                    f"{places.of(line)}: a quoted cell does not end properly. Close the quote, and "
                    f"write a {quote} inside a cell as {quote * 2}. If quotes are part of the "
                    "texts, add --quote-char none.",
                )
                cells = [""]
            elif not settings.quote_char and _has_swallowed_rows(cells, dialect.delimiter):
                bad_rows.add(
                    line,
                    f"{places.of(line)}: a quote opens here, and encloses later lines that look "
                    "like rows. Close the quote. If they are one text, add --quote-char "
                    f"{shlex.quote(quote)}.",
                )
                cells = [""]
            yield line, cells

    remedy = f"Correct the row. A text with {dialect.delimiter!r} needs double quotes around it."
    table = table_from_grid(places, grid, known_names, settings.header, bad_rows, remedy)
    return replace(table, delimiter=dialect.delimiter)


def _has_swallowed_rows(cells: list[str], delimiter: str) -> bool:
    """Return whether a cell of several lines holds whole rows, with a label like its own row's."""
    for cell in cells:
        if "\n" in cell:
            rows = [line.strip().split(delimiter) for line in cell.split("\n")[:-1]]
            edges = {edge for row in rows for edge in (row[0], row[-1])} - {""}
            if len(rows) > 1 and min(map(len, rows)) >= len(cells) > 1 and edges & set(cells):
                return True
    return False
