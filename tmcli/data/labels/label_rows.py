"""This module joins the rows of multi-label data that has a row for each label of a text."""

from collections.abc import Sequence
from dataclasses import replace

from tmcli.data.examples import Example, MultiLabelledText
from tmcli.progress import log


def with_label_rows_joined(examples: Sequence[Example], name: str) -> list[Example]:
    """Return one example for each text, with all its labels, if no row has more than one label.

    Otherwise a repeated text is a duplicate, and the examples are returned as they are. `name` is
    the file's name, for the note to the user.
    """
    if any(len(example.labels) > 1 for example in examples):
        return list(examples)
    joined: list[Example] = []
    position: dict[str, int] = {}
    for example in examples:
        index = (
            position.setdefault(example.text, len(joined)) if example.is_complete else len(joined)
        )
        if index == len(joined):
            joined.append(example)
        elif isinstance(first := joined[index], MultiLabelledText):
            joined[index] = replace(
                first, label_set=tuple(sorted({*first.labels, *example.labels}))
            )
    if len(joined) < len(examples):
        log.info(
            f"{name}: {len(examples):,} rows with one label each are joined into {len(joined):,} "
            "texts."
        )
    return joined
