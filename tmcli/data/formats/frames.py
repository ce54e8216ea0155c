"""This module lets a pandas DataFrame or a `datasets.Dataset` stand in for a file.

Settings hold only names. So the Python API lends each object a name while a command runs, and the
readers look it up by that name.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tmcli.data.formats.parquet import class_names_of
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.errors import InputError

_lent: ContextVar[Mapping[str, Any] | None] = ContextVar("frames", default=None)


def is_frame(value: Any) -> bool:
    """Return whether a value is a DataFrame, a Series, a Dataset or a dictionary of them.

    Neither library is imported, since a caller who holds such an object has done that.
    """
    if type(value) is dict:
        return bool(value) and all(map(is_frame, value.values()))
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return not libraries.isdisjoint(("pandas", "datasets"))


@contextmanager
def lending(frames: Mapping[str, Any]) -> Iterator[None]:
    """Make each object readable under its name, within the block."""
    token = _lent.set(frames)
    try:
        yield
    finally:
        _lent.reset(token)


def is_lent(name: str | Path) -> bool:
    """Return whether a name stands for an object in memory."""
    return str(name) in (_lent.get() or {})


def lent_tables(name: str | Path) -> dict[str, Table]:
    """Return the table of each split of the object called `name`. A plain table is `train`."""
    frame = (_lent.get() or {})[str(name)]
    if isinstance(frame, Mapping):
        return {str(split): table_of(part, f"{name} ({split})") for split, part in frame.items()}
    return {"train": table_of(frame, str(name))}


def table_of(frame: Any, name: str) -> Table:
    """Return a table of a DataFrame, a Series or a Dataset. Its rows are counted from 1."""
    places = SourceLocation(name, "row")
    if hasattr(frame, "with_format"):
        plain = frame.with_format(None)
        names = class_names_of(plain.features or {})
        schema = plain.features.arrow_schema if plain.features else ()
        table = Table(places, plain.column_names, lambda: enumerate(plain, 1), class_names=names)
        table.arrow_types = {field.name: field.type for field in schema}
        return table
    if frame.ndim == 1:
        frame = frame.to_frame("text" if frame.name is None else frame.name)
    if any(frame.index.names) and not frame.columns.isin(frame.index.names).any():
        frame = frame.reset_index()
    columns = [str(column) for column in frame.columns]
    if len(set(columns)) < len(columns):
        raise InputError(f"{name} has two columns of one name. Rename or drop one.")
    cells = frame.astype(object).where(frame.notna(), None)

    def rows() -> Iterator[Row]:
        for number, row in enumerate(cells.itertuples(index=False, name=None), start=1):
            yield number, dict(zip(columns, map(_plain, row), strict=True))

    return Table(places, columns, rows, arrow_types=_arrow_types(frame))


def _plain(cell: Any) -> Any:
    """Return a numpy value, a tuple or a set as the value that JSON would give."""
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if isinstance(cell, tuple):
        return list(cell)
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _arrow_types(frame: Any) -> dict[str, Any]:
    """Return the Arrow type of each of a DataFrame's columns whose values have one."""
    import pyarrow as arrow

    types = {}
    for name, column in frame.items():
        # Arrow raises Python's own errors for integers beyond 64 bits and for lone surrogates.
        with suppress(arrow.ArrowException, OverflowError, UnicodeEncodeError):
            types[str(name)] = arrow.array(column, from_pandas=True).type
    return types
