"""`tmcli predict`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tmcli.data.columns import ColumnError
from tmcli.data.examples import Pair
from tmcli.data.files import suffix_of
from tmcli.data.inputs import Inputs, is_empty, read_inputs
from tmcli.errors import InputError, listed
from tmcli.progress import log, summed_shares, track, warn_of_share, without_bars
from tmcli.settings.commands import PredictSettings
from tmcli.settings.fields import check_for_task
from tmcli.settings.groups import InputSettings, ReadSettings, TextSettings
from tmcli.tasks import task_for
from tmcli.tasks.base import Record
from tmcli.workflows.loading import PRETRAINING, Predictor, Stored
from tmcli.workflows.spreadsheets import SPREADSHEETS, write_spreadsheet
from tmcli.workflows.writing import check_writable, unused_name, write_whole

# Enough to sort into batches of like length, and little enough to keep memory flat.
_CHUNK = 2048
_NOT_WRITTEN = {".xls", ".ods", ".parquet", ".gz"}


@dataclass
class Predictions:
    """One record for each input, in order, made as they are read."""

    settings: PredictSettings
    predictor: Predictor
    inputs: Inputs
    count: int = 0

    def records(self) -> Iterator[Record]:
        return (record for record, _ in self._with_cells())

    def lines(self) -> Iterator[str]:
        for record in self.records():
            if _format(self.settings) == "jsonl":
                yield json.dumps(record, ensure_ascii=False) + "\n"
            else:
                pairs = zip(record["tokens"], record["tags"], strict=True)
                yield "".join(f"{word}\t{tag}\n" for word, tag in pairs) + "\n"

    def write(self, path: Path) -> None:
        if _format(self.settings) != "table":
            write_whole(path, self._counted(self.lines()))
            return
        task, own = task_for(self.predictor.task, self.predictor.labels), self.inputs.columns()

        def added_cells(record: Record) -> Record:
            # In a sheet, a guess for an empty text would pass for a label.
            new = task.cells(record)
            return dict.fromkeys(new) if is_empty(task.recorded_input(record), task.name) else new

        made = ((added_cells(record), cells) for record, cells in self._with_cells())
        first = list(islice(made, 1))
        added = [unused_name(name, own) for name in (first[0][0] if first else ())]
        rows = ([*map(cells.get, own), *new.values()] for new, cells in chain(first, made))
        write_spreadsheet(path, own + added, self._counted(rows), self.inputs.delimiter)

    def _with_cells(self) -> Iterator[tuple[Record, dict[str, Any]]]:
        split = self.settings.tokens
        with summed_shares():
            while chunk := list(islice(self.inputs.rows, _CHUNK)):
                raws = [raw.split() if split and isinstance(raw, str) else raw for raw, _ in chunk]
                # A bar for each chunk would start again and again, and fight with the results.
                with without_bars():
                    records = self.predictor.predict(raws, self.settings.top_k)
                self.count += len(chunk)
                empty = sum(is_empty(raw, self.predictor.task) for raw in raws)
                warn_of_share(empty, len(raws), "are empty, so their predictions mean nothing.")
                if self.settings.min_score is not None:
                    records = _abstaining(records, self.settings.min_score)
                yield from zip(records, (cells for _, cells in chunk), strict=True)

    def _counted(self, rows: Iterable[Any]) -> Iterator[Any]:
        with track("Predicting") as show:
            for number, row in enumerate(rows):
                if number % _CHUNK == 0:
                    show(None, f"{self.count:,} done")
                yield row


def predict(settings: PredictSettings) -> Predictions:
    """Faults in the call are raised here, before the first record is made."""
    if settings.output:
        check_writable(settings.output, [settings.file])
        if settings.output.suffix.lower() in _NOT_WRITTEN:
            raise InputError(f"{settings.output}: name it .jsonl, .conll, {listed(SPREADSHEETS)}.")
    stored = Stored.find(settings.model, settings.trust_remote_code)
    stored = stored.doing("pairs" if settings.pair or settings.pair_column else None)
    check_for_task(settings, stored.task)
    if stored.task != "tagging" and (settings.tokens or _format(settings) == "conll"):
        raise InputError(
            f"--tokens and CoNLL output are for tagging; this model does {stored.task}."
        )
    if stored.task == PRETRAINING and _format(settings) == "table":
        raise InputError("This model predicts words, which fit no spreadsheet. Write .jsonl.")
    if settings.min_score is not None:
        _check_probabilities(stored)
    log.info(f"Task     {stored.task}")
    if stored.labels:
        log.info(f"Labels   {len(stored.labels)}: {listed(stored.labels)}")
    inputs = inputs_for(settings, stored)
    return Predictions(settings, Predictor(stored, settings), inputs)


def _abstaining(records: list[Record], least: float) -> list[Record]:
    warn_of_share(
        sum(r["score"] < least for r in records),
        len(records),
        f"score under {least:g}, and get no label.",
    )
    return [record | {"label": None} if record["score"] < least else record for record in records]


def _check_probabilities(stored: Stored) -> None:
    if stored.task == PRETRAINING or not task_for(stored.task, stored.labels).gives_probabilities:
        raise InputError(
            f"--min-score is for classification and pairs; this model does {stored.task}."
        )
    if not (stored.run and stored.run.calibrated):
        log.warning(
            "This model's scores are not calibrated, so --min-score is no promise of accuracy."
        )


def _format(settings: PredictSettings) -> str:
    suffix = suffix_of(settings.output) if settings.output else ""
    by_name = "table" if suffix in SPREADSHEETS else "conll" if suffix == ".conll" else "jsonl"
    return settings.format or by_name


def inputs_for(settings: InputSettings, stored: Stored) -> Inputs:
    if settings.file is None:
        pairs = map(Pair, settings.text, settings.pair)
        return Inputs.paired(pairs) if settings.pair else Inputs.bare(settings.text)
    return file_inputs(settings.file, settings, stored, settings.context)


def file_inputs(
    file: str, settings: TextSettings, stored: Stored, context: str | None = None
) -> Inputs:
    """Read as the model's own data was, where the file allows."""
    trained = stored.asked
    text, pair = tuple(trained.get("text_column", ())), trained.get("pair_column")
    # The format of a tagger's input is told by its content.
    task: Any = {"tagging": None, PRETRAINING: "classification"}.get(stored.task, stored.task)

    def read(text: tuple[str, ...], pair: str | None) -> Inputs:
        reading = ReadSettings(
            text_column=text,
            pair_column=pair,
            encoding=settings.encoding,
            sheet=settings.sheet,
            task=task,
        )
        if (context or trained.get("context")) != "document":
            return read_inputs(file, reading)
        with suppress(ColumnError):
            grouped = replace(reading, group_column=trained.get("group_column"))
            return read_inputs(file, grouped, with_context=True)
        return read_inputs(file, reading, with_context=True)

    if settings.text_column or settings.pair_column:
        return read(settings.text_column, settings.pair_column)
    if text or pair:
        try:
            return read(text, pair)
        except ColumnError:
            columns = listed(filter(None, [*text, pair]))
            log.warning(f"The model was trained on {columns}, which this file lacks.")
    elif (
        stored.run
        and task
        and not any(map(str.isdecimal, own := stored.run.settings.get("text_column", ())))
    ):
        # Columns that no option named are no promise, but they beat a fresh guess.
        with suppress(ColumnError):
            return read(tuple(own), stored.run.settings.get("pair_column"))
    return read((), None)
