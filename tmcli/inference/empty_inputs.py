"""This module replaces the prediction for an empty input with nulls."""

from collections.abc import Sequence

from tmcli.tasks.base import RawInput, Record, Task


def null_where_empty(
    task: Task, inputs: Sequence[RawInput], records: Sequence[Record]
) -> list[Record]:
    """Return the predictions in `records`, with None as the answer to each empty input.

    Only the fields that repeat the input keep their values. A model answers even an empty text, for
    example with the commonest class, and that could be mistaken for a real prediction.
    """
    input_keys = {*task.input_keys, "tokens"}
    return [
        {key: value if key in input_keys else None for key, value in record.items()}
        if task.is_empty(raw)
        else record
        for raw, record in zip(inputs, records, strict=True)
    ]
