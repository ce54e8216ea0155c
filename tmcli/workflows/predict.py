"""This module implements `tmcli predict`, which streams a model's predictions for new texts."""

import json
import operator
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tmcli.data.annotation_tools.handouts import LabelSchema
from tmcli.data.annotation_tools.review_sheets import CORRECTION_COLUMN, LABEL_COLUMN
from tmcli.data.examples import Pair
from tmcli.data.formats.frames import is_lent
from tmcli.data.formats.suffixes import PARQUET
from tmcli.data.formats.text_files import suffix_of
from tmcli.data.inputs import InputRow, Inputs
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import named
from tmcli.errors import InputError, listed
from tmcli.inference.abstention.answers import table_cells
from tmcli.inference.jobs.blocks import BlockStore, in_blocks, run_blocks, storing
from tmcli.inference.jobs.work import PredictWork
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import inputs_for
from tmcli.progress import log, silently, summed_shares, track, warn_of_share
from tmcli.reporting.labelling_files import (
    TOOLS,
    check_tool_output,
    handout_of,
    label_schema,
    refuse_to_replace_answers,
    review_choices,
    write_for_tool,
)
from tmcli.reporting.output_files import (
    as_json_array,
    as_json_lines,
    check_writable,
    log_written,
    unused_name,
    write_whole,
)
from tmcli.reporting.parquet_files import write_parquet
from tmcli.reporting.spreadsheets import SPREADSHEETS, write_spreadsheet
from tmcli.runs.cluster import connected
from tmcli.runs.processes import is_main_process
from tmcli.runs.seen_texts import Seen
from tmcli.settings.fields import check_for_task
from tmcli.settings.inference import PredictSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import PRETRAINING
from tmcli.tasks.base import Record, Task

_ROWS_PER_UPDATE = 2048
_ARROW_TYPES = {float: "float64", int: "int64"}
_TRAINED_ON = "trained_on"
_YES_OR_NO = {True: "yes", False: "no"}
_ENTITY_COLUMNS = ["file", "line", "type", "text", "start", "end", "score"]
_SUPPORTED_ENDINGS = (".jsonl", ".json", ".conll", PARQUET, *SPREADSHEETS)
_UNSUPPORTED_ENDINGS = (
    ".xls", ".ods", ".pq", ".arrow", ".feather", ".parquet.gz", ".xlsx.gz",
    ".zst", ".bz2", ".xz", ".zip",
)  # fmt: skip


@dataclass
class Predictions:
    """`Predictions` is a lazy stream with a dictionary of results for each input, in input order.

    The model runs as the stream is read, and the stream can be read only once.
    """

    settings: PredictSettings
    info: ModelInfo
    work: PredictWork
    inputs: Inputs
    store: BlockStore | None = None
    count: int = 0
    """This many inputs have been predicted so far."""

    def records(self) -> Iterator[Record]:
        """Yield one dictionary for each input, with the input, the prediction and other columns."""
        for record, row in self._with_rows():
            if columns := self.inputs.other_cells(row):
                record = record | {column_names.OWN_COLUMNS: columns}
            yield record

    def as_json(self) -> dict[str, Any]:
        return {"predictions": list(self.records())}

    def lines(self) -> Iterator[str]:
        """Yield the predictions as text in the output format: JSON Lines, JSON or CoNLL."""
        return _WRITERS[_format(self.settings, self.info)](self.records())

    def write(self, path: Path) -> None:
        """Write the predictions to a file, in the format that --format or the file's name gives."""
        kind = _format(self.settings, self.info)
        if kind in _WRITERS:
            write_whole(path, self._with_progress(self.lines()))
        elif kind == "entities":
            self._write_entities(path)
        elif kind in TOOLS:
            handouts = (
                handout_of(record, self.inputs.other_cells(row), {})
                for record, row in self._with_rows()
            )
            log.info(write_for_tool(path, kind, self._with_progress(handouts), _schema(self.info)))
        else:
            self._write_table(path, for_review=kind == "review")

    def _write_table(self, path: Path, for_review: bool) -> None:
        """Write the input's columns and the predictions.

        If `for_review` is set, also add empty columns for a person's label and decision.
        """
        task = self.info.scorer
        input_columns = self.inputs.columns()
        is_parquet = suffix_of(path) == PARQUET
        trial = self._trial_cells()
        added = list(trial)
        # A Parquet column that is never true costs less than a scan of a large input.
        if self._seen.tables and (is_parquet or self._may_hold_training_rows()):
            added.append(_TRAINED_ON)
        choices = {}
        if for_review:
            label = CORRECTION_COLUMN if named(input_columns, {LABEL_COLUMN}) else LABEL_COLUMN
            choices = review_choices(_schema(self.info), label, has_suggestions=True)
            suggestion, *others = added
            added = [suggestion, *(name for name in choices if name not in input_columns), *others]

        def rows() -> Iterator[list[Any]]:
            for record, row in self._with_rows():
                has_answer = not task.is_empty(task.recorded_input(record))
                answer = table_cells(task, record) if has_answer else {}
                if has_answer:
                    was_trained = bool(record.get(_TRAINED_ON))
                    answer[_TRAINED_ON] = was_trained if is_parquet else _YES_OR_NO[was_trained]
                yield [*map(row.cells.get, input_columns), *map(answer.get, added)]

        columns = input_columns + [unused_name(name, input_columns) for name in added]
        if not is_parquet:
            write_spreadsheet(
                path, columns, self._with_progress(rows()), self.inputs.delimiter, choices
            )
            return
        kinds = {
            key: _ARROW_TYPES[type(cell)]
            for key, cell in trial.items()
            if type(cell) in _ARROW_TYPES
        }
        kinds[_TRAINED_ON] = "bool"
        types = {unused_name(key, input_columns): kind for key, kind in kinds.items()}
        write_parquet(
            path, columns, self._with_progress(rows()), {**types, **self.inputs.arrow_types}
        )

    def _write_entities(self, path: Path) -> None:
        """Write a row for each entity, with the other columns of its text."""
        (source,) = self.settings.file or ("",)
        is_folder = bool(source) and Path(source).is_dir() and not self.inputs.arrow_types
        own = [name for name in self.inputs.columns() if name not in self.inputs.input_columns]
        if is_folder:
            own.remove("file")
        marks = [column_names.ABSTAIN] if self.info.abstention else []

        def rows() -> Iterator[list[Any]]:
            for record, row in self._with_rows():
                file = row.cells["file"] if is_folder else source
                breaks = [match.start() for match in re.finditer("\n", record["text"])]
                for entity in record["entities"] or ():
                    line = bisect_left(breaks, entity["start"]) + 1 if is_folder else row.line
                    found = [entity[key] for key in ("label", "text", "start", "end")]
                    scored = [round(entity["score"], 4), *map(entity.get, marks)]
                    yield [file, line, *found, *scored, *map(row.cells.get, own)]

        added = _ENTITY_COLUMNS + marks
        columns = added + [unused_name(name, added) for name in own]
        write_spreadsheet(path, columns, self._with_progress(rows()), self.inputs.delimiter)

    def _trial_cells(self) -> Record:
        """Return the cells of a prediction, which give the names and types of the added columns.

        A dummy text is predicted, because the first real row may be empty and so get no prediction.
        """
        task = self.info.scorer
        trial = Pair("a", "a") if task.input_shape == "pair" else "a"
        with silently(), summed_shares(warn=False), connected(self.settings.scheduler) as cluster:
            ((_, payload),) = run_blocks(iter([InputRow(trial, {}, 0)]), self.work, None, cluster)
        return table_cells(task, json.loads(payload)[0])

    def _may_hold_training_rows(self) -> bool:
        """Return whether any input may be in the model's training data.

        This decides whether a spreadsheet gets a `trained_on` column, so the input file is scanned
        before any row is written. A pipe cannot be read twice, so for a pipe the result is true.
        """
        if not all(Path(file).is_file() or is_lent(file) for file in self.settings.file):
            return True
        with silently():
            rows = inputs_for(self.settings, self.info, self.settings.pair).rows
            return any(
                self._seen.trained_on([row.raw for row in block]).any() for block in in_blocks(rows)
            )

    @cached_property
    def _seen(self) -> Seen:
        """Return the hashes of the texts that the model was trained on, or none if unknown."""
        is_supervised_run = self.info.run and self.info.task != PRETRAINING
        return Seen.read(Path(self.info.name)) if is_supervised_run else Seen({})

    def _marked(self, raw_inputs: list[Any], records: list[Record]) -> list[Record]:
        """Return the predictions, adding `trained_on: True` to those whose input was trained on."""
        if not self._seen.tables:
            return records
        known = self._seen.trained_on(raw_inputs)
        outcome = f"were trained on, and are marked {_TRAINED_ON}. Their answers prove nothing."
        warn_of_share(int(known.sum()), len(raw_inputs), outcome)
        return [
            record | {_TRAINED_ON: True} if is_known else record
            for record, is_known in zip(records, known, strict=True)
        ]

    def _with_rows(self) -> Iterator[tuple[Record, InputRow]]:
        """Yield each input's prediction, paired with its row of the input file."""
        with summed_shares(), connected(self.settings.scheduler) as cluster:
            for chunk, payload in run_blocks(self.inputs.rows, self.work, self.store, cluster):
                raw_inputs = [row.raw for row in chunk]
                records = self._marked(raw_inputs, json.loads(payload))
                self.count += len(chunk)
                if self.info.task != PRETRAINING:
                    empty = sum(map(self.info.scorer.is_empty, raw_inputs))
                    warn_of_share(empty, len(raw_inputs), "are empty, and get no answer.")
                if self.info.abstention:
                    abstained = sum(bool(record["abstain"]) for record in records)
                    warn_of_share(abstained, len(records), "are marked abstain, and need a person.")
                if self.settings.min_score is not None:
                    records = _abstaining(self.info.scorer, records, self.settings.min_score)
                yield from zip(records, chunk, strict=True)
        self.work.release()

    def _with_progress(self, rows: Iterable[Any]) -> Iterator[Any]:
        """Yield the rows unchanged, while showing how many inputs have been predicted."""
        with track("Predicting") as show:
            for number, row in enumerate(rows):
                if number % _ROWS_PER_UPDATE == 0:
                    show(None, f"{self.count:,} done")
                yield row


def predict(settings: PredictSettings) -> Predictions | dict[str, Any]:
    """Write the predictions to a file, or return them as a stream if no file is named."""
    if not is_main_process():
        # Under a launcher such as torchrun, the first process does the whole job.
        return {}
    if settings.output:
        check_writable(settings.output)
        refuse_to_replace_answers(settings.output)
        if settings.output.name.lower().endswith(_UNSUPPORTED_ENDINGS):
            raise InputError(
                f"{settings.output}: give -o a name that ends in one of "
                f"{listed(_SUPPORTED_ENDINGS)}."
            )
    info = ModelInfo.find(settings.model, settings.trust_remote_code)
    info = info.for_pairs() if settings.pair or settings.pair_column else info
    check_for_task(settings, info.task)
    _check_format(settings, info)
    if settings.min_score is not None:
        _check_probabilities(info)
    log.info(f"Task     {info.task}")
    if info.labels:
        log.info(f"Labels   {len(info.labels)}: {listed(info.labels)}")
    inputs = inputs_for(settings, info, settings.pair)
    work = PredictWork(info, LoadSettings.of(settings), settings.top_k, settings.tokens)
    if not settings.scheduler:
        # A model that cannot be loaded is reported before any output is begun.
        work.model()
    if not settings.output:
        return Predictions(settings, info, work, inputs)
    with storing(settings.output, work.identity, settings.resume) as store:
        predictions = Predictions(settings, info, work, inputs, store)
        predictions.write(settings.output)
    return log_written(predictions.count, "predictions", settings.output)


def _abstaining(task: Task, records: list[Record], min_score: float) -> list[Record]:
    """Return the predictions without the labels or entities that score below `min_score`."""
    kept = [
        record
        if task.is_empty(task.recorded_input(record))
        else task.above_min_score(record, min_score)
        for record in records
    ]
    outcome = f"score under {min_score:g}, and get no label."
    if task.marks_entities:
        outcome = f"have entities that score under {min_score:g}, which are left out."
    warn_of_share(sum(map(operator.ne, kept, records)), len(records), outcome)
    return kept


def _schema(info: ModelInfo) -> LabelSchema:
    """Return what a person would be asked for, or raise an error if the task has no such form."""
    schema = None if info.task == PRETRAINING else label_schema(info.scorer, info.labels)
    if schema is None:
        raise InputError(
            "Only classes, label sets and entities can be reviewed, and this model does "
            f"{info.task}. Leave out --format."
        )
    return schema


def _check_format(settings: PredictSettings, info: ModelInfo) -> None:
    """Raise an error if the output format does not suit the model or the output file's name."""
    kind = _format(settings, info)
    if info.task != "tagging" and (settings.tokens or kind == "conll"):
        raise InputError(f"--tokens and CoNLL output are for tagging; this model does {info.task}.")
    if kind == "conll" and info.abstention:
        raise InputError("CoNLL cannot show where this model abstains. Write .jsonl or .csv.")
    if kind in _WRITERS:
        return
    if info.task == PRETRAINING:
        raise InputError("This model predicts words, which fit no spreadsheet. Write .jsonl.")
    if settings.output is None:
        raise InputError(f"--format {kind} is written to a file. Name one with -o.")
    if kind in TOOLS:
        check_tool_output(settings.output, kind, _schema(info))
    elif kind == "entities" and len(settings.file) > 1:
        raise InputError("--format entities takes one file or one folder. Give them one at a time.")
    elif suffix_of(settings.output) not in SPREADSHEETS and (kind, suffix_of(settings.output)) != (
        "table",
        PARQUET,
    ):
        raise InputError(
            f"For --format {kind}, give -o a name that ends in {listed(SPREADSHEETS)}."
        )
    elif kind == "entities" and not info.scorer.marks_entities:
        raise InputError("--format entities is for a tagger of entities. Leave it out.")


def _check_probabilities(info: ModelInfo) -> None:
    """Check that --min-score can be applied to the model that `info` describes.

    Raise an `InputError` unless the model predicts one label, or entities, with a probability. Warn
    if its probabilities are not calibrated.
    """
    if info.task == PRETRAINING or not (
        info.scorer.gives_probabilities or info.scorer.marks_entities
    ):
        raise InputError(
            f"--min-score is for classification, pairs and entities; this model does {info.task}."
        )
    if not (info.run and info.run.calibrated):
        log.warning(
            "This model's scores are not calibrated, so --min-score is no promise of accuracy."
        )


def _format(settings: PredictSettings, info: ModelInfo) -> str:
    """Return the value of --format, or else the format that -o's ending implies."""
    if settings.format:
        return settings.format
    suffix = suffix_of(settings.output) if settings.output else ""
    if suffix == ".xlsx" and info.task != PRETRAINING and label_schema(info.scorer, info.labels):
        return "review"
    if suffix in (*SPREADSHEETS, PARQUET):
        return "table"
    return suffix[1:] if suffix[1:] in _WRITERS else "jsonl"


def _as_conll(records: Iterable[Record]) -> Iterator[str]:
    """Yield each tagged sentence in CoNLL format, followed by a blank line.

    An empty text gives only the blank line.
    """
    for record in records:
        pairs = zip(record["tokens"], record["tags"], strict=True) if record["tags"] else ()
        yield "".join(f"{word}\t{tag}\n" for word, tag in pairs) + "\n"


_WRITERS = {"jsonl": as_json_lines, "json": as_json_array, "conll": _as_conll}
