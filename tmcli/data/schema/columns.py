"""Which column of a table is the text, and which the label. Doubt is an error, never a guess."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.char_spans import is_span
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import BlankMeaning, ReadSettings
from tmcli.settings.fields import as_several
from tmcli.settings.tasks import TaskName

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{2,4}")
_OR_ELSE = {
    "label": ", or repeat that if each is a label's 0 or 1",
    "text": ", and for two texts add --pair-column or --task text-to-text",
}


class ColumnError(InputError):
    """A column is missing, or its role is in doubt."""


@dataclass(frozen=True)
class Columns:
    text: tuple[str, ...]
    label: str | None = None
    group: str | None = None
    task: TaskName = "classification"
    pair: str | None = None
    flags: tuple[str, ...] = ()
    """Where each label has a column. `label` then names them all."""
    separators: tuple[str, ...] = ()
    blank_means: BlankMeaning | None = None
    is_gold: bool = True
    holds_tokens: bool = False
    holds_spans: bool = False
    group_is_named: bool = False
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
    """Return the column that marks documents: the first that --group-column names, if any."""
    named_groups = asked_for(table, settings.group_column, "--group-column")
    return named_groups[0] if named_groups else table.group_column


def asked_for(table: Table, wanted: str | None, option: str) -> list[str]:
    """Return the columns that a repeatable option names. It keeps them as a row of CSV."""
    if not wanted:
        return []
    is_one = named(table.columns, {column_names.plain(wanted)})
    parts = [wanted] if is_one else as_several(wanted)
    return [*dict.fromkeys(find(table, part, option) for part in parts)]


def label_candidates(table: Table, text: tuple[str, ...], settings: ReadSettings) -> list[str]:
    """The column that the user named, else those with a usual name, else those that look right."""
    if settings.label_column:
        return [find(table, settings.label_column, "--label-column")]
    if table.label_columns:
        return table.label_columns
    groups = asked_for(table, settings.group_column, "--group-column")
    free = [name for name in table.columns if name not in (*text, *groups, table.group_column)]
    if gold := named(free, column_names.GOLD):
        return gold
    if holds_tokens(table, text[0]):
        return named(free, column_names.TAGS) or [
            name for name in free if holds_tokens(table, name)
        ]
    spans = [name for name in free if holds_spans(table, name)]
    if spans and settings.task in (None, "tagging"):
        classes = [name for name in named(free, column_names.LABEL) if could_be_label(table, name)]
        return spans + [name for name in classes if name not in spans and not settings.task]
    free = [name for name in free if name not in spans]
    may_be_several = settings.label_separator or settings.task == "multi-label"
    return (
        named(free, column_names.LABEL)
        or [
            name
            for name in named(free, column_names.SEVERAL)
            if may_be_several or holds_tokens(table, name)
        ]
        or [name for name in free if name in table.class_names]
        or [name for name in free if could_be_label(table, name)]
        or [
            name
            for name in free
            if holds_tokens(table, name) and not named([name], column_names.TOKENS)
        ]
    )


def text_columns(table: Table, settings: ReadSettings) -> tuple[str, ...]:
    if settings.text_column:
        return tuple(find(table, name, "--text-column") for name in settings.text_column)
    if not table.has_header and table.class_names:
        return tuple(table.columns[1:])
    tokens = [
        name for name in named(table.columns, column_names.TOKENS) if holds_tokens(table, name)
    ]
    if tokens and settings.task in (None, "tagging") and not _spans_win(table, settings):
        return (only(table, tokens, "text"),)
    free = free_columns(table, settings)
    return (only(table, named(free, column_names.TEXT) or worded(table, free), "text"),)


def free_columns(table: Table, settings: ReadSettings) -> list[str]:
    """Those that no option names."""
    asked = (
        *settings.text_column,
        settings.pair_column,
        settings.label_column,
        settings.group_column,
        *as_several(settings.group_column),
    )
    taken = {column_names.plain(name) for name in asked if name}
    return [
        name
        for position, name in enumerate(table.columns, start=1)
        if not {column_names.plain(name), str(position)} & taken
    ]


def worded(table: Table, columns: Sequence[str]) -> list[str]:
    """Those that look most like texts."""
    found = [name for name in columns if could_be_text(table, name)]
    found = [name for name in found if not could_be_label(table, name)] or found
    return [name for name in found if has_spaces(table, name)] or found


def find(table: Table, wanted: str, option: str) -> str:
    """The column with this name, or at this position from 1."""
    if wanted in table.columns:
        return wanted
    if len(alike := named(table.columns, {column_names.plain(wanted)})) == 1:
        return alike[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(table.columns):
        return table.columns[int(wanted) - 1]
    raise ColumnError(
        f"{table.name} has no column {wanted!r}. Its columns are {listed(table.columns, 30)}. "
        f"Give {option} one of these, or a position from 1."
    )


def named(columns: Sequence[str], usual: Collection[str]) -> list[str]:
    return [column for column in columns if column_names.plain(column) in usual]


def only(table: Table, found: list[str], role: str) -> str:
    if len(found) == 1:
        return found[0]
    if not table.sample:
        raise InputError(f"{table.name} has no rows. Give a file with a row for each text.")
    cause = (
        f"{listed(found)} could each be the {role}" if found else f"no column looks like the {role}"
    )
    raise ColumnError(
        f"{table.name}: {cause}. Its columns are {listed(table.columns, 30)}. "
        f"Name the right one with --{role}-column" + _OR_ELSE.get(role, "") * (len(found) > 1) + "."
    )


def values_of(table: Table, column: str) -> list[str]:
    cells = (row.get(column) for row in table.sample)
    return [str(cell).strip() for cell in cells if cell not in (None, []) and str(cell).strip()]


def holds_tokens(table: Table, column: str) -> bool:
    """Whether its cells are lists of plain values: words, or their tags."""
    lists = _lists(table, column)
    return bool(lists) and not any(isinstance(item, dict | list) for cell in lists for item in cell)


def holds_spans(table: Table, column: str) -> bool:
    lists = _lists(table, column)
    if any(lists):
        return any(is_span(cell[0]) for cell in lists if cell)
    return bool(lists) and column_names.plain(column) in column_names.SPANS


def _spans_win(table: Table, settings: ReadSettings) -> bool:
    """Offsets count in the text, so ready tokens serve only where they have tags of their own."""
    if settings.label_column:
        return holds_spans(table, find(table, settings.label_column, "--label-column"))
    tags = [name for name in named(table.columns, column_names.TAGS) if holds_tokens(table, name)]
    return not tags and any(holds_spans(table, name) for name in table.columns)


def _lists(table: Table, column: str) -> list[list]:
    return [cell for row in table.sample if isinstance(cell := row.get(column), list)]


def has_spaces(table: Table, column: str) -> bool:
    values = values_of(table, column)
    return sum(" " in value for value in values) > len(values) / 2


def could_be_text(table: Table, column: str) -> bool:
    values = values_of(table, column)
    if any(isinstance(row.get(column), dict | list) for row in table.sample):
        return False
    worded = sum(any(map(str.isalpha, value)) for value in values) > len(values) / 2
    return (
        worded
        and not column_names.is_identifier(column)
        and column_names.plain(column) not in column_names.LABEL
    )


def could_be_label(table: Table, column: str) -> bool:
    values = values_of(table, column)
    recurs = 1 < len(set(values)) <= len(values) / 2
    return recurs and not (is_dated(table, column) or column_names.is_identifier(column))


def is_dated(table: Table, column: str) -> bool:
    """Return whether most cells of the column are dates."""
    values = values_of(table, column)
    return sum(map(bool, map(_DATE.match, values))) > len(values) / 2
