"""Lining up predictions with a gold table that has empty rows."""

from dataclasses import replace
from itertools import compress

from tmcli.data.examples import Example
from tmcli.data.formats.detect import Source
from tmcli.data.formats.table import Table


def without_empty_rows(
    gold: Source, theirs: Source, predicted: list[Example]
) -> tuple[Source, list[Example]]:
    """Drop the predictions for the gold table's empty rows, if there is one for every row.

    `predict` writes a record for an empty row, which is no example on the gold side.
    """
    if not isinstance(gold, Table):
        return theirs, predicted
    filled = {line for line, _ in gold.rows()}
    is_example = [line in filled for line, _ in gold.every_row()]
    if len(is_example) != len(predicted):
        return theirs, predicted
    if isinstance(theirs, Table):
        rows = theirs.rows
        theirs = replace(theirs, rows=lambda: compress(rows(), is_example))
    return theirs, [*compress(predicted, is_example)]
