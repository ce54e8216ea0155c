"""This module reads Parquet files, with any class names that `datasets` stored in them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.suffixes import PARQUET
from tmcli.data.formats.table import SAMPLE_ROWS, Table
from tmcli.data.formats.text_files import files_below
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
    table.arrow_types = dict(zip(schema.names, schema.types, strict=True))
    if b"huggingface" in (schema.metadata or {}):
        from datasets import Features

        table.class_names = class_names_of(Features.from_arrow_schema(schema))
    return table


def parquet_parts(folder: Path) -> list[Path]:
    """Return the parts of a Parquet table in order, or [] if the folder holds other files.

    Spark's markers, such as `_SUCCESS`, are ignored. `part.2` comes before `part.10`.
    """
    files = [file for file in files_below(folder) if not file.name.startswith("_")]
    if not all(file.suffix.lower() == PARQUET for file in files):
        return []
    return sorted(
        files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))
    )


def read_parquet_parts(folder: Path, parts: list[Path]) -> Table:
    """Return one table of all the `parts`. A subfolder such as `year=2024` gives a column."""
    tables = [read_parquet(part) for part in parts]
    partitions = [
        dict(
            unquote(name).split("=", 1)
            for name in part.relative_to(folder).parts[:-1]
            if "=" in name
        )
        for part in parts
    ]

    def records() -> Iterator[dict[str, Any]]:
        for table, partition in zip(tables, partitions, strict=True):
            yield from (partition | cells for _, cells in table.rows())

    names = chain(*(table.columns for table in tables), *partitions)
    return Table(
        SourceLocation(str(folder), "row"),
        list(dict.fromkeys(names)),
        lambda: enumerate(records(), start=1),
        class_names=tables[0].class_names,
        arrow_types=common_types([table.arrow_types for table in tables]),
    )


def common_types(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the Arrow type that holds a column's values in all the `parts`, where there is one.

    For example, whole numbers in one part and floats in another give floats.
    """
    if not all(parts):
        return {}
    import pyarrow as arrow

    types = {}
    for name in dict.fromkeys(chain(*parts)):
        schemas = [arrow.schema({name: part[name]}) for part in parts if name in part]
        with suppress(arrow.ArrowException):
            types[name] = arrow.unify_schemas(schemas, promote_options="permissive").types[0]
    return {name: kind for name, kind in types.items() if not arrow.types.is_null(kind)}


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
