"""This module reads CSV and TSV files.

Cells stay as they were typed: no text is turned into a number or a missing value.
"""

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
            yield line, cells

    remedy = f"Correct the row. A text with {dialect.delimiter!r} needs double quotes around it."
    table = table_from_grid(places, grid, known_names, settings.header, bad_rows, remedy)
    return replace(table, delimiter=dialect.delimiter)
