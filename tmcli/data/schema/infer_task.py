"""Which task a table is for, and the columns of that task."""

from dataclasses import replace

from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names, multi_label
from tmcli.data.schema.columns import (
    ColumnError,
    Columns,
    asked_for,
    could_be_label,
    could_be_text,
    find,
    free_columns,
    group_column,
    has_spaces,
    holds_spans,
    holds_tokens,
    label_candidates,
    named,
    only,
    text_columns,
    values_of,
    worded,
)
from tmcli.data.schema.label_checks import DoubtfulTask
from tmcli.errors import listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import as_one
from tmcli.settings.tasks import TaskName, tasks_where

_TWO_TEXTS = tasks_where(lambda task: task.input_shapes == ("pair",))
_TOLD_BY_NAMES = (*_TWO_TEXTS, "text-to-text")
_FEWEST_ARTICLES = 5


def choose_columns(table: Table, settings: ReadSettings) -> Columns:
    columns = input_columns(table, settings)
    inputs = (*columns.text, *filter(None, [columns.pair]))
    group = group_column(table, settings)
    if columns.task == "questions":
        group = group or _articles(table, settings)
    if columns.task not in _TOLD_BY_NAMES and (flags := flags_of(table, inputs, settings)):
        columns = replace(columns, task="multi-label", flags=flags, label=as_one(flags))
    else:
        label = only(table, _label_columns(table, columns.task, inputs, settings), "label")
        columns = _with_label(table, columns, label, settings)
    if both := [name for name in columns.flags or [columns.label] if name in inputs]:
        raise ColumnError(f"{table.name}: {both[0]} cannot be both text and label. Name another.")
    used = {*inputs, *columns.flags, columns.label, group}
    used |= {"answer_start", "is_impossible"} if columns.task == "questions" else set()
    unused = tuple(name for name in table.columns if name not in used)
    columns = replace(columns, unused=unused, blank_means=settings.blank_means)
    if not (settings.task or settings.text_column or settings.label_column):
        _check_other_readings(table, columns)
    return replace(columns, group=group, group_is_named=bool(settings.group_column))


def _articles(table: Table, settings: ReadSettings) -> str | None:
    """The titles, where there are enough of them to cut by."""
    for name in named(free_columns(table, settings), {"title"}):
        if len({str(cells.get(name)) for _, cells in table.rows()}) >= _FEWEST_ARTICLES:
            return name
    return None


def _check_other_readings(table: Table, columns: Columns) -> None:
    seconds = named(
        columns.unused, column_names.PASSAGE | column_names.ANSWER | {"text2", "response"}
    )
    seconds = [name for name in seconds if has_spaces(table, name)]
    if columns.task == "classification" and seconds:
        raise DoubtfulTask(
            f"{table.name}: is column {seconds[0]} a part of the input? If so, add --pair-column "
            f"{seconds[0]}. To read {listed(columns.text)} alone, name it with --text-column.",
            columns.task,
        )
    if len(columns.flags) == 2:
        log.warning(
            f"{table.name}: {' and '.join(columns.flags)} are read as two labels. If only one is "
            "to be learnt, name it with --label-column."
        )


def input_columns(table: Table, settings: ReadSettings) -> Columns:
    """No label is looked at."""
    task = task_by_names(table, settings)
    if task in _TWO_TEXTS:
        text, pair = _two_texts(table, task, settings)
        return Columns(text, task=task, pair=pair)
    if task and not settings.text_column:
        free = free_columns(table, settings)
        found = named(free, column_names.SOURCE) or named(free, column_names.TEXT)
        others = [
            name for name in free if not named([name], column_names.TARGET | column_names.SUMMARY)
        ]
        if not found and len(found := others if len(others) <= 2 else worded(table, others)) == 2:
            found = found[:1]
            log.warning(
                f"{table.name}: {found[0]} comes first, so it is taken as the source. Name "
                "another with --text-column."
            )
        return Columns((only(table, found, "text"),), task=task)
    text = text_columns(table, settings)
    return Columns(text, task=task or "classification", holds_tokens=holds_tokens(table, text[0]))


def task_by_names(table: Table, settings: ReadSettings) -> TaskName | None:
    """Pairs, questions or text to text. The cells of the label tell the other tasks apart."""
    if settings.task:
        return settings.task if settings.task in _TOLD_BY_NAMES else None
    columns, asked = table.columns, settings.label_column
    text = [find(table, name, "--text-column") for name in settings.text_column]
    labels = [
        name for name in asked_for(table, asked, "--label-column") or columns if name not in text
    ]
    has_passage = settings.pair_column or named(columns, column_names.PASSAGE)
    has_question = named(text or columns, column_names.QUESTION) or (text and settings.pair_column)
    has_classes = named(labels, column_names.LABEL - column_names.GOLD - column_names.TARGET)
    is_labelled = named(labels, {"label", "labels"})
    if has_question and has_passage and named(labels, column_names.ANSWER) and not is_labelled:
        return "questions"
    pair = None if text else _usual(columns, column_names.PAIRS)
    if settings.pair_column or (pair and set(named(columns, {"text"})) <= set(pair)):
        return "pairs"
    usual = _usual([*(text or columns), *labels], column_names.SOURCE_AND_TARGET)
    if not usual or has_classes or (not text and named(columns, column_names.TEXT)):
        return None
    are_classes = could_be_label(table, usual[1])
    return "text-to-text" if not are_classes and _has_words(table, usual[1]) else None


def flags_of(table: Table, inputs: tuple[str, ...], settings: ReadSettings) -> tuple[str, ...]:
    """The columns that are named for it, or else all that could be labels, if all hold marks."""
    if settings.label_column:
        asked = asked_for(table, settings.label_column, "--label-column")
        return tuple(asked) if len(asked) > 1 else ()
    free = [name for name in free_columns(table, settings) if name not in inputs]
    free = [name for name in free if not name.startswith("predicted_")]
    if settings.task not in (None, "multi-label") or settings.label_separator:
        return ()
    if table.label_columns or named(
        free, column_names.LABEL | column_names.TAGS | column_names.SEVERAL
    ):
        return ()
    flags = multi_label.flag_columns(table, free)
    has_rivals = any(could_be_label(table, name) for name in free if name not in flags)
    return () if has_rivals and not settings.task else tuple(flags)


def _label_columns(
    table: Table, task: TaskName, inputs: tuple[str, ...], settings: ReadSettings
) -> list[str]:
    if settings.label_column:
        return asked_for(table, settings.label_column, "--label-column")
    free = [name for name in free_columns(table, settings) if name not in inputs]
    words = [name for name in free if could_be_text(table, name)]
    if task == "questions":
        return named(free, column_names.GOLD) or named(free, column_names.ANSWER)
    if task == "text-to-text":
        return (
            named(free, column_names.GOLD)
            or named(free, column_names.TARGET)
            or named(free, column_names.SUMMARY)
            or words
        )
    # With few rows, no value need recur. A column of measurements is refused as such, once read.
    numbers = [
        name for name in free if values_of(table, name) and not column_names.is_identifier(name)
    ]
    return label_candidates(table, inputs, settings) or words or numbers


def _with_label(table: Table, columns: Columns, label: str, settings: ReadSettings) -> Columns:
    columns = replace(columns, label=label)
    if columns.task in _TOLD_BY_NAMES:
        return columns
    if columns.holds_tokens or holds_spans(table, label):
        return replace(columns, task="tagging", holds_spans=holds_spans(table, label))
    is_said = settings.task == "multi-label" or settings.label_separator
    if is_said or (not settings.task and multi_label.holds_several(table, label)):
        multi_label.refuse_vectors(table, label)
        return replace(columns, task="multi-label", separators=settings.separators)
    return columns


def _two_texts(table: Table, task: TaskName, settings: ReadSettings) -> tuple[tuple[str, ...], str]:
    text = tuple(find(table, name, "--text-column") for name in settings.text_column)
    pair = settings.pair_column and find(table, settings.pair_column, "--pair-column")
    asked = [
        (question, passage)
        for question in column_names.QUESTION
        for passage in sorted(column_names.PASSAGE)
    ]
    order = (*asked, *column_names.PAIRS) if task == "questions" else (*column_names.PAIRS, *asked)
    usual = _usual(table.columns, order)
    # A passage may be the group too.
    free = free_columns(table, replace(settings, group_column=None))
    free = [name for name in free if not named([name], column_names.ANSWER)]
    found = [name for name in usual if name in free] if usual else _texts(table, free)
    if text and not pair:
        pair = only(table, found, "pair")
    elif pair and not text:
        text = (only(table, named(found, column_names.TEXT) or found, "text"),)
    elif not pair:
        if len(found) != 2:
            raise ColumnError(
                f"{table.name}: two texts are needed in each row, and its columns are "
                f"{', '.join(table.columns[:30])}. Name them with --text-column and --pair-column."
            )
        text, pair = (found[0],), found[1]
    if pair in text:
        raise ColumnError(f"{table.name}: {pair} cannot be both texts of a pair. Name another.")
    return text, pair


def _texts(table: Table, columns: list[str]) -> list[str]:
    """One text of a pair often recurs, as a label does."""
    words = [name for name in columns if could_be_text(table, name)]
    spaced = [name for name in words if has_spaces(table, name)]
    return spaced if len(spaced) > 1 else words


def _usual(columns: list[str], pairs: tuple[tuple[str, str], ...]) -> tuple[str, str] | None:
    own = {column_names.plain(name): name for name in columns}
    return next(((own[a], own[b]) for a, b in pairs if a in own and b in own), None)


def _has_words(table: Table, column: str) -> bool:
    values = values_of(table, column)
    return not values or any(letter.isalpha() for value in values for letter in value)
