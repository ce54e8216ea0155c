"""`tmcli predict`."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from tmcli.data.columns import ColumnError
from tmcli.data.files import suffix_of
from tmcli.data.inputs import read_inputs
from tmcli.errors import InputError, listed
from tmcli.progress import display, log, no_display
from tmcli.settings.commands import PredictSettings
from tmcli.settings.groups import ReadSettings
from tmcli.tasks.base import RawInput, Record
from tmcli.workflows.loading import Predictor, Stored
from tmcli.workflows.writing import check_writable

# Enough to sort into batches of like length, and little enough to keep memory flat.
_CHUNK = 2048
_NOT_WRITTEN = {".csv", ".tsv", ".xlsx", ".parquet", ".gz"}


def predict(settings: PredictSettings) -> Iterator[Record]:
    """One record for each input, in order. Faults in the call are raised before the first."""
    _check_output(settings)
    stored = Stored.find(settings.model)
    if stored.task != "tagging" and (settings.tokens or output_format(settings) == "conll"):
        raise InputError(
            f"--tokens and CoNLL output are for tagging; this model does {stored.task}."
        )
    log.info(f"Task     {stored.task}")
    if stored.labels:
        log.info(f"Labels   {len(stored.labels)}: {listed(stored.labels)}")
    inputs = _inputs(settings, stored)
    if settings.tokens:
        inputs = (raw.split() if isinstance(raw, str) else raw for raw in inputs)
    return _records(Predictor(stored, settings), inputs, settings.top_k)


def output_format(settings: PredictSettings) -> str:
    named_conll = settings.output is not None and suffix_of(settings.output) == ".conll"
    return settings.format or ("conll" if named_conll else "jsonl")


def formatted(record: Record, form: str) -> str:
    """A record as its lines of output."""
    if form == "jsonl":
        return json.dumps(record, ensure_ascii=False) + "\n"
    return (
        "".join(f"{a}\t{b}\n" for a, b in zip(record["tokens"], record["tags"], strict=True)) + "\n"
    )


def _inputs(settings: PredictSettings, stored: Stored) -> Iterator[RawInput]:
    if settings.file is None:
        return iter(settings.text)
    trained_on = tuple(stored.run.requested.get("text_column", ())) if stored.run else ()
    task = "classification" if stored.task != "tagging" else None

    def read(columns: tuple[str, ...]) -> Iterator[RawInput]:
        reading = ReadSettings(text_column=columns, encoding=settings.encoding, task=task)  # type: ignore[arg-type]
        return read_inputs(str(settings.file), reading)

    if trained_on and not settings.text_column:
        try:
            return read(trained_on)
        except ColumnError:
            log.warning(f"The model was trained on {listed(trained_on)}, which this file lacks.")
    return read(settings.text_column)


def _records(
    predictor: Predictor, inputs: Iterable[RawInput], top_k: int | None
) -> Iterator[Record]:
    while chunk := list(islice(inputs, _CHUNK)):
        # A bar for each chunk would start again and again, and fight with the results.
        token = display.set(no_display)
        try:
            records = predictor.predict(chunk, top_k)
        finally:
            display.reset(token)
        yield from records


def _check_output(settings: PredictSettings) -> None:
    output = settings.output
    if output is None:
        return
    check_writable(output)
    if output.suffix.lower() in _NOT_WRITTEN:
        raise InputError(
            f"{output}: predictions are JSON Lines or CoNLL. Name it .jsonl or .conll."
        )
    if settings.file and output.resolve() == Path(settings.file).resolve():
        raise InputError(f"{output} is the input too, and would be lost. Choose another -o.")
