"""This module splits data by --time-column, so that a model is tested on its future."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from tmcli.data.cells.dates import read_dates
from tmcli.data.dataset import Dataset
from tmcli.data.examples import Example
from tmcli.data.formats.detect import Source
from tmcli.data.formats.table import Table
from tmcli.data.schema.columns import find_column
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings


def with_times(dataset: Dataset, sources: Mapping[str, Source], settings: ReadSettings) -> Dataset:
    """Return the data set with each example's `time` read from --time-column, if that is given."""
    if not settings.time_column:
        return dataset
    splits = {}
    for name, split in dataset.splits.items():
        table = sources[name]
        if not isinstance(table, Table):
            raise InputError(f"{table.name} has no columns. Leave out --time-column.")
        column = find_column(table, settings.time_column, "--time-column")
        lines = {example.line for example in split.examples}
        cells = {line: row.get(column) for line, row in table.rows() if line in lines}
        dates = read_dates(cells, table.places, column, settings.time_format)
        examples = [replace(example, time=dates[example.line]) for example in split.examples]
        splits[name] = replace(split, examples=examples)
    return replace(dataset, splits=splits)


def latest_split_off(examples: Sequence[Example], size: int) -> tuple[list[Example], list[Example]]:
    """Return the earlier examples, and about `size` of the latest ones.

    Examples of one moment stay together, so the second list is strictly later than the first.
    """
    moments, counts = np.unique([_time_of(example) for example in examples], return_counts=True)
    if len(moments) < 2:
        raise InputError(
            f"The rows that are left to split all have the time {moments[0]}, so none is later "
            "than the others. Leave out --time-column, or give --dev-size 0."
        )
    sizes_from = len(examples) - np.cumsum(counts)[:-1]
    start = moments[1:][np.abs(sizes_from - size).argmin()]
    earlier = [example for example in examples if _time_of(example) < start]
    return earlier, [example for example in examples if _time_of(example) >= start]


def with_note_on_periods(dataset: Dataset) -> Dataset:
    """Return the data set with a finding that gives the period of each split."""
    times = {name: sorted(map(_time_of, split.examples)) for name, split in dataset.splits.items()}
    periods = (
        f"{name} {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}" for name, dates in times.items()
    )
    summary = f"The splits cover these periods: {', '.join(periods)}."
    if "test" in times and times["test"][0] < times["train"][-1]:
        summary += " The given test split is not later than train, so it does not test the future."
    return dataset.with_finding("periods", summary)


def _time_of(example: Example) -> datetime:
    return example.time or datetime.min
