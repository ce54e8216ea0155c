"""This module lets a pandas DataFrame or a `datasets.Dataset` stand in for a file.

Settings hold only names. So the Python API lends each object a name while a command runs, and the
readers look it up by that name.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tmcli.data.formats.parquet import class_names_of
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.errors import InputError

_lent: ContextVar[Mapping[str, Any] | None] = ContextVar("frames", default=None)


def is_frame(value: Any) -> bool:
    """Return whether a value is a DataFrame, a Series, a Dataset or a DatasetDict.

    Neither library is imported, since a caller who holds such an object has done that.
    """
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
        return Table(places, plain.column_names, lambda: enumerate(plain, 1), class_names=names)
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
            plain_cells = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in row)
            yield number, dict(zip(columns, plain_cells, strict=True))

    return Table(places, columns, rows)
