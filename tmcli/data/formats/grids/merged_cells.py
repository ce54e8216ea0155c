"""This module fills in the cells of an Excel sheet that are merged with the cell above them.

openpyxl reports merged cells only if it makes an object for each, and one merged range can cover
billions. So the ranges are read from the sheet's XML.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tmcli.data.formats.grids.header_rows import Cells

_RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


class MergedRange(NamedTuple):
    """A `MergedRange` holds the left column of a block of merged cells. All count from 1."""

    column: int
    first_row: int
    last_row: int


def merged_ranges(path: Path, title: str) -> list[MergedRange]:
    """Return the merged ranges of a workbook's sheet that span several rows."""
    from defusedxml import ElementTree
    from openpyxl.utils import range_boundaries

    with zipfile.ZipFile(path) as archive:
        (book,) = (name for name in archive.namelist() if name.endswith("/workbook.xml"))
        folder = book.rpartition("/")[0]
        sheets = ElementTree.fromstring(archive.read(book)).iterfind(".//{*}sheet")
        key = next(sheet.get(_RELATIONSHIP) for sheet in sheets if sheet.get("name") == title)
        links = ElementTree.fromstring(archive.read(f"{folder}/_rels/workbook.xml.rels"))
        target = next(link.get("Target") for link in links if link.get("Id") == key)
        content = archive.read(target[1:] if target.startswith("/") else f"{folder}/{target}")
    references = re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z0-9:]+)"', content)
    blocks = (range_boundaries(reference.decode()) for reference in references)
    return [
        MergedRange(left, top, bottom) for left, top, _, bottom in blocks if top and bottom > top
    ]


def with_merged_cells(rows: Iterable[Cells], ranges: list[MergedRange]) -> Iterator[Cells]:
    """Yield the rows with each range's first cell repeated down its column.

    A label that is merged beside several texts applies to each of them. Empty rows are not filled
    in, so a title that is merged over several rows stays one row.
    """
    starting = defaultdict(list)
    for block in ranges:
        starting[block.first_row].append(block)
    active: list[tuple[MergedRange, str]] = []
    for number, cells in rows:
        active = [(block, value) for block, value in active if number <= block.last_row]
        for block, value in active if cells else ():
            cells += [""] * (block.column - len(cells))
            cells[block.column - 1] = value
        for block in starting.get(number, ()):
            if block.column <= len(cells) and cells[block.column - 1]:
                active.append((block, cells[block.column - 1]))
        yield number, cells
