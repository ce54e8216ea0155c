"""This module finds the texts and the column of numbers in a table of regression data."""

import math
from dataclasses import replace
from typing import cast

from tmcli.data.cells.numbers import are_mostly_numbers
from tmcli.data.examples import Example, RegressionExample
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import (
    ColumnError,
    Columns,
    columns_from_option,
    group_column,
    named,
    sole_column,
    unassigned_columns,
    values_of,
)
from tmcli.data.schema.further_columns import with_title
from tmcli.data.schema.infer_task import input_columns
from tmcli.data.schema.table_examples import table_examples
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

VALUE_NAMES = frozenset({"value", "score", "similarity", "rating", "y"})
# In a shorter table, the last value could be the sum of the others by chance.
_LEAST_VALUES_FOR_TOTAL = 6


def regression_columns(table: Table, settings: ReadSettings) -> Columns:
    """Return which columns of a regression table hold the input texts and the number to predict.

    They are found from the user's options, or else from the columns' names and values.
    """
    inputs = regression_inputs(table, settings)
    texts = (*inputs.text, inputs.pair)
    label = sole_column(table, _target_candidates(table, texts, settings), "label")
    if label in texts:
        raise ColumnError(f"{table.name}: {label} cannot be both text and label. Name another.")
    group = group_column(table, settings)
    columns = Columns(
        inputs.text,
        label,
        group,
        "regression",
        inputs.pair,
        group_is_named=bool(settings.group_column),
        unused=tuple(name for name in table.columns if name not in (*texts, label, group)),
    )
    return with_title(table, columns, settings)


def regression_inputs(table: Table, settings: ReadSettings) -> Columns:
    """Return which columns of a regression table hold the input: one text, or a pair of texts."""
    columns = input_columns(table, replace(settings, task=None))
    if columns.task == "text-to-text":
        # A source and its translation, with a score for its quality, are a pair here.
        second = sole_column(table, named(table.columns, column_names.TARGET), "pair")
        return replace(columns, pair=second)
    return columns


def regression_examples(table: Table, columns: Columns) -> list[Example]:
    """Return an example for each row of a regression table.

    Raise an error if the last row is a spreadsheet's total, which would dwarf every true target.
    """
    examples = list(table_examples(table, columns))
    values = {
        example.line: example.value
        for example in cast(list[RegressionExample], examples)
        if example.value is not None
    }
    if len(values) >= _LEAST_VALUES_FOR_TOTAL:
        line, last = values.popitem()
        is_outlier = abs(last) > 2 * max(map(abs, values.values()))
        if is_outlier and math.isclose(last, sum(values.values()), rel_tol=1e-3):
            raise InputError(
                f"{table.places.of(line)}: {last:g} is the sum of the numbers above it, so this "
                "row is a total and not an example. Delete the row."
            )
    return examples


def holds_numbers(table: Table, column: str) -> bool:
    """Return whether most of a column's non-blank cells in the table's first rows are numbers."""
    return are_mostly_numbers(values_of(table, column))


def unclaimed_columns(table: Table, settings: ReadSettings) -> list[str]:
    """Return the columns that could still hold the input text or the gold values.

    This leaves out columns whose names suggest ids or predictions, and columns that the user has
    named with an option such as --text-column.
    """
    return [
        name
        for name in unassigned_columns(table, settings)
        if not column_names.is_identifier(name) and not column_names.is_prediction(name)
    ]


def _target_candidates(
    table: Table, texts: tuple[str | None, ...], settings: ReadSettings
) -> list[str]:
    if settings.label_column:
        return columns_from_option(table, settings.label_column, "--label-column")
    free = [name for name in unclaimed_columns(table, settings) if name not in texts]
    numeric = [name for name in free if holds_numbers(table, name)]
    usual = column_names.LABEL | VALUE_NAMES
    # A column of words is the last resort, so that the error gives the line of its first cell.
    return (
        named(numeric, column_names.GOLD) or named(numeric, usual) or numeric or named(free, usual)
    )
