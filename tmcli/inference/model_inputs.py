"""New texts for a model, read as its own data was."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from tmcli.data.formats.detect import ConllFile
from tmcli.data.inputs import Inputs, inputs_of, open_inputs
from tmcli.data.schema.columns import ColumnError
from tmcli.data.schema.trained_columns import TrainedColumns
from tmcli.runs.record import Run
from tmcli.settings.groups import ONE_TEXT, ReadSettings, TextSettings


def inputs_like(
    file: str,
    settings: TextSettings,
    run: Run | None,
    task: Any = None,
    with_context: bool = False,
) -> Inputs:
    """Read a file from the columns that the run was trained on.

    With no `task`, each row gives one text, and the file's content tells its format.
    """
    given = {field.name: getattr(settings, field.name) for field in fields(TextSettings)}
    reading = ReadSettings(**given, task=task)
    has_columns = run and (task or run.task in (*ONE_TEXT, "text-to-text"))
    trained = TrainedColumns.of(run.settings) if run and has_columns else TrainedColumns()
    source = open_inputs(file, trained.for_opening(reading))
    if isinstance(source, ConllFile) and run and not reading.text_column:
        numbers = filter(str.isdecimal, run.requested.get("text_column", ()))
        reading = replace(reading, text_column=tuple(numbers))
    if with_context and run:
        with suppress(ColumnError):
            grouped = replace(reading, group_column=run.requested.get("group_column"))
            return inputs_of(source, trained.for_reading(source, grouped), with_context)
    return inputs_of(source, trained.for_reading(source, reading), with_context)
