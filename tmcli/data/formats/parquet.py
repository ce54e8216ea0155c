"""This module reads Parquet files, with any class names that `datasets` stored in them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Table
from tmcli.errors import InputError


def read_parquet(path: Path) -> Table:
    """Return a table that streams the rows of a Parquet file in batches."""
    import pyarrow
    from pyarrow import parquet

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} cannot be read as Parquet ({error}). Export it again.")

    def records() -> Iterator[dict[str, Any]]:
        try:
            for batch in parquet.ParquetFile(path).iter_batches(SAMPLE_ROWS):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise damaged(error) from None

    try:
        schema = parquet.read_schema(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise damaged(error) from None
    table = Table(
        SourceLocation(str(path), "row"), schema.names, lambda: enumerate(records(), start=1)
    )
    if b"huggingface" in (schema.metadata or {}):
        from datasets import Features

        table.class_names = class_names_of(Features.from_arrow_schema(schema))
    return table


def class_names_of(features: Any) -> dict[str, dict[str, str]]:
    """Return a map from class number to class name for each class column of a `datasets` schema.

    The number -1 marks an unlabelled row, so it maps to the empty string.
    """
    names = {
        column: getattr(getattr(kind, "feature", kind), "names", None)
        for column, kind in features.items()
    }
    return {
        column: {"-1": ""} | {str(number): name for number, name in enumerate(class_names)}
        for column, class_names in names.items()
        if class_names
    }
