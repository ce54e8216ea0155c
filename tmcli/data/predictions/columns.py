"""This module finds which column holds the gold labels and which holds the predictions.

A wrong guess would print a wrong score, so an ambiguous table is an error.
"""

from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import ColumnError, find_column, group_column, named
from tmcli.errors import listed
from tmcli.settings.data_options import ReadSettings

_LABEL_NAMES = column_names.LABEL | column_names.TAGS
# A run's own predictions have these columns, whose numbers could be mistaken for class numbers.
_PROVENANCE = ("line", "group", "unit")


def gold_column(table: Table, settings: ReadSettings) -> str | None:
    """Return the column of gold labels, or None if it cannot be identified.

    It is the --label-column, the table's only column, or the one with a usual name such as `gold`.
    """
    if settings.label_column:
        return find_column(table, settings.label_column, "--label-column")
    if len(table.columns) == 1:
        return table.columns[0]
    if table.annotators and table.label_columns:
        return table.label_columns[0] if len(table.label_columns) == 1 else None
    candidates = named(table.columns, column_names.GOLD) or named(table.columns, _LABEL_NAMES)
    return candidates[0] if len(candidates) == 1 else None


def scored_group(table: Table, settings: ReadSettings) -> str | None:
    """Return the column that groups related rows for bootstrap confidence intervals, or None.

    Rows with the same value in it are resampled together. It is the --group-column if one was
    given. Otherwise, in a predictions file that tmcli wrote, it is the `unit` column (one id for
    related rows and their duplicates), or the `group` column if the file has no `unit`.
    """
    if settings.group_column:
        return group_column(table, settings)
    if not {"gold", "line", "group"} <= set(table.columns):
        return None
    return "unit" if "unit" in table.columns else "group"


def predicted_column(table: Table, settings: ReadSettings, gold: str | None = None) -> str | None:
    """Return the column of predictions, or None if there is no likely column.

    It is the --predicted-column, or else a column with a name such as `predicted`. Failing that,
    the candidates are a column named like `label` and the columns with similar values. Several
    candidates are an error. `gold` names the column of gold labels, which is not a candidate.
    """
    if settings.predicted_column:
        return find_column(table, settings.predicted_column, "--predicted-column")
    free = [
        name
        for name in table.columns
        if name != gold and column_names.plain(name) not in column_names.GOLD
    ]
    if len(table.columns) == 1:
        candidates = free
    else:
        candidates = [name for name in free if column_names.is_prediction(name)]
    if not candidates:
        candidates = named(free, _LABEL_NAMES)
        if reference := next(iter(candidates), gold):
            candidates += _with_similar_values(
                table, reference, [name for name in free if name not in candidates]
            )
    if len(candidates) > 1:
        raise ColumnError(
            f"{table.name}: {listed(candidates)} could each be the predictions. "
            "Name the right one with --predicted-column."
        )
    return next(iter(candidates), None)


def both_columns(table: Table, settings: ReadSettings) -> tuple[str, str]:
    """Return the gold column and the predicted column of a table that has both.

    They are identified by their names, or else taken to be the last two columns.
    """
    gold = gold_column(table, settings)
    predicted = predicted_column(table, settings, gold)
    if gold and predicted and gold != predicted:
        return gold, predicted
    *others, first, second = table.columns
    fits_last_two = gold in (None, first) and predicted in (None, second)
    other_candidates = (
        _with_similar_values(table, first, others) if table.has_header and not gold else []
    )
    if (
        not fits_last_two
        or other_candidates
        or named([first], column_names.TEXT | column_names.TOKENS)
    ):
        raise ColumnError(
            f"{table.name}: which of {listed(table.columns)} are the gold and predicted labels? "
            "Name them with --label-column and --predicted-column, or give two files."
        )
    return first, second


def _with_similar_values(table: Table, reference: str, columns: list[str]) -> list[str]:
    """Return those of the columns whose values mostly occur in the `reference` column too."""

    def values(column: str) -> list[str]:
        cells = [row[column] for row in table.sample if row.get(column) is not None]
        return [
            str(part) for cell in cells for part in (cell if isinstance(cell, list) else [cell])
        ]

    labels = set(values(reference))
    candidates = [
        name for name in columns if name not in _PROVENANCE and not column_names.is_identifier(name)
    ]
    return [
        name
        for name in candidates
        if sum(value in labels for value in values(name)) > len(values(name)) / 2
    ]
