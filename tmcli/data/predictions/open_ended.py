"""This module reads gold answers and predictions for open-ended tasks.

These are multi-label classification, question answering, text-to-text and regression, whose answer
is not one label for each text or word.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic_core import from_json

from tmcli.data.dataset import labels_of
from tmcli.data.examples import Example
from tmcli.data.formats import limits
from tmcli.data.formats.detect import Source, open_file
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import read_lines, read_start, suffix_of
from tmcli.data.labels.tag_schemes import has_prefix
from tmcli.data.predictions.columns import gold_column, scored_group
from tmcli.data.predictions.values import gold_value_columns, is_regression, open_values
from tmcli.data.schema import column_names, multi_label
from tmcli.data.schema.columns import ColumnError, Columns, find_column, named, unassigned_columns
from tmcli.data.schema.infer_task import (
    choose_columns,
    indicator_columns,
    input_columns,
    task_by_names,
)
from tmcli.data.schema.label_checks import find_joined_label
from tmcli.data.schema.regression import VALUE_NAMES, regression_inputs
from tmcli.data.schema.table_examples import table_examples
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import TaskName

OPEN_ENDED_TASKS = {
    "multi-label": frozenset({"labels", "label"}) | column_names.MULTI_LABEL,
    "questions": column_names.ANSWER | {"prediction_text"},
    "text-to-text": column_names.TARGET | {"translation", "hypothesis", "generated_text"},
    "regression": VALUE_NAMES | {"label"},
}
"""This maps tasks to the usual names of their prediction columns, such as `translation`.

It covers the tasks whose answer is not one label for each text or word. Column names that suit any
task, such as `predicted`, are recognised without being listed here.
"""
_REFERENCES = {"reference", "references"}
_ACCOMPANYING_COLUMNS = {
    "score",
    "scores",
    "start",
    "end",
    "top",
    "line",
    "group",
    "unit",
    "gold",
    "trained_on",
    column_names.OWN_COLUMNS,
    column_names.ABSTAIN,
    "input_truncated",
    "output_truncated",
}
"""These columns, such as a confidence `score`, may accompany predictions but never hold them."""
_LINE = "line"
_INPUTS = column_names.TEXT | column_names.SOURCE


def open_ended_task(
    source: Source, predicted: Path | None, settings: ReadSettings
) -> TaskName | None:
    """Return the data's task if it is "multi-label", "questions", "text-to-text" or "regression".

    Return None for any other task. The task comes from --task, or else is inferred. `source` holds
    the gold answers. `predicted` is the file of predictions, or None if `source` holds those too.
    """
    if not settings.task and is_regression(source, predicted, settings):
        return "regression"
    if settings.task or not isinstance(source, Table):
        return settings.task if settings.task in OPEN_ENDED_TASKS else None
    if task := task_by_names(source, settings):
        return task if task in OPEN_ENDED_TASKS else None
    is_from_run = {"text", "output", "gold"} <= set(source.columns)
    has_labels = named(source.columns, column_names.LABEL | column_names.TAGS)
    if is_from_run or (named(source.columns, _REFERENCES) and not has_labels):
        return "text-to-text"
    if settings.label_separator or _gold_indicator_columns(
        source, settings, beside=predicted is None
    ):
        return "multi-label"
    column = gold_column(source, settings) or next(
        iter(named(source.columns, column_names.MULTI_LABEL)), None
    )
    return "multi-label" if column and _holds_sets(source, column) else None


def read_gold_file(source: Source, task: TaskName, settings: ReadSettings) -> list[Example]:
    """Read gold label sets, answers, reference texts or numbers from a file with no predictions.

    The examples have empty inputs if the file has no input texts.
    """
    table = _as_table(source, settings)
    columns = _gold_columns(table, task, settings, beside=False)
    log.info(f"Columns  {table.name}: {columns}")
    return list(table_examples(table, columns))


def read_gold_and_predicted(
    table: Table, task: TaskName, settings: ReadSettings
) -> tuple[list[Example], list[Example]]:
    """Return the gold and the predicted examples from one table that has columns for both.

    `task` is multi-label, questions, text-to-text or regression.
    """
    gold = _gold_columns(table, task, settings, beside=True)
    predicted = _predicted_columns(table, gold, settings, table)
    log.info(f"Columns  gold = {gold.label}, predicted = {predicted.label}")
    examples = list(table_examples(table, gold))
    return examples, _predicted_examples(examples, table, predicted)


def read_predictions_file(
    path: Path, gold_source: Source, gold: list[Example], task: TaskName, settings: ReadSettings
) -> tuple[Source, list[Example]]:
    """Read a file of predicted label sets, answers, generated texts or numbers.

    Return the file as a table, and its examples. `gold` holds the gold examples, which were read
    from a separate file, `gold_source`.
    """
    reading = settings.for_other_file(
        label_column=settings.predicted_column,
        task=task,
    )
    gold_source = _as_table(gold_source, settings)
    table = _by_id(path, gold_source, settings)
    if table is None:
        source = open_values(path, settings) if task == "regression" else open_file(path, reading)
        table = _as_table(source, settings, len(gold))
    template = _gold_columns(gold_source, task, settings, beside=False)
    try:
        find_inputs = regression_inputs if task == "regression" else input_columns
        inputs = find_inputs(table, reading) if named(table.columns, _INPUTS) else Columns(())
    except ColumnError:
        inputs = Columns(())
    gold_inputs = {*template.text, template.pair} - {None}
    if not (template.text and table.has_header and gold_inputs <= set(table.columns)):
        template = replace(template, text=inputs.text, pair=inputs.pair)
    columns = _predicted_columns(table, replace(template, group=None), settings, gold_source)
    log.info(f"Columns  {table.name}: predicted = {columns.label}")
    return table, _predicted_examples(gold, table, columns)


def _predicted_examples(gold: list[Example], table: Table, columns: Columns) -> list[Example]:
    """Return the predicted examples in a table.

    Raise an error if a predicted label is several gold labels joined together, such as `a|b`.
    """
    predicted = list(table_examples(table, columns))
    known = set(labels_of(gold))
    if joined := find_joined_label(set(labels_of(predicted)) - known, known):
        raise InputError(
            f"{table.name}: {joined[0]!r} is several of the gold labels. Write both sides with "
            f"{joined[1]!r} between labels and give it as --label-separator, or write lists."
        )
    if len(known) > 1 and len(predicted) > 1 and all(known <= set(e.labels) for e in predicted):
        log.warning(
            f"{table.name}: every prediction has every label. If these are ranked candidates, "
            "keep only those above your threshold."
        )
    return predicted


def _gold_columns(table: Table, task: TaskName, settings: ReadSettings, beside: bool) -> Columns:
    """Return which columns of `table` hold the input texts and the gold answers for `task`.

    `beside` is true if `table` also holds the predictions. The --predicted-column is then skipped.
    """
    reading = replace(settings, task=task)
    if settings.predicted_column and beside:
        predicted = find_column(table, settings.predicted_column, "--predicted-column")
        if (
            settings.label_column
            and find_column(table, settings.label_column, "--label-column") == predicted
        ):
            raise ColumnError(
                f"{table.name}: {predicted} cannot be both gold and predicted. "
                "Name different columns with --label-column and --predicted-column."
            )
        table = replace(table, columns=[name for name in table.columns if name != predicted])
    if task == "regression":
        return gold_value_columns(table, settings)
    if not named(table.columns, _INPUTS) and not settings.text_column:
        candidates = named(table.columns, OPEN_ENDED_TASKS[task]) or [
            name for name in table.columns if not column_names.is_prediction(name)
        ]
        label = gold_column(table, settings)
        if not label and len(candidates) == 1:
            label = candidates[0]
        if label:
            group = scored_group(table, settings)
            columns = Columns((), label, group, task, separators=settings.separators)
            return replace(columns, blank_means=settings.blank_means)
    columns = choose_columns(table, reading)
    return replace(columns, group=scored_group(table, settings) or columns.group)


def _predicted_columns(
    table: Table, gold: Columns, settings: ReadSettings, gold_table: Table
) -> Columns:
    """Return a `Columns` that says which columns of `table` hold the predictions.

    `gold` describes the columns of `gold_table`, which may be the same table. A column with a name
    such as `label` may be a copy of the gold labels, so it is chosen only if no other column could
    hold the predictions.
    """
    beside = table is gold_table
    taken = [*gold.text, gold.pair]
    if beside:
        taken += [gold.label, *gold.flags]
    free = [
        name for name in table.columns if name not in taken and not named([name], column_names.GOLD)
    ]
    free = [name for name in free if not column_names.is_identifier(name)]
    # pandas writes its index as a first column with no name, which is then called by its position.
    if table.has_header and len(free) > 1 and free[0] == table.columns[0] == "1":
        free = free[1:]
    new_columns = [
        name
        for name in free
        if name not in gold_table.columns and column_names.plain(name) not in _ACCOMPANYING_COLUMNS
    ]
    if settings.predicted_column:
        candidates = [find_column(table, settings.predicted_column, "--predicted-column")]
    else:
        candidates = [
            name
            for name in free
            if column_names.is_prediction(name) and not name.endswith(("start", "end"))
        ]
        if (
            not (candidates or new_columns or beside)
            and gold.flags
            and set(gold.flags) <= set(free)
        ):
            return replace(gold, is_gold=False)
        if not candidates and set(gold.flags).isdisjoint(free):
            candidates = list(dict.fromkeys(named(free, OPEN_ENDED_TASKS[gold.task]) + new_columns))
        if not candidates and len(free) == 1 and not (beside and gold.flags):
            candidates = free
    if len(candidates) != 1:
        alternative = ", or give them as a second file" if beside else ""
        raise ColumnError(
            f"{table.name}: which of {listed(table.columns)} holds the predictions? Name it with "
            f"--predicted-column{alternative}."
        )
    separators = settings.separators
    if candidates[0].startswith("predicted_labels"):
        # `predict` wrote this column, with its own separator.
        separators += (multi_label.WRITTEN_SEPARATOR,)
    is_multi_hot = gold.task == "multi-label" and multi_label.multi_hot_length(table, candidates[0])
    if is_multi_hot and not multi_label.multi_hot_length(gold_table, gold.label or ""):
        raise InputError(
            f"{table.name}: column {candidates[0]} holds a 0 or 1 for each label, but not their "
            "names. Write a list of the labels that apply, or a column for each label."
        )
    return replace(
        gold, label=candidates[0], flags=(), name_columns=(), separators=separators, is_gold=False
    )


def _gold_indicator_columns(table: Table, settings: ReadSettings, beside: bool) -> tuple[str, ...]:
    """Return the gold columns of multi-label data with one 0/1 column per label, or else `()`.

    `beside` is true if the table also holds the predictions. Two 0/1 columns could then be just the
    gold and predicted labels of a binary task. So such a table counts as multi-label only if it has
    a `predicted_labels` column.
    """
    predictions = [name for name in table.columns if column_names.is_prediction(name)]
    is_unambiguous = not beside or any(name.startswith("predicted_labels") for name in predictions)
    texts = (
        tuple(named(unassigned_columns(table, settings), column_names.TEXT)) or settings.text_column
    )
    return indicator_columns(table, texts, settings) if is_unambiguous and texts else ()


def _holds_sets(table: Table, column: str) -> bool:
    """Return whether a column's lists are multi-label label sets, and not per-word tags.

    They are taken for tags if the table has a column of words, if an item has a prefix such as B-,
    or if a list repeats an item and the table has no text column.
    """
    if named(table.columns, column_names.TOKENS):
        return False
    if not (
        multi_label.holds_multiple_labels(table, column)
        or {"labels", "scores"} <= set(table.columns)
    ):
        return False
    lists = [cell for row in table.sample if isinstance(cell := row.get(column), list)]
    if any(
        isinstance(part, list | dict) or has_prefix(str(part)) for cell in lists for part in cell
    ):
        return False
    has_repeats = any(len(set(cell)) < len(cell) for cell in lists)
    return not has_repeats or bool(named(table.columns, column_names.TEXT))


def _as_table(source: Source, settings: ReadSettings, count: int = 0) -> Table:
    """Return an opened file as a table, converting a text file to one column with a row per line.

    Blank lines at the end of a text file are dropped. Those among the first `count` lines are kept,
    so that a file of `count` predictions can end with an empty prediction.
    """
    if isinstance(source, Table):
        return source
    lines = [line.rstrip("\r\n") for line in read_lines(source.path, settings.encoding)]
    while len(lines) > count and not lines[-1].strip():
        lines.pop()
    rows = [(number, {_LINE: line}) for number, line in enumerate(lines, start=1)]
    return Table(source.places, [_LINE], rows.copy)


def _by_id(path: Path, gold: Table, settings: ReadSettings) -> Table | None:
    """Read predictions in SQuAD's format: one JSON object that maps question ids to answers.

    Return them in the order of the gold table, or return None if the file is not in that format.
    """
    if suffix_of(path) != ".json" or "id" not in gold.columns:
        return None
    answers = None
    with suppress(ValueError):
        answers = from_json(
            read_start(path, settings.encoding, limits.raised(limits.WHOLE_JSON_CHARACTERS))
        )
    ids = [str(cells.get("id")) for _, cells in gold.rows()]
    if not isinstance(answers, dict) or answers.keys().isdisjoint(ids):
        return None
    if missing := [key for key in ids if key not in answers]:
        raise InputError(
            f"{path} has no answer for the ids {listed(missing, 3)}. Give an answer for each id."
        )
    if unknown_ids := answers.keys() - set(ids):
        log.warning(f"{path}: {len(unknown_ids):,} answers have an id that {gold.name} lacks.")
    rows = [(number, {"predicted": answers[key]}) for number, key in enumerate(ids, start=1)]
    return Table(SourceLocation(str(path), "question"), ["predicted"], rows.copy)
