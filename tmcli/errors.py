"""This module defines the two errors that the command line reports without a traceback."""

from collections.abc import Iterable
from importlib.util import find_spec


class InputError(Exception):
    """The call or its input has a fault. The message gives the cause and the remedy."""


class TrainingError(Exception):
    """A run failed and cannot continue, although its settings and its input were valid."""


def listed(items: Iterable[object], limit: int = 12) -> str:
    """Join items with commas for a message, shortening long items and counting any past `limit`."""
    names = [str(item) if len(str(item)) <= 60 else f"{str(item)[:57]}..." for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def require_extra(extra: str, module: str) -> None:
    """Raise an `InputError` that says how to install tmcli's `extra`, if `module` is missing."""
    if find_spec(module) is None:
        raise InputError(f"This needs {module}. In tmcli's folder, run: pip install '.[{extra}]'")
