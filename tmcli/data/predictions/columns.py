"""Which column is gold and which is predicted. A wrong guess would print a wrong score."""

from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import ColumnError, find, group_column, named
from tmcli.errors import listed
from tmcli.settings.data_options import ReadSettings

_USUAL = column_names.LABEL | column_names.TAGS
# A run's own predictions carry these, whose numbers could pass for class numbers.
_PROVENANCE = ("line", "group", "unit")


def gold_column(table: Table, settings: ReadSettings) -> str | None:
    """None where no name settles it."""
    if settings.label_column:
        return find(table, settings.label_column, "--label-column")
    found = named(table.columns, column_names.GOLD) or named(table.columns, _USUAL)
    found = table.columns if len(table.columns) == 1 else found
    return found[0] if len(found) == 1 else None


def scored_group(table: Table, settings: ReadSettings) -> str | None:
    """Return the column whose rows are resampled together. A run's own predictions have one."""
    if settings.group_column:
        return group_column(table, settings)
    if not {"gold", "line", "group"} <= set(table.columns):
        return None
    return "unit" if "unit" in table.columns else "group"


def predicted_column(table: Table, settings: ReadSettings, gold: str | None = None) -> str | None:
    """None where no name settles it. A column called `label` may be a copy of the gold one."""
    if settings.predicted_column:
        return find(table, settings.predicted_column, "--predicted-column")
    free = [
        name
        for name in table.columns
        if name != gold and column_names.plain(name) not in column_names.GOLD
    ]
    found = free if len(table.columns) == 1 else [*filter(column_names.is_prediction, free)]
    if not found:
        found = named(free, _USUAL)
        if model := next(iter(found), gold):
            found += _alike(table, model, [name for name in free if name not in found])
    if len(found) > 1:
        raise ColumnError(
            f"{table.name}: {listed(found)} could each be the predictions. "
            "Name the right one with --predicted-column."
        )
    return next(iter(found), None)


def both_columns(table: Table, settings: ReadSettings) -> tuple[str, str]:
    """By their names, or else the last two."""
    gold = gold_column(table, settings)
    predicted = predicted_column(table, settings, gold)
    if gold and predicted and gold != predicted:
        return gold, predicted
    *others, first, second = table.columns
    in_place = gold in (None, first) and predicted in (None, second)
    rivals = _alike(table, first, others) if table.has_header and not gold else []
    if not in_place or rivals or named([first], column_names.TEXT | column_names.TOKENS):
        raise ColumnError(
            f"{table.name}: which of {listed(table.columns)} are the gold and predicted labels? "
            "Name them with --label-column and --predicted-column, or give two files."
        )
    return first, second


def _alike(table: Table, model: str, columns: list[str]) -> list[str]:
    """The columns whose values are mostly labels that `model` has."""

    def values(column: str) -> list[str]:
        cells = [row[column] for row in table.sample if row.get(column) is not None]
        return [
            str(part) for cell in cells for part in (cell if isinstance(cell, list) else [cell])
        ]

    labels = set(values(model))
    candidates = [
        name for name in columns if name not in _PROVENANCE and not column_names.is_identifier(name)
    ]
    return [
        name
        for name in candidates
        if sum(value in labels for value in values(name)) > len(values(name)) / 2
    ]
