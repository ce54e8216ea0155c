"""This module finds the columns that go with a chosen one: a text's title, or further labels."""

import re
from dataclasses import replace

from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import Columns, could_be_label, could_be_text, named
from tmcli.settings.data_options import ReadSettings

# This matches the end of `Labels (5)`, as tmcli numbers a repeated name, and of pandas' `Labels.1`.
_REPEAT = re.compile(r" \(\d+\)$|\.\d+$")


def with_title(table: Table, columns: Columns, settings: ReadSettings) -> Columns:
    """Return `columns` with an unused title, such as an email's `subject`, put before the text."""
    if settings.text_column or table.text_column or columns.pair or len(columns.text) != 1:
        return columns
    titles = [
        name
        for name in named(columns.unused, column_names.TITLE)
        if could_be_text(table, name) and not could_be_label(table, name) and name != columns.group
    ]
    unused = tuple(name for name in columns.unused if name not in titles)
    return replace(columns, text=(*titles, *columns.text), unused=unused)


def label_name_columns(table: Table, label: str, settings: ReadSettings) -> tuple[str, ...]:
    """Return the columns that each name one of a row's labels, starting from the column `label`.

    Jira exports several columns called `Labels`, and people type `label1` and `label2`. The result
    is () if the table has no such columns.
    """
    if settings.task not in (None, "multi-label"):
        return ()
    repeats = [name for name in table.columns if _REPEAT.sub("", name) == _REPEAT.sub("", label)]
    rows = [{str(row.get(name) or "").strip() for name in repeats} - {""} for row in table.sample]
    if len(repeats) > 1 and (settings.task or any(len(labels) > 1 for labels in rows)):
        return tuple(repeats)
    stem = column_names.without_number(label)
    numbered = [
        name for name in table.columns if stem and column_names.without_number(name) == stem
    ]
    if len(numbered) < 2 or (settings.label_column and not settings.task):
        return ()
    return tuple(numbered) if settings.task or _share_labels(table, numbered) else ()


def _share_labels(table: Table, columns: list[str]) -> bool:
    """Return whether numbered columns hold further labels, and not annotators or subclasses.

    Annotators mostly repeat each other within a row, and a subclass is never a class.
    """
    first, second = (
        [str(row.get(name) or "").strip() for row in table.sample] for name in columns[:2]
    )
    repeats = sum(one == other != "" for one, other in zip(first, second, strict=True))
    is_often_blank = second.count("") > first.count("")
    shared = set(first) & set(second) - {""}
    return bool(shared) and is_often_blank and repeats <= (len(second) - second.count("")) / 10
