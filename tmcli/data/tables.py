"""Rows with named columns, and the readers for JSON Lines and Parquet."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tmcli.data.files import read_lines
from tmcli.errors import InputError

SAMPLE_ROWS = 1000
Row = tuple[int, dict[str, Any]]
"""A line number and the cells by column."""


@dataclass
class Table:
    """A table that can be streamed any number of times."""

    name: str
    columns: list[str]
    rows: Callable[[], Iterable[Row]]
    has_header: bool = True
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)
    """For columns that hold class numbers: the name of each."""

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first rows, from which the columns' roles are judged."""
        return [cells for _, cells in islice(self.rows(), SAMPLE_ROWS)]


def read_json_lines(path: Path, encoding: str) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), start=1):
            if line.strip():
                yield number, _parse_object(line, f"{path}, line {number}")

    if next(read_lines(path, encoding), "").lstrip().startswith("["):
        raise InputError(
            f"{path} is a JSON array. Write it as JSON Lines: one object on each line."
        )
    keys = dict.fromkeys(key for _, cells in islice(rows(), SAMPLE_ROWS) for key in cells)
    return Table(str(path), list(keys), rows)


def _parse_object(line: str, place: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
        if "\\ud" in line.lower():
            # Half an escaped emoji is valid JSON, but no tokenizer or file accepts it.
            json.dumps(record, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{place}: bad JSON ({cause}). Write one object on each line.") from None
    if not isinstance(record, dict):
        raise InputError(f'{place}: not a JSON object. Write one a line, as in {{"text": "..."}}.')
    return record


def read_parquet(path: Path) -> Table:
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
    table = Table(str(path), schema.names, lambda: enumerate(records(), start=1))
    if b"huggingface" in (schema.metadata or {}):
        from datasets import Features

        table.class_names = class_names_of(Features.from_arrow_schema(schema))
    return table


def class_names_of(features: Any) -> dict[str, dict[str, str]]:
    """The names in a `datasets` schema. Its -1 marks a row with no label."""
    names = {
        column: getattr(getattr(kind, "feature", kind), "names", None)
        for column, kind in features.items()
    }
    return {
        column: {"-1": ""} | {str(number): name for number, name in enumerate(known)}
        for column, known in names.items()
        if known
    }
