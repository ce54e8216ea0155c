"""This module defines the flags that mark a prediction whose input or output was truncated."""

from collections.abc import Sequence

from tmcli.tasks.base import Record

INPUT_TRUNCATED = "input_truncated"
OUTPUT_TRUNCATED = "output_truncated"


def flag_records(key: str, flags: Sequence[bool]) -> list[Record]:
    """Return a dict for each boolean in `flags`: `{key: True}` if it is true, and `{}` if not."""
    return [{key: True} if flag else {} for flag in flags]
