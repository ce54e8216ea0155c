"""This module streams rows into a Parquet file."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from tmcli.reporting.output_files import replacing
from tmcli.reporting.spreadsheets import cell_text

_ROWS_PER_GROUP = 16_384


def write_parquet(
    path: Path, columns: list[str], rows: Iterable[Sequence[Any]], types: Mapping[str, Any]
) -> None:
    """Write the rows. A column is text unless `types` gives its Arrow type or that type's name."""
    import pyarrow as arrow
    from pyarrow import parquet

    schema = arrow.schema((name, types.get(name, "string")) for name in columns)
    stream = iter(rows)
    with replacing(path) as draft, parquet.ParquetWriter(draft, schema) as writer:
        while group := list(islice(stream, _ROWS_PER_GROUP)):
            arrays = [
                cells
                if name in types
                else [None if cell is None else cell_text(cell) for cell in cells]
                for name, cells in zip(columns, zip(*group, strict=True), strict=True)
            ]
            writer.write_table(arrow.table(arrays, schema=schema))
