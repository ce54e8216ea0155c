"""This module replaces the prediction for an empty input with nulls."""

from collections.abc import Sequence

from tmcli.tasks.base import RawInput, Record, Task


def null_where_empty(
    task: Task, inputs: Sequence[RawInput], records: Sequence[Record]
) -> list[Record]:
    """Return `records`, the predictions for `inputs`, with None as the answer to an empty input.

    For example, an empty text keeps its `text` field, but its `label` becomes None. The model's own
    answer, such as the commonest class, could be mistaken for a real prediction.
    """
    input_keys = {*task.input_keys, "tokens"}
    return [
        {key: value if key in input_keys else None for key, value in record.items()}
        if task.is_empty(raw)
        else record
        for raw, record in zip(inputs, records, strict=True)
    ]
