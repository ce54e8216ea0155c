"""Another tool's output where an answer is not one label: sets of labels, spans and texts."""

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
from tmcli.data.schema import column_names, multi_label
from tmcli.data.schema.columns import ColumnError, Columns, find, free_columns, named
from tmcli.data.schema.infer_task import choose_columns, flags_of, input_columns, task_by_names
from tmcli.data.schema.label_checks import joined_among
from tmcli.data.schema.table_examples import table_examples
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import TaskName

FREE_TASKS = {
    "multi-label": frozenset({"labels", "label"}) | column_names.SEVERAL,
    "questions": column_names.ANSWER | {"prediction_text"},
    "text-to-text": column_names.TARGET | {"translation", "hypothesis", "generated_text"},
}
"""With the names under which their predictions come, besides `predicted` and its like."""
_REFERENCES = {"reference", "references"}
_BESIDE = {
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
    "input_truncated",
    "output_truncated",
}
"""Columns that come with a prediction, and are none."""
_LINE = "line"
_INPUTS = column_names.TEXT | column_names.SOURCE


def free_task(source: Source, predicted: Path | None, settings: ReadSettings) -> TaskName | None:
    """Return which of these tasks is being scored, if any.

    `predicted` is the file of predictions, unless they stand beside the gold answers.
    """
    if settings.task or not isinstance(source, Table):
        return settings.task if settings.task in FREE_TASKS else None
    if task := task_by_names(source, settings):
        return task if task in FREE_TASKS else None
    is_ours = {"text", "output", "gold"} <= set(source.columns)
    has_labels = named(source.columns, column_names.LABEL | column_names.TAGS)
    if is_ours or (named(source.columns, _REFERENCES) and not has_labels):
        return "text-to-text"
    if settings.label_separator or _flags(source, settings, beside=predicted is None):
        return "multi-label"
    column = gold_column(source, settings) or next(
        iter(named(source.columns, column_names.SEVERAL)), None
    )
    return "multi-label" if column and _holds_sets(source, column) else None


def read_lone(source: Source, task: TaskName, settings: ReadSettings) -> list[Example]:
    """The gold side, which may lack the inputs."""
    table = _as_table(source, settings)
    columns = _gold_columns(table, task, settings, beside=False)
    log.info(f"Columns  {table.name}: {columns}")
    return [*table_examples(table, columns)]


def read_beside(
    table: Table, task: TaskName, settings: ReadSettings
) -> tuple[list[Example], list[Example]]:
    gold = _gold_columns(table, task, settings, beside=True)
    guess = _predicted_columns(table, gold, settings, table)
    log.info(f"Columns  gold = {gold.label}, predicted = {guess.label}")
    return (examples := [*table_examples(table, gold)]), _beside_gold(examples, table, guess)


def read_free(
    path: Path, ours: Source, gold: list[Example], task: TaskName, settings: ReadSettings
) -> tuple[Source, list[Example]]:
    """The predictions, from a file of their own."""
    reading = ReadSettings(
        encoding=settings.encoding,
        header=settings.header,
        label_column=settings.predicted_column,
        task=task,
    )
    ours = _as_table(ours, settings)
    table = _by_id(path, ours, settings) or _as_table(open_file(path, reading), settings, len(gold))
    like = _gold_columns(ours, task, settings, beside=False)
    try:
        inputs = input_columns(table, reading) if named(table.columns, _INPUTS) else Columns(())
    except ColumnError:
        inputs = Columns(())
    if not (
        like.text and {*like.text, like.pair} - {None} <= set(table.columns) and table.has_header
    ):
        like = replace(like, text=inputs.text, pair=inputs.pair)
    columns = _predicted_columns(table, replace(like, group=None), settings, ours)
    log.info(f"Columns  {table.name}: predicted = {columns.label}")
    return table, _beside_gold(gold, table, columns)


def _beside_gold(gold: list[Example], table: Table, columns: Columns) -> list[Example]:
    """The predictions. Sets of labels that would be misread are refused."""
    predicted, known = [*table_examples(table, columns)], {*labels_of(gold)}
    if joined := joined_among({*labels_of(predicted)} - known, known):
        raise InputError(
            f"{table.name}: {joined[0]!r} is several of the gold labels. Write both sides with "
            f"{joined[1]!r} between labels and give it as --label-separator, or write lists."
        )
    if len(known) > 1 and len(predicted) > 1 and all(known <= {*e.labels} for e in predicted):
        log.warning(
            f"{table.name}: every prediction has every label. If these are ranked candidates, "
            "keep only those above your threshold."
        )
    return predicted


def _gold_columns(table: Table, task: TaskName, settings: ReadSettings, beside: bool) -> Columns:
    reading = replace(settings, task=task)
    if settings.predicted_column and beside:
        theirs = find(table, settings.predicted_column, "--predicted-column")
        if settings.label_column and find(table, settings.label_column, "--label-column") == theirs:
            raise ColumnError(f"{table.name}: {theirs} cannot be both gold and predicted.")
        table = replace(table, columns=[name for name in table.columns if name != theirs])
    if not named(table.columns, _INPUTS) and not settings.text_column:
        found = named(table.columns, FREE_TASKS[task]) or [
            name for name in table.columns if not column_names.is_prediction(name)
        ]
        label = gold_column(table, settings) or (found[0] if len(found) == 1 else None)
        if label:
            group = scored_group(table, settings)
            columns = Columns((), label, group, task, separators=settings.separators)
            return replace(columns, blank_means=settings.blank_means)
    columns = choose_columns(table, reading)
    return replace(columns, group=scored_group(table, settings) or columns.group)


def _predicted_columns(table: Table, gold: Columns, settings: ReadSettings, ours: Table) -> Columns:
    """A column with a usual name may be a copy of the gold one, so it must have no rival."""
    beside = table is ours
    taken = (*gold.text, gold.pair, *([gold.label, *gold.flags] if beside else ()))
    free = [
        name for name in table.columns if name not in taken and not named([name], column_names.GOLD)
    ]
    free = [name for name in free if not column_names.is_identifier(name)]
    rivals = [n for n in free if n not in ours.columns and column_names.plain(n) not in _BESIDE]
    if settings.predicted_column:
        found = [find(table, settings.predicted_column, "--predicted-column")]
    else:
        found = [
            name
            for name in free
            if column_names.is_prediction(name) and not name.endswith(("start", "end"))
        ]
        if not (found or rivals or beside) and gold.flags and set(gold.flags) <= set(free):
            return replace(gold, is_gold=False)
        usual = [*dict.fromkeys(named(free, FREE_TASKS[gold.task]) + rivals)]
        is_lone = len(free) == 1 and not (beside and gold.flags)
        found = found or (usual if not set(gold.flags) & set(free) else []) or free * is_lone
    if len(found) != 1:
        raise ColumnError(
            f"{table.name}: which of {listed(table.columns)} holds the predictions? Name it with "
            "--predicted-column" + ", or give them as a second file" * beside + "."
        )
    is_ours = found[0].startswith("predicted_labels")
    separators = settings.separators + (multi_label.WRITTEN_SEPARATOR,) * is_ours
    if gold.task == "multi-label":
        multi_label.refuse_vectors(table, found[0])
    return replace(gold, label=found[0], flags=(), separators=separators, is_gold=False)


def _flags(table: Table, settings: ReadSettings, beside: bool) -> tuple[str, ...]:
    """Two columns of 0 and 1 may as well be the gold and the predicted class."""
    others = [*filter(column_names.is_prediction, table.columns)]
    is_apart = not beside or any(name.startswith("predicted_labels") for name in others)
    texts = tuple(named(free_columns(table, settings), column_names.TEXT)) or settings.text_column
    return flags_of(table, texts, settings) if is_apart and texts else ()


def _holds_sets(table: Table, column: str) -> bool:
    """Tags come in lists too, but beside their words, and with prefixes or repeats."""
    if named(table.columns, column_names.TOKENS):
        return False
    if not (multi_label.holds_several(table, column) or {"labels", "scores"} <= set(table.columns)):
        return False
    lists = [cell for row in table.sample if isinstance(cell := row.get(column), list)]
    if any(
        isinstance(part, list | dict) or has_prefix(str(part)) for cell in lists for part in cell
    ):
        return False
    has_repeats = any(len({*cell}) < len(cell) for cell in lists)
    return not has_repeats or bool(named(table.columns, column_names.TEXT))


def _as_table(source: Source, settings: ReadSettings, count: int = 0) -> Table:
    """A text file has an answer a line. Of empty lines at its end, `count` says which are such."""
    if isinstance(source, Table):
        return source
    lines = [line.rstrip("\r\n") for line in read_lines(source.path, settings.encoding)]
    while len(lines) > count and not lines[-1].strip():
        lines.pop()
    rows = [(number, {_LINE: line}) for number, line in enumerate(lines, start=1)]
    return Table(source.places, [_LINE], rows.copy)


def _by_id(path: Path, ours: Table, settings: ReadSettings) -> Table | None:
    """SQuAD's own form: one object, from each question's id to its answer."""
    if suffix_of(path) != ".json" or "id" not in ours.columns:
        return None
    answers = None
    with suppress(ValueError):
        answers = from_json(read_start(path, settings.encoding, limits.WHOLE_JSON_CHARACTERS))
    ids = [str(cells.get("id")) for _, cells in ours.rows()]
    if not isinstance(answers, dict) or answers.keys().isdisjoint(ids):
        return None
    if missing := [key for key in ids if key not in answers]:
        raise InputError(f"{path} has no answer for the ids {listed(missing, 3)}. Give each one.")
    if others := answers.keys() - set(ids):
        log.warning(f"{path}: {len(others):,} answers have an id that {ours.name} lacks.")
    rows = [(number, {"predicted": answers[key]}) for number, key in enumerate(ids, start=1)]
    return Table(SourceLocation(str(path), "question"), ["predicted"], rows.copy)
