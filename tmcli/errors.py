"""The two kinds of failure that are told to a person without a traceback."""

from collections.abc import Iterable
from importlib.util import find_spec


class InputError(Exception):
    """A fault in the call or the input. The message gives the cause and the remedy."""


class TrainingError(Exception):
    """A run that cannot go on, though its input was sound."""


def listed(items: Iterable[object], most: int = 12) -> str:
    """Items for a message, shortened when there are many."""
    names = [str(item) if len(str(item)) <= 60 else f"{str(item)[:57]}..." for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"This needs {module}. In tmcli's folder: pip install '.[{extra}]'")
