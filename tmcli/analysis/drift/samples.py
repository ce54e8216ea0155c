"""This module reads the new texts of `tmcli drift`, and the reference to compare them with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from random import Random
from typing import Any

from tmcli.analysis.drift.shift import FEWEST_TEXTS
from tmcli.data.cells.dates import read_dates
from tmcli.data.dataset import SPLIT_FROM_TRAIN
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.inputs import InputRow, Inputs
from tmcli.data.leakage.duplicates import input_duplicate_key
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import named
from tmcli.errors import InputError, counted, listed
from tmcli.inference.labelled_rows import LabelledRows
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import file_inputs
from tmcli.inference.text_vectors import plain_text
from tmcli.progress import log
from tmcli.runs.record import CALIBRATION_FILE
from tmcli.runs.seen_texts import Seen
from tmcli.settings.data_options import TextOptions
from tmcli.settings.production import DriftSettings

_LARGEST_REFERENCE = 5000


@dataclass(frozen=True)
class Sample:
    """A `Sample` holds distinct texts from a file, on none of which the model was trained."""

    inputs: Inputs
    rows: list[InputRow]
    total: int
    """The file has this many texts."""
    trained_on: int
    """This many of the sampled texts were left out, because the model was trained on them."""
    empty: int
    """The file has this many rows with no text, which `total` does not count."""
    repeated_share: float
    """This share of the sampled texts was left out, because they repeat an earlier one."""


def read_sample(file: str, options: TextOptions, info: ModelInfo, size: int) -> Sample:
    """Read a random sample of a file's texts, in one pass and with bounded memory."""
    inputs = file_inputs(file, options, info)
    random = Random(0)
    reservoir: list[InputRow] = []
    total = empty = 0
    for row in inputs.rows:
        if info.scorer.is_empty(row.raw):
            empty += 1
            continue
        total += 1
        if total <= size:
            reservoir.append(row)
        elif (position := random.randrange(total)) < size:
            reservoir[position] = row
    reservoir.sort(key=lambda row: row.line)
    rows = list(compress(reservoir, _are_first(row.raw for row in reservoir)))
    # A model scores its training texts differently from new ones, which could hide a shift or
    # suggest a false one.
    seen = Seen.read(Path(info.name)) if info.run else Seen({})
    was_seen = seen.trained_on([row.raw for row in rows])
    was_seen |= seen.read_without_labels([plain_text(row.raw) for row in rows])
    unseen = list(compress(rows, ~was_seen))
    repeated_share = 1 - len(rows) / len(reservoir) if rows else 0.0
    return Sample(inputs, unseen, total, len(rows) - len(unseen), empty, repeated_share)


def _are_first(inputs: Iterable[Any]) -> Iterator[bool]:
    """Yield whether each input is the first of its duplicates."""
    known = set()
    for key in map(input_duplicate_key, inputs):
        yield key not in known
        known.add(key)


def months_of(sample: Sample, settings: DriftSettings) -> list[str]:
    """Return the month of each sampled row, such as `2020-03`, from --time-column."""
    columns = sample.inputs.columns()
    wanted = settings.time_column or ""
    found = named(columns, {column_names.plain(wanted)})
    if not found and wanted.isdecimal():
        found = columns[int(wanted) - 1 : int(wanted)]
    if not found:
        raise InputError(
            f"{settings.file} has no column {wanted!r}. Give --time-column one of "
            f"{listed(columns)}."
        )
    cells = {row.line: row.cells.get(found[0]) for row in sample.rows}
    dates = read_dates(cells, SourceLocation(settings.file), found[0], settings.time_format)
    return [f"{dates[row.line]:%Y-%m}" for row in sample.rows]


def read_reference(
    settings: DriftSettings, info: ModelInfo, new: Sample
) -> tuple[LabelledRows, str]:
    """Return the texts that stand for the model's own data, and a phrase that names them.

    The texts of --reference have no gold answers.
    """
    if settings.reference:
        options = TextOptions(encoding=settings.encoding)
        given = read_sample(settings.reference, options, info, _LARGEST_REFERENCE).rows
        rows, name = LabelledRows([row.raw for row in given], [{}] * len(given)), settings.reference
    else:
        rows, name = _stored_reference(info)
    if len(rows) < FEWEST_TEXTS:
        raise InputError(
            f"{settings.reference or settings.model} has {counted(len(rows), 'text')} to compare "
            f"with, and at least {FEWEST_TEXTS} are needed. Give --reference FILE, with texts that "
            "are like the training data but that the model was not trained on. They need no labels."
        )
    indices = list(compress(range(len(rows)), _are_first(rows.inputs)))
    # A text on both sides would be compared with itself.
    new_keys = {input_duplicate_key(row.raw) for row in new.rows}
    apart = [index for index in indices if input_duplicate_key(rows.inputs[index]) not in new_keys]
    if len(apart) >= FEWEST_TEXTS:
        indices = apart
    else:
        log.warning(
            f"{settings.file} holds the reference's own texts, so the comparison says little. Give "
            "texts that came later."
        )
    indices = sorted(Random(0).sample(indices, min(len(indices), _LARGEST_REFERENCE)))
    return LabelledRows([rows.inputs[i] for i in indices], [rows.fields[i] for i in indices]), name


def _stored_reference(info: ModelInfo) -> tuple[LabelledRows, str]:
    """Return a run's dev rows, with its test rows if both were cut from train at random.

    A test split that was given, or cut by time, may itself have drifted.
    """
    dev, test = (LabelledRows.held_out(info, split) for split in ("dev", "test"))
    run = info.run
    if run and dev and test:
        is_random = run.splits["test"].origin == SPLIT_FROM_TRAIN
        if is_random and not run.settings.get("time_column"):
            both = LabelledRows(dev.inputs + test.inputs, dev.fields + test.fields)
            return both, "the model's dev and test rows"
    if len(dev) >= FEWEST_TEXTS:
        return dev, "the model's dev rows"
    if test or not info.abstention:
        return test, "the model's test rows"
    return LabelledRows.stored(info, CALIBRATION_FILE), "the model's calibration rows"
