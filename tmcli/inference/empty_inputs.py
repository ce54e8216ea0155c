"""What is answered for an input with no text."""

from collections.abc import Sequence

from tmcli.tasks.base import RawInput, Record, Task


def null_where_empty(
    task: Task, inputs: Sequence[RawInput], records: Sequence[Record]
) -> list[Record]:
    """Return the records with null for each part of the answer to an empty input.

    A model gives an answer even then, such as the commonest class, and it would pass for real.
    """
    of_the_input = {*task.input_keys, "tokens"}
    return [
        {key: value if key in of_the_input else None for key, value in record.items()}
        if task.is_empty(raw)
        else record
        for raw, record in zip(inputs, records, strict=True)
    ]
