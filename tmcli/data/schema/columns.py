"""This module finds which columns of a table hold the text, the label and the document id.

If the choice is ambiguous, it raises an error and does not guess.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tmcli.data.cells.serialized_cells import is_serialized
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.spans.spellings import is_span, span_items
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import BlankMeaning, OffsetUnit, ReadSettings
from tmcli.settings.fields import split_joined_names
from tmcli.settings.tasks import TaskName

_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./]\d\d?[./]\d{2,4}")
_DAY_OR_MONTH = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# This matches a whole cell such as `Mon Apr 06 22:19:45 PDT 2009` or `2024/03/01 9:00 AM GMT+1`.
_TIMESTAMP = re.compile(
    r"(?=.*\d:\d\d|.*\d{4})"
    rf"(?:{_DAY_OR_MONTH}[a-z]{{0,6}}|UTC|[A-Z]{{2,3}}T|[AP]M|[ap]m|[-+\d\s.,:/TZ])++"
)
# A column with no name is an overflow if at most this share of its cells is filled.
_MOST_OVERFLOW_SHARE = 0.25
# These hints end the error for a role that several columns could have.
_AMBIGUITY_HINTS = {
    "label": ", or repeat that option if each column holds 0 or 1 for one label",
    "text": ", and for two texts add --pair-column or --task text-to-text",
}


class ColumnError(InputError):
    """This error means that a needed column is missing, or that several columns could be it."""


@dataclass(frozen=True)
class Columns:
    """A `Columns` records which columns of a table hold the text, the label and the document id.

    It also records the task, and how the label cells are to be parsed.
    """

    text: tuple[str, ...]
    """The cells of these columns are joined to make the input text."""
    label: str | None = None
    group: str | None = None
    task: TaskName = "classification"
    pair: str | None = None
    """This column holds the second text of a pair, or the passage of a question."""
    flags: tuple[str, ...] = ()
    """These are the label columns of multi-label data that has one 0/1 column for each label.

    When there are any, the `label` field holds their names joined with commas.
    """
    name_columns: tuple[str, ...] = ()
    """These are the label columns of multi-label data that has one label's name in each column."""
    separators: tuple[str, ...] = ()
    """These strings separate the labels within one cell of multi-label data."""
    blank_means: BlankMeaning | None = None
    """This says whether a blank label cell means "no label applies" or "not labelled yet"."""
    is_gold: bool = True
    """This is true if the label column holds gold labels, and false if it holds predictions."""
    holds_tokens: bool = False
    """This is true if the text column holds lists of words."""
    holds_spans: bool = False
    """This is true if the label column holds entities as character offsets."""
    offset_unit: OffsetUnit | None = "characters"
    """This is the unit of those offsets. If it is None, it is detected from the whole file."""
    keeps_longest_span: bool = False
    """This is true if the longest of overlapping entities is read. Otherwise they are an error."""
    group_is_named: bool = False
    """This is true if the `group` column was chosen with --group-column, and not detected."""
    unused: tuple[str, ...] = ()

    def __str__(self) -> str:
        roles = {
            "text": " + ".join(self.text),
            "pair": self.pair,
            "label": " + ".join(self.name_columns) or self.label,
            "group": self.group,
        }
        used = ", ".join(f"{role} = {listed([name])}" for role, name in roles.items() if name)
        return used + (f" (not used: {listed(self.unused, 6)})" if self.unused else "")


def group_column(table: Table, settings: ReadSettings) -> str | None:
    """Return the column that identifies each row's document, or None if there is none.

    It is the first column given with --group-column, or else the file format's own document column.
    """
    named_groups = columns_from_option(table, settings.group_column, "--group-column")
    return named_groups[0] if named_groups else table.group_column


def columns_from_option(table: Table, wanted: str | None, option: str) -> list[str]:
    """Return the table's columns that the user chose with an option such as --group-column.

    `wanted` is the option's value: column names or positions, joined with commas as in CSV.
    `option` is the option's name, for error messages.
    """
    if not wanted:
        return []
    exact_matches = named(table.columns, {column_names.plain(wanted)})
    parts = [wanted] if exact_matches else split_joined_names(wanted)
    return list(dict.fromkeys(find_column(table, part, option) for part in parts))


def label_candidates(table: Table, text: tuple[str, ...], settings: ReadSettings) -> list[str]:
    """Return the columns that could hold the labels, given that the `text` columns hold the input.

    If --label-column was given, only that column is returned. Otherwise columns are sought by a
    usual name such as `label`, and failing that, by values that look like labels.
    """
    if settings.label_column:
        return [find_column(table, settings.label_column, "--label-column")]
    if table.label_columns:
        return _suiting_task(table, table.label_columns, settings.task) or table.label_columns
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
        if settings.task or any(values_of(table, name) for name in spans) or not classes:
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


def _suiting_task(table: Table, columns: list[str], task: TaskName | None) -> list[str]:
    """Return those of the label `columns` that hold spans for tagging, and the others otherwise."""
    if task is None:
        return columns
    return [name for name in columns if holds_spans(table, name) == (task == "tagging")]


def text_columns(table: Table, settings: ReadSettings) -> tuple[str, ...]:
    """Return the columns that hold the input text, from --text-column or else by inference."""
    if settings.text_column:
        return tuple(find_column(table, name, "--text-column") for name in settings.text_column)
    if table.text_column:
        return (table.text_column,)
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
    usual = [name for name in named(free, column_names.TEXT) if not holds_spans(table, name)]
    if table.annotators and "text" in usual:
        # A column such as `comment` is then the annotators' own.
        usual = ["text"]
    candidates = usual or likeliest_text_columns(table, free)
    if len(candidates) == 2 and len(titles := named(candidates, column_names.TITLE)) == 1:
        # A title is joined to the text later, for those tasks that allow it.
        candidates.remove(titles[0])
    return (sole_column(table, candidates, "text"),)


def unassigned_columns(table: Table, settings: ReadSettings) -> list[str]:
    """Return the columns that the user has not given a role with an option.

    The options are --text-column, --pair-column, --label-column, --group-column and --time-column.
    """
    requested = (
        *settings.text_column,
        settings.pair_column,
        settings.label_column,
        settings.group_column,
        settings.time_column,
        *split_joined_names(settings.group_column),
    )
    taken = {column_names.plain(name) for name in requested if name}
    return [
        name
        for position, name in enumerate(table.columns, start=1)
        if not {column_names.plain(name), str(position)} & taken
    ]


def likeliest_text_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Return those of `columns` whose values look most like running text.

    Columns of mostly distinct values are preferred, and among them, those whose values have spaces.
    """
    candidates = [name for name in columns if could_be_text(table, name)]
    candidates = [name for name in candidates if len(set(values_of(table, name))) > 1] or candidates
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
    """Return those of `columns` that are in `names`, after converting each to snake case.

    For example, the column `Gold Label` matches the name `gold_label`.
    """
    return [column for column in columns if column_names.plain(column) in names]


def sole_column(table: Table, candidates: list[str], role: str) -> str:
    """Return the only column in `candidates`, or raise an error if there are none or several.

    `role`, such as "text" or "label", tells the user in that error which column was sought.
    """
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
    if not lists and column_names.plain(column) in column_names.TOKENS:
        values = values_of(table, column)
        return sum(map(is_serialized, values)) > len(values) / 2
    return bool(lists) and not any(isinstance(item, dict | list) for cell in lists for item in cell)


def holds_spans(table: Table, column: str) -> bool:
    """Return whether a column holds lists of entity spans, such as `[[0, 4, "LOC"]]`.

    A column of empty lists counts only if it has a usual name for spans, such as `entities`.
    """
    lists = []
    for row in table.sample:
        with suppress(BadRow):
            if isinstance(cell := span_items(row.get(column), column), list):
                if cell and is_span(cell[0]):
                    return True
                lists.append(cell)
    if any(lists):
        return False
    is_for_spans = table.usual_offset_unit is not None and column in table.label_columns
    return bool(lists) and (is_for_spans or column_names.plain(column) in column_names.SPANS)


def _is_labelled_with_spans(table: Table, settings: ReadSettings) -> bool:
    """Return whether the table's labels are entity spans given as character offsets.

    If --label-column was given, only that column is examined. Otherwise the result is False for a
    table that also has a column of per-word tags.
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
    if column_names.is_written_by_tmcli(column):
        return False
    if is_overflow(table, column) or _are_timestamps(values) or holds_spans(table, column):
        return False
    has_letters = sum(any(map(str.isalpha, value)) for value in values) > len(values) / 2
    return (
        has_letters
        and not column_names.is_identifier(column)
        and column_names.without_number(column) not in column_names.LABEL
    )


def could_be_label(table: Table, column: str) -> bool:
    """Return whether a column could hold classes: its values repeat, and are not dates or ids."""
    values = values_of(table, column)
    recurs = 1 < len(set(values)) <= len(values) / 2
    if not recurs or is_overflow(table, column):
        return False
    return not (is_dated(table, column) or column_names.is_identifier(column))


def is_overflow(table: Table, column: str) -> bool:
    """Return whether a column has no name in the header and few values, which spilled into it."""
    is_unnamed = (
        table.has_header and not table.is_json and column == str(table.columns.index(column) + 1)
    )
    return is_unnamed and len(values_of(table, column)) <= _MOST_OVERFLOW_SHARE * len(table.sample)


def is_dated(table: Table, column: str) -> bool:
    """Return whether most cells of the column are dates."""
    values = values_of(table, column)
    return sum(map(bool, map(_DATE.match, values))) > len(values) / 2 or _are_timestamps(values)


def _are_timestamps(values: list[str]) -> bool:
    return sum(bool(_TIMESTAMP.fullmatch(value[:60])) for value in values) > len(values) / 2
