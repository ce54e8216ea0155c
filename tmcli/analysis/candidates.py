"""This module reads the pool of `tmcli select`, and sets aside the texts that need no label."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tmcli.analysis.selection import Pool
from tmcli.data.cells.values import label_of
from tmcli.data.formats.server_log import LOG_KEYS
from tmcli.data.formats.split_names import split_named
from tmcli.data.inputs import InputRow, Inputs
from tmcli.data.leakage.duplicates import input_duplicate_key
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import ColumnError, named
from tmcli.data.sources import data_files, local_path
from tmcli.errors import InputError, listed
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import inputs_like
from tmcli.progress import log
from tmcli.runs.record import PREDICTIONS_FOLDER, Run, read_json_lines, report_damaged_run
from tmcli.runs.seen_texts import Seen
from tmcli.settings.labelling import SelectSettings
from tmcli.tasks.base import Task


@dataclass
class Candidates:
    """`Candidates` holds the rows of a pool that could be chosen, and the texts that are taken."""

    inputs: Inputs
    rows: list[InputRow]
    label_column: str | None
    """This is the pool's own label column, if it has one."""
    seen: Seen
    known: list[Any] = field(default_factory=list)
    """These inputs are labelled, handed out or held out."""

    @property
    def pool(self) -> Pool:
        return Pool([row.raw for row in self.rows], self.known, self.seen)


def read_candidates(settings: SelectSettings, info: ModelInfo | None, task: Task) -> Candidates:
    """Read the pool, and leave out its empty, labelled, trained-on and held-out texts."""
    run = info.run if info else None
    inputs, rows, label_column = _read(_split_files(settings.pool)["train"], settings, run, task)
    if settings.id_column and settings.id_column not in inputs.columns():
        raise InputError(
            f"{settings.pool} has no column {settings.id_column!r}. Give --id-column one of "
            f"{listed(inputs.columns())}."
        )
    if set(columns := inputs.columns()) >= LOG_KEYS:
        # The server's answer would sway whoever labels the text, and so flatter the model.
        inputs = replace(inputs, columns=lambda: [name for name in columns if name != "prediction"])
        for row in rows:
            row.cells.pop("prediction", None)
    seen = Seen.read(Path(info.name)) if info and run else Seen({})
    rows = [row for row in rows if not task.is_empty(row.raw)]
    labelled = [row for row in rows if _has_label(row, label_column)]
    if rows and len(labelled) == len(rows):
        log.warning(
            f"Every text of {settings.pool} has a value in its column {label_column}, so that "
            "column is not taken for labels. Name the labelled texts with --labeled."
        )
        labelled = []
    for name in settings.labeled:
        labelled += _labelled_rows(name, settings, run, task)
    known = [row.raw for row in labelled] + (_held_out_inputs(info) if info and run else [])
    known_keys = set(map(input_duplicate_key, known))
    known_ids = {_id_of(row, settings) for row in labelled} - {None}
    is_seen = seen.trained_on([row.raw for row in rows]) | seen.held_out([row.raw for row in rows])
    free = [
        row
        for row, was_seen in zip(rows, is_seen, strict=True)
        if not was_seen and _id_of(row, settings) not in known_ids
        if not known_keys or input_duplicate_key(row.raw) not in known_keys
    ]
    message = f"Pool     {len(free):,} texts"
    if len(free) < len(rows):
        message += f"; {len(rows) - len(free):,} more are labelled, or are dev or test texts"
    log.info(message)
    return Candidates(inputs, free, label_column, seen, known)


def _split_files(name: str) -> dict[str, str]:
    """Return the file of each split of a folder or a sample, or else `name` as the train split."""
    path = None if name == "-" else local_path(name)
    if path and path.is_dir():
        files = {split: str(file) for file in data_files(path) if (split := split_named(file.name))}
        # A folder of texts may have one that is called `train-strike.txt`.
        if "train" in files and 2 * len(files) >= len(data_files(path)):
            return files
    return {"train": str(path or name)}


def _read(
    file: str, settings: SelectSettings, run: Run | None, task: Task
) -> tuple[Inputs, list[InputRow], str | None]:
    """Return a file's inputs, all its rows, and the name of its label column if it has one."""
    inputs = inputs_like(file, settings, run, task.unlabelled_layout)
    rows = list(inputs.rows)
    columns = [name for name in inputs.columns() if name not in inputs.input_columns]
    trained = run.settings.get("label_column") if run else None
    usual = named(columns, {"label", "labels"}) or [name for name in columns if name == trained]
    return inputs, rows, next(iter(usual), None)


def _has_label(row: InputRow, label_column: str | None) -> bool:
    cell = row.cells.get(label_column or "")
    return cell is not None and bool(str(cell).strip())


def _id_of(row: InputRow, settings: SelectSettings) -> str | None:
    return label_of(row.cells.get(settings.id_column or ""), None, "--id-column") or None


def _labelled_rows(
    name: str, settings: SelectSettings, run: Run | None, task: Task
) -> list[InputRow]:
    """Return the rows of a --labeled file, without those whose label is blank.

    In a file from `tmcli select`, a blank row counts too, because someone is about to label it.
    """
    labelled = []
    for file in _split_files(name).values():
        try:
            _, rows, label_column = _read(file, settings, run, task)
        except ColumnError:
            _, rows, label_column = _read(
                file, replace(settings, text_column=(), pair_column=None), run, task
            )
        labelled += [
            row
            for row in rows
            if not label_column
            or _has_label(row, label_column)
            or column_names.SELECTED_BY in row.cells
        ]
    return [row for row in labelled if not task.is_empty(row.raw)]


def _held_out_inputs(info: ModelInfo) -> list[Any]:
    """Return the dev and test inputs whose predictions are stored with a model."""
    folder = Path(info.name)
    files = (f"{PREDICTIONS_FOLDER}/{split}.jsonl" for split in ("dev", "test"))
    records = [record for file in files for record in read_json_lines(folder, file) or ()]
    with report_damaged_run(folder):
        return [info.scorer.recorded_input(record) for record in records]
