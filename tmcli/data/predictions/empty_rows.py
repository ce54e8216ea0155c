"""This module aligns predictions with a gold table that has empty rows."""

from dataclasses import replace
from itertools import compress

from tmcli.data.examples import Example
from tmcli.data.formats.detect import Source
from tmcli.data.formats.table import Table


def without_empty_rows(
    gold_source: Source, predicted_source: Source, predicted: list[Example]
) -> tuple[Source, list[Example]]:
    """Return `predicted_source` and `predicted` without the predictions for empty gold rows.

    `predict` writes a prediction even for an empty row, but reading the gold table skips that row.
    Nothing is dropped unless the number of predictions equals the number of rows in the gold table,
    counting the empty ones.
    """
    if not isinstance(gold_source, Table):
        return predicted_source, predicted
    filled = {line for line, _ in gold_source.rows()}
    is_example = [line in filled for line, _ in gold_source.every_row()]
    if len(is_example) != len(predicted):
        return predicted_source, predicted
    if isinstance(predicted_source, Table):
        rows = predicted_source.rows
        predicted_source = replace(predicted_source, rows=lambda: compress(rows(), is_example))
    return predicted_source, list(compress(predicted, is_example))
