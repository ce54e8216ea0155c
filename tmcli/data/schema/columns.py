"""This module finds which columns of a table hold the text, the label and the group.

If the choice is ambiguous, it raises an error and does not guess.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.char_spans import is_span
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import BlankMeaning, ReadSettings
from tmcli.settings.fields import split_joined_names
from tmcli.settings.tasks import TaskName

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{2,4}")
# These hints end the error for a role that several columns could have.
_AMBIGUITY_HINTS = {
    "label": ", or repeat that option if each column holds 0 or 1 for one label",
    "text": ", and for two texts add --pair-column or --task text-to-text",
}


class ColumnError(InputError):
    """This error means that a column is missing, or that its role is ambiguous."""


@dataclass(frozen=True)
class Columns:
    """A `Columns` records the role of each column of a table, and how to read its labels."""

    text: tuple[str, ...]
    """The cells of these columns are joined to make the input text."""
    label: str | None = None
    group: str | None = None
    task: TaskName = "classification"
    pair: str | None = None
    """This column holds the second text of a pair, or the passage of a question."""
    flags: tuple[str, ...] = ()
    """These are the indicator columns of multi-label data that has one 0/1 column for each label.

    `label` then holds all their names, as a row of CSV.
    """
    separators: tuple[str, ...] = ()
    """These strings separate the labels within one cell of multi-label data."""
    blank_means: BlankMeaning | None = None
    """This says whether a blank label means that none applies, or that the row is unlabelled."""
    is_gold: bool = True
    """This is true if the label column holds gold labels, and false if it holds predictions."""
    holds_tokens: bool = False
    """This is true if the text column holds lists of words."""
    holds_spans: bool = False
    """This is true if the label column holds entities as character offsets."""
    group_is_named: bool = False
    """This is true if the user named the group column with --group-column."""
    unused: tuple[str, ...] = ()

    def __str__(self) -> str:
        roles = {
            "text": " + ".join(self.text),
            "pair": self.pair,
            "label": self.label,
            "group": self.group,
        }
        used = ", ".join(f"{role} = {listed([name])}" for role, name in roles.items() if name)
        return used + (f" (not used: {listed(self.unused, 6)})" if self.unused else "")


def group_column(table: Table, settings: ReadSettings) -> str | None:
    """Return the column that identifies each row's document, if there is one.

    That is the first column that --group-column names, or else the one that the format defines.
    """
    named_groups = columns_from_option(table, settings.group_column, "--group-column")
    return named_groups[0] if named_groups else table.group_column


def columns_from_option(table: Table, wanted: str | None, option: str) -> list[str]:
    """Return the table's columns that a repeatable option such as --group-column names.

    `wanted` is the option's value, which holds the names as one row of CSV.
    """
    if not wanted:
        return []
    exact_matches = named(table.columns, {column_names.plain(wanted)})
    parts = [wanted] if exact_matches else split_joined_names(wanted)
    return list(dict.fromkeys(find_column(table, part, option) for part in parts))


def label_candidates(table: Table, text: tuple[str, ...], settings: ReadSettings) -> list[str]:
    """Return the columns that could hold the labels, given the `text` columns.

    A column that the user named comes first, then columns with a usual name, and last those whose
    values look like labels. Only the first of these kinds that the table has is returned.
    """
    if settings.label_column:
        return [find_column(table, settings.label_column, "--label-column")]
    if table.label_columns:
        return table.label_columns
    groups = columns_from_option(table, settings.group_column, "--group-column")
    free = [name for name in table.columns if name not in (*text, *groups, table.group_column)]
    if gold := named(free, column_names.GOLD):
        return gold
    if holds_tokens(table, text[0]):
        if tags := named(free, column_names.TAGS):
            return tags
        return [name for name in free if holds_tokens(table, name)]
    spans = [name for name in free if holds_spans(table, name)]
    if spans and settings.task in (None, "tagging"):
        classes = [name for name in named(free, column_names.LABEL) if could_be_label(table, name)]
        return spans + [name for name in classes if name not in spans and not settings.task]
    free = [name for name in free if name not in spans]
    if usual := named(free, column_names.LABEL):
        return usual
    is_multi_label = settings.label_separator or settings.task == "multi-label"
    plural = named(free, column_names.MULTI_LABEL)
    if label_sets := [name for name in plural if is_multi_label or holds_tokens(table, name)]:
        return label_sets
    if class_numbers := [name for name in free if name in table.class_names]:
        return class_numbers
    if recurring := [name for name in free if could_be_label(table, name)]:
        return recurring
    return [
        name
        for name in free
        if holds_tokens(table, name) and not named([name], column_names.TOKENS)
    ]


def text_columns(table: Table, settings: ReadSettings) -> tuple[str, ...]:
    """Return the columns that hold the input text: those that the user named, or else inferred."""
    if settings.text_column:
        return tuple(find_column(table, name, "--text-column") for name in settings.text_column)
    if not table.has_header and table.class_names:
        return tuple(table.columns[1:])
    tokens = [
        name for name in named(table.columns, column_names.TOKENS) if holds_tokens(table, name)
    ]
    if (
        tokens
        and settings.task in (None, "tagging")
        and not _is_labelled_with_spans(table, settings)
    ):
        return (sole_column(table, tokens, "text"),)
    free = unassigned_columns(table, settings)
    return (
        sole_column(
            table, named(free, column_names.TEXT) or likeliest_text_columns(table, free), "text"
        ),
    )


def unassigned_columns(table: Table, settings: ReadSettings) -> list[str]:
    """Return the table's columns that no option names as the text, pair, label or group."""
    requested = (
        *settings.text_column,
        settings.pair_column,
        settings.label_column,
        settings.group_column,
        *split_joined_names(settings.group_column),
    )
    taken = {column_names.plain(name) for name in requested if name}
    return [
        name
        for position, name in enumerate(table.columns, start=1)
        if not {column_names.plain(name), str(position)} & taken
    ]


def likeliest_text_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Return those of the columns whose values look most like running text.

    Columns whose values rarely recur are preferred, and among those, columns with spaces.
    """
    candidates = [name for name in columns if could_be_text(table, name)]
    candidates = [name for name in candidates if not could_be_label(table, name)] or candidates
    return [name for name in candidates if has_spaces(table, name)] or candidates


def find_column(table: Table, wanted: str, option: str) -> str:
    """Return the column that has the name `wanted`, or is at that position, counted from 1.

    If there is none, the error tells the user to correct `option`.
    """
    if wanted in table.columns:
        return wanted
    if len(matches := named(table.columns, {column_names.plain(wanted)})) == 1:
        return matches[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(table.columns):
        return table.columns[int(wanted) - 1]
    raise ColumnError(
        f"{table.name} has no column {wanted!r}. Its columns are {listed(table.columns, 30)}. "
        f"Give {option} one of these, or a position from 1."
    )


def named(columns: Sequence[str], names: Collection[str]) -> list[str]:
    """Return the columns whose names, ignoring case and spacing, are among `names`."""
    return [column for column in columns if column_names.plain(column) in names]


def sole_column(table: Table, candidates: list[str], role: str) -> str:
    """Return the one candidate column for a role such as "text". Refuse none, or several."""
    if len(candidates) == 1:
        return candidates[0]
    if not table.sample:
        raise InputError(f"{table.name} has no rows. Give a file with a row for each text.")
    if candidates:
        cause = f"{listed(candidates)} could each be the {role}"
        hint = _AMBIGUITY_HINTS.get(role, "")
    else:
        cause = f"no column looks like the {role}"
        hint = ""
    raise ColumnError(
        f"{table.name}: {cause}. Its columns are {listed(table.columns, 30)}. "
        f"Name the right one with --{role}-column{hint}."
    )


def values_of(table: Table, column: str) -> list[str]:
    """Return a column's values in the table's first rows as strings, without the blank ones."""
    cells = (row.get(column) for row in table.sample)
    return [str(cell).strip() for cell in cells if cell not in (None, []) and str(cell).strip()]


def holds_tokens(table: Table, column: str) -> bool:
    """Return whether a column holds lists of plain values, such as words or their tags."""
    lists = _list_cells(table, column)
    return bool(lists) and not any(isinstance(item, dict | list) for cell in lists for item in cell)


def holds_spans(table: Table, column: str) -> bool:
    """Return whether a column holds lists of entity spans.

    If all its lists are empty, the column's name decides.
    """
    lists = _list_cells(table, column)
    if any(lists):
        return any(is_span(cell[0]) for cell in lists if cell)
    return bool(lists) and column_names.plain(column) in column_names.SPANS


def _is_labelled_with_spans(table: Table, settings: ReadSettings) -> bool:
    """Return whether the labels are character spans, so that the raw text must be the input.

    Offsets refer to the raw text, so a column of words is the input only if it has its own tags.
    """
    if settings.label_column:
        return holds_spans(table, find_column(table, settings.label_column, "--label-column"))
    tags = [name for name in named(table.columns, column_names.TAGS) if holds_tokens(table, name)]
    return not tags and any(holds_spans(table, name) for name in table.columns)


def _list_cells(table: Table, column: str) -> list[list]:
    """Return the cells of a column that are lists, from the table's first rows."""
    return [cell for row in table.sample if isinstance(cell := row.get(column), list)]


def has_spaces(table: Table, column: str) -> bool:
    """Return whether most values of a column contain a space."""
    values = values_of(table, column)
    return sum(" " in value for value in values) > len(values) / 2


def could_be_text(table: Table, column: str) -> bool:
    """Return whether most values of a column have letters, and its name suggests no id or label."""
    values = values_of(table, column)
    if any(isinstance(row.get(column), dict | list) for row in table.sample):
        return False
    has_letters = sum(any(map(str.isalpha, value)) for value in values) > len(values) / 2
    return (
        has_letters
        and not column_names.is_identifier(column)
        and column_names.plain(column) not in column_names.LABEL
    )


def could_be_label(table: Table, column: str) -> bool:
    """Return whether a column's values recur as classes do, and are neither dates nor ids."""
    values = values_of(table, column)
    recurs = 1 < len(set(values)) <= len(values) / 2
    return recurs and not (is_dated(table, column) or column_names.is_identifier(column))


def is_dated(table: Table, column: str) -> bool:
    """Return whether most cells of the column are dates."""
    values = values_of(table, column)
    return sum(map(bool, map(_DATE.match, values))) > len(values) / 2
