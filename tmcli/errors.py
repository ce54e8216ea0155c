"""This module defines the two errors that the command line reports without a traceback."""

from collections.abc import Iterable
from importlib.util import find_spec


class InputError(Exception):
    """The user's options or data are invalid. The message gives the cause and the remedy."""


class TrainingError(Exception):
    """Training or export failed and cannot continue, although the options and data were valid."""


def listed(items: Iterable[object], limit: int = 12) -> str:
    """Join items with commas for a message, as in `a, b and 3 more` if `limit` is 2.

    An item of more than 60 characters is truncated.
    """
    names = [str(item) if len(str(item)) <= 60 else f"{str(item)[:57]}..." for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(count: int, noun: str) -> str:
    """Return a number with a noun whose plural adds an s, as in `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def require_extra(extra: str, module: str) -> None:
    """Raise an `InputError` that says how to install tmcli's `extra`, if `module` is missing."""
    if find_spec(module) is None:
        raise InputError(f"This needs {module}. In tmcli's folder, run: pip install '.[{extra}]'")
