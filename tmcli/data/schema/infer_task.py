"""This module infers which task a table is for, and which columns that task reads."""

from dataclasses import replace

from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names, multi_label
from tmcli.data.schema.columns import (
    ColumnError,
    Columns,
    columns_from_option,
    could_be_label,
    could_be_text,
    find_column,
    group_column,
    has_spaces,
    holds_spans,
    holds_tokens,
    is_overflow,
    label_candidates,
    likeliest_text_columns,
    named,
    sole_column,
    text_columns,
    unassigned_columns,
    values_of,
)
from tmcli.data.schema.further_columns import label_name_columns, with_title
from tmcli.data.schema.tag_lists import word_and_tag_columns
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import join_names
from tmcli.settings.tasks import TaskName, tasks_where

_TWO_TEXT_TASKS = tasks_where(lambda task: task.input_shapes == ("pair",))
# These tasks are recognised by the names of the columns, and not by the label cells.
_RECOGNISED_BY_NAMES = (*_TWO_TEXT_TASKS, "text-to-text")
# Questions are grouped by article only if there are at least this many articles to split by.
_FEWEST_ARTICLES = 5


def choose_columns(table: Table, settings: ReadSettings) -> Columns:
    """Infer a labelled table's task, and which columns hold the input, label and document id."""
    if tagged := word_and_tag_columns(table, settings):
        columns = Columns(tagged[:1], tagged[1], task="tagging", holds_tokens=True)
    else:
        columns = _with_labels(table, input_columns(table, settings), settings)
    inputs = (*columns.text, columns.pair)
    labels = columns.flags or columns.name_columns or (columns.label,)
    if both := [name for name in labels if name in inputs]:
        raise ColumnError(
            f"{table.name}: {both[0]} cannot be both text and label. Name another column with "
            "--text-column or --label-column."
        )
    group = group_column(table, settings)
    used = {*inputs, *labels}
    if columns.task == "questions":
        group = group or _article_column(table, settings)
        used |= {"answer_start", "is_impossible"}
    columns = replace(
        columns,
        group=group,
        group_is_named=bool(settings.group_column),
        unused=tuple(name for name in table.columns if name not in (*used, group)),
        blank_means=settings.blank_means,
        offset_unit=settings.offset_unit,
        keeps_longest_span=settings.keep_longest_span or table.allows_overlaps,
    )
    if len(columns.flags) == 2 and not (settings.task or settings.label_column):
        log.warning(
            f"{table.name}: {' and '.join(columns.flags)} are read as two labels. If only one is "
            "to be learnt, name it with --label-column."
        )
    if columns.task in ("classification", "multi-label"):
        return with_title(table, columns, settings)
    return columns


def _with_labels(table: Table, columns: Columns, settings: ReadSettings) -> Columns:
    """Return the input `columns` with the label column or columns added, and the task to suit."""
    inputs = (*columns.text, columns.pair) if columns.pair else columns.text
    may_have_several = columns.task not in _RECOGNISED_BY_NAMES
    if may_have_several and (flags := indicator_columns(table, inputs, settings)):
        columns = replace(columns, task="multi-label", label=join_names(flags))
        if multi_label.hold_names(table, flags):
            return replace(columns, name_columns=flags, separators=settings.separators)
        return replace(columns, flags=flags)
    candidates = _label_columns(table, columns.task, inputs, settings)
    if may_have_several and candidates and not columns.holds_tokens:
        names = label_name_columns(table, candidates[0], settings)
        if set(candidates) <= set(names):
            columns = replace(columns, task="multi-label", label=names[0], name_columns=names)
            return replace(columns, separators=settings.separators)
    return _with_label(table, columns, sole_column(table, candidates, "label"), settings)


def _article_column(table: Table, settings: ReadSettings) -> str | None:
    """Return the name of the `title` column, which names each question's article, as in SQuAD.

    It is used to keep the questions about one article in the same split. Return None if there is no
    such column, or if it has fewer than five distinct titles.
    """
    for name in named(unassigned_columns(table, settings), {"title"}):
        if len({str(cells.get(name)) for _, cells in table.rows()}) >= _FEWEST_ARTICLES:
            return name
    return None


def input_columns(table: Table, settings: ReadSettings) -> Columns:
    """Infer which columns of a table hold a model's input. The table needs no label column."""
    task = task_by_names(table, settings)
    if task in _TWO_TEXT_TASKS:
        text, pair = _pair_columns(table, task, settings)
        return Columns(text, task=task, pair=pair)
    if task and not settings.text_column:
        return Columns((_source_column(table, settings),), task=task)
    text = text_columns(table, settings)
    return Columns(text, task=task or "classification", holds_tokens=holds_tokens(table, text[0]))


def _source_column(table: Table, settings: ReadSettings) -> str:
    """Infer which column holds the source texts of a text-to-text task."""
    free = unassigned_columns(table, settings)
    if usual := named(free, column_names.SOURCE) or named(free, column_names.TEXT):
        return sole_column(table, usual, "text")
    targets = named(free, column_names.TARGET | column_names.SUMMARY)
    candidates = [name for name in free if name not in targets]
    if len(candidates) > 2:
        candidates = likeliest_text_columns(table, candidates)
    if len(candidates) == 2:
        log.warning(
            f"{table.name}: {candidates[0]} comes first, so it is taken as the source. Name "
            "another with --text-column."
        )
        return candidates[0]
    return sole_column(table, candidates, "text")


def task_by_names(table: Table, settings: ReadSettings) -> TaskName | None:
    """Return "pairs", "questions" or "text-to-text" if the options or column names imply that task.

    Otherwise return None, because the other tasks are inferred from the values in the label column.
    """
    if settings.task:
        return settings.task if settings.task in _RECOGNISED_BY_NAMES else None
    if table.text_column and not (settings.text_column or settings.pair_column):
        return "pairs" if "text_pair" in table.columns else None
    columns = table.columns
    text = [find_column(table, name, "--text-column") for name in settings.text_column]
    requested_labels = columns_from_option(table, settings.label_column, "--label-column")
    labels = [name for name in requested_labels or columns if name not in text]
    has_passage = settings.pair_column or named(columns, column_names.PASSAGE)
    has_question = named(text or columns, column_names.QUESTION) or (text and settings.pair_column)
    has_classes = named(labels, column_names.LABEL - column_names.GOLD - column_names.TARGET)
    is_labelled = named(labels, {"label", "labels"})
    if has_question and has_passage and named(labels, column_names.ANSWER) and not is_labelled:
        return "questions"
    pair = None if text else _first_named_pair(columns, column_names.PAIRS)
    if settings.pair_column or (pair and set(named(columns, {"text"})) <= set(pair)):
        return "pairs"
    source_and_target = _first_named_pair(
        [*(text or columns), *labels], column_names.SOURCE_AND_TARGET
    )
    if not source_and_target or has_classes or (not text and named(columns, column_names.TEXT)):
        return None
    are_classes = could_be_label(table, source_and_target[1])
    return "text-to-text" if not are_classes and _has_words(table, source_and_target[1]) else None


def indicator_columns(
    table: Table, inputs: tuple[str, ...], settings: ReadSettings
) -> tuple[str, ...]:
    """Return the label columns of multi-label data that has one 0/1 column for each label.

    They come from --label-column if it was given several times. Without that option, they are
    inferred if no other column could be the label. For any other kind of data, return `()`.
    """
    if settings.label_column:
        requested = columns_from_option(table, settings.label_column, "--label-column")
        return tuple(requested) if len(requested) > 1 else ()
    free = [name for name in unassigned_columns(table, settings) if name not in inputs]
    free = [name for name in free if not name.startswith("predicted_")]
    if settings.task not in (None, "multi-label") or settings.label_separator:
        return ()
    if table.label_columns or named(
        free, column_names.LABEL | column_names.TAGS | column_names.MULTI_LABEL
    ):
        return ()
    flags = multi_label.flag_columns(table, free)
    has_other_candidates = any(could_be_label(table, name) for name in free if name not in flags)
    return () if has_other_candidates and not settings.task else tuple(flags)


def _label_columns(
    table: Table, task: TaskName, inputs: tuple[str, ...], settings: ReadSettings
) -> list[str]:
    """Return the columns that could hold the labels, answers or target texts of `task`."""
    if settings.label_column:
        return columns_from_option(table, settings.label_column, "--label-column")
    free = [name for name in unassigned_columns(table, settings) if name not in inputs]
    texts = [name for name in free if could_be_text(table, name)]
    if task == "questions":
        return named(free, column_names.GOLD) or named(free, column_names.ANSWER)
    if task == "text-to-text":
        return (
            named(free, column_names.GOLD)
            or named(free, column_names.TARGET)
            or named(free, column_names.SUMMARY)
            or texts
        )
    # In a small table no label need recur, so the last resort is any filled column. The values are
    # checked once they are read.
    filled = [
        name
        for name in free
        if values_of(table, name)
        and not (column_names.is_identifier(name) or is_overflow(table, name))
    ]
    return label_candidates(table, inputs, settings) or texts or filled


def _with_label(table: Table, columns: Columns, label: str, settings: ReadSettings) -> Columns:
    """Return a copy of `columns` with `label` as the label column, and the task updated to suit.

    Lists of words or entity spans make the task tagging. Several labels in a cell,
    --label-separator or `--task multi-label` make it multi-label.
    """
    columns = replace(columns, label=label)
    if columns.task in _RECOGNISED_BY_NAMES:
        return columns
    if columns.holds_tokens or holds_spans(table, label):
        return replace(columns, task="tagging", holds_spans=holds_spans(table, label))
    is_requested = settings.task == "multi-label" or settings.label_separator
    if is_requested or (not settings.task and multi_label.holds_multiple_labels(table, label)):
        return replace(columns, task="multi-label", separators=settings.separators)
    return columns


def _pair_columns(
    table: Table, task: TaskName, settings: ReadSettings
) -> tuple[tuple[str, ...], str]:
    """Return the columns that hold each pair's first text, and the column that holds its second."""
    text = tuple(find_column(table, name, "--text-column") for name in settings.text_column)
    pair = (
        find_column(table, settings.pair_column, "--pair-column") if settings.pair_column else None
    )
    question_names = [
        (question, passage)
        for question in column_names.QUESTION
        for passage in sorted(column_names.PASSAGE)
    ]
    name_pairs = (
        (*question_names, *column_names.PAIRS)
        if task == "questions"
        else (*column_names.PAIRS, *question_names)
    )
    usual = _first_named_pair(table.columns, name_pairs)
    # The passage column may also be the group column, so the group column stays a candidate.
    free = unassigned_columns(table, replace(settings, group_column=None))
    free = [name for name in free if not named([name], column_names.ANSWER)]
    candidates = (
        [name for name in usual if name in free] if usual else _pair_candidates(table, free)
    )
    if text and not pair:
        pair = sole_column(table, candidates, "pair")
    elif pair and not text:
        text = (sole_column(table, named(candidates, column_names.TEXT) or candidates, "text"),)
    elif not pair:
        if len(candidates) != 2:
            raise ColumnError(
                f"{table.name}: two texts are needed in each row, and its columns are "
                f"{', '.join(table.columns[:30])}. Name them with --text-column and --pair-column."
            )
        text = (candidates[0],)
        pair = candidates[1]
    if pair in text:
        raise ColumnError(
            f"{table.name}: {pair} cannot be both texts of a pair. Name another column with "
            "--text-column or --pair-column."
        )
    return text, pair


def _pair_candidates(table: Table, columns: list[str]) -> list[str]:
    """Return those of `columns` that could hold one text of a pair.

    Repeated values do not rule a column out, since one premise or passage may be in many pairs.
    """
    texts = [name for name in columns if could_be_text(table, name)]
    spaced = [name for name in texts if has_spaces(table, name)]
    return spaced if len(spaced) > 1 else texts


def _first_named_pair(
    columns: list[str], pairs: tuple[tuple[str, str], ...]
) -> tuple[str, str] | None:
    """Return the first of the name `pairs` whose two names are both in `columns`, or else None.

    An example is `("premise", "hypothesis")`. The names are returned as `columns` spells them.
    """
    by_name = {column_names.plain(name): name for name in columns}
    for first, second in pairs:
        if first in by_name and second in by_name:
            return by_name[first], by_name[second]
    return None


def _has_words(table: Table, column: str) -> bool:
    """Return whether a column contains any letter, or is entirely blank."""
    values = values_of(table, column)
    return not values or any(letter.isalpha() for value in values for letter in value)
