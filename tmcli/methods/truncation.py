"""Predictions that say where a model cut its input or its output."""

from collections.abc import Sequence

from tmcli.tasks.base import Record

INPUT_TRUNCATED = "input_truncated"
OUTPUT_TRUNCATED = "output_truncated"


def marked(key: str, flags: Sequence[bool]) -> list[Record]:
    """Return a record for each flag, which has `key` only if the flag is set."""
    return [{key: True} if flag else {} for flag in flags]
