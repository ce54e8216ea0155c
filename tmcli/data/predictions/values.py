"""This module detects regression data for the `score` command, and finds its gold column."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tmcli.data.cells.numbers import are_mostly_numbers
from tmcli.data.cells.values import label_of
from tmcli.data.formats.detect import ConllFile, Source, TextFile, open_file
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import read_lines
from tmcli.data.predictions.columns import gold_column, predicted_column, scored_group
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import (
    ColumnError,
    Columns,
    could_be_text,
    sole_column,
    values_of,
)
from tmcli.data.schema.infer_task import choose_columns
from tmcli.data.schema.label_checks import are_continuous, may_name_classes, whole_numbers
from tmcli.data.schema.regression import (
    VALUE_NAMES,
    holds_numbers,
    regression_columns,
    unclaimed_columns,
)
from tmcli.errors import InputError
from tmcli.progress import silently
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import split_joined_names


def is_regression(gold: Source, predicted: Path | None, settings: ReadSettings) -> bool:
    """Return whether the gold values and the predictions should be scored as regression.

    They should if the predictions are in a column that `predict` writes for regression, such as
    `predicted_value`, or if the gold values are continuous numbers. If both the gold values and the
    predictions are whole numbers, they are taken for class ids, unless the gold column's name
    suggests a quantity, as `price` does. `predicted` is None if `gold` holds the predictions too.
    """
    if isinstance(gold, Table) and predicted is None and _has_predicted_values(gold):
        return True
    column, cells = _gold_numbers(gold, settings)
    if not cells:
        return False
    theirs = gold if predicted is None else open_values(predicted, settings)
    if isinstance(theirs, Table) and _has_predicted_values(theirs):
        return True
    if isinstance(theirs, Table) and "predicted_label" in theirs.columns:
        return False
    if not are_continuous(Counter(cells)):
        return False
    may_be_ids = len(whole_numbers(cells)) == len(cells) and may_name_classes(column)
    return not (may_be_ids and _predicts_whole_numbers(theirs, settings))


def _gold_numbers(gold: Source, settings: ReadSettings) -> tuple[str, list[str]]:
    """Return the name of the gold column, and a list of its non-blank cells.

    The list is empty if no gold column is found, or if the column does not hold mostly numbers.
    """
    if not isinstance(gold, Table):
        lines = _filled_lines(gold, settings)
        return "1", lines if are_mostly_numbers(lines) else []
    column = _gold_column(gold, settings)
    if column is None or column in gold.class_names or not holds_numbers(gold, column):
        return "", []
    cells = (label_of(row.get(column), None, gold.places.of(line)) for line, row in gold.rows())
    return column, list(filter(None, cells))


def _predicts_whole_numbers(source: Source, settings: ReadSettings) -> bool:
    """Return whether the first predictions in a file are all whole numbers."""
    if not isinstance(source, Table):
        cells = _filled_lines(source, settings)
    else:
        column = predicted_column(source, settings) or source.columns[-1]
        cells = [str(cell) for cell in values_of(source, column)]
    return len(whole_numbers(cells)) == len(cells)


def _filled_lines(source: TextFile | ConllFile, settings: ReadSettings) -> list[str]:
    return [line.strip() for line in read_lines(source.path, settings.encoding) if line.strip()]


def open_values(path: Path, settings: ReadSettings) -> Source:
    """Open a file of predicted numbers. A first line such as `score` or `value` is its header."""
    # The names that the settings ask for are known to be a header, whatever their role.
    names = (*VALUE_NAMES, settings.predicted_column or "")
    return open_file(path, settings.for_other_file(text_column=names))


def gold_value_columns(table: Table, settings: ReadSettings) -> Columns:
    """Find the column of gold numbers in a table, and its text columns if it has any."""
    group = scored_group(table, settings)
    if settings.text_column or any(could_be_text(table, name) for name in table.columns):
        with suppress(ColumnError):
            columns = regression_columns(table, settings)
            return replace(columns, group=group or columns.group)
    label = gold_column(table, settings) or sole_column(table, _unclaimed(table, settings), "label")
    return Columns((), label, group, "regression")


def _has_predicted_values(table: Table) -> bool:
    """Return whether the table looks like the output of `predict` for a regression model.

    That output has a `predicted_value` column or, in JSON, `text` and `value` but no `label`.
    """
    is_record = {"text", "value"} <= set(table.columns) and table.is_json
    return "predicted_value" in table.columns or (is_record and "label" not in table.columns)


def _gold_column(table: Table, settings: ReadSettings) -> str | None:
    """Return the name of the column of gold labels or numbers, or None if it is ambiguous."""
    if len(split_joined_names(settings.label_column)) > 1:
        return None
    if column := gold_column(table, settings):
        return column
    unclaimed = _unclaimed(table, settings)
    if any(could_be_text(table, name) for name in unclaimed):
        others = [name for name in table.columns if not column_names.is_prediction(name)]
        # The reader that follows says in its own words what is wrong with the columns.
        with suppress(InputError), silently():
            return choose_columns(replace(table, columns=others), settings).label
    numeric = [name for name in unclaimed if holds_numbers(table, name)]
    return numeric[0] if len(numeric) == len(unclaimed) == 1 else None


def _unclaimed(table: Table, settings: ReadSettings) -> list[str]:
    """Return the columns that could hold the input or the gold values, not --predicted-column."""
    columns = unclaimed_columns(table, settings)
    return [name for name in columns if name != settings.predicted_column]
