"""This module reads new texts for a model in the same way as its training data was read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tmcli.data.examples import Pair
from tmcli.data.formats.detect import ConllFile
from tmcli.data.inputs import Inputs, inputs_of, open_inputs
from tmcli.data.schema.columns import ColumnError
from tmcli.data.schema.trained_columns import TrainedColumns
from tmcli.inference.load import ModelInfo
from tmcli.runs.record import Run, task_of
from tmcli.settings.data_options import ReadSettings, TextOptions
from tmcli.settings.inference import ExplainSettings, PredictSettings
from tmcli.settings.tasks import PRETRAINING, TASKS, TaskName


def inputs_for(
    settings: PredictSettings | ExplainSettings, info: ModelInfo, pairs: Sequence[str] = ()
) -> Inputs:
    """Return the inputs to predict on or explain: the rows of the input file, or else --text.

    `pairs` holds the second text for each --text value, if the model reads pairs of texts.
    """
    if settings.file:
        files = (file_inputs(file, settings, info, settings.context) for file in settings.file)
        return Inputs.joined(*files)
    if pairs:
        return Inputs.paired(map(Pair, settings.text, pairs))
    return Inputs.bare(settings.text)


def file_inputs(
    file: str, settings: TextOptions, info: ModelInfo, context: str | None = None
) -> Inputs:
    """Read a file of inputs to predict on, in the same way as the model's training data.

    `context` is the value of --context, and defaults to the model's saved value. If it is
    `document`, each sentence is linked to the document that contains it.
    """
    task = "classification" if info.task == PRETRAINING else info.scorer.unlabelled_layout
    with_context = (context or info.description.encoder.context) == "document"
    return inputs_like(file, settings, info.run, task, with_context)


def inputs_like(
    file: str,
    settings: TextOptions,
    run: Run | None,
    task: TaskName | None = None,
    with_context: bool = False,
) -> Inputs:
    """Read a file of inputs, looking for the columns that a model was trained on.

    `run` is the model's `run.json`, if it has one. `task` says what to read, such as one text or a
    pair of texts per row. If it is None, single texts are read in whichever format is detected.
    With `with_context`, each sentence is linked to the document that contains it.
    """
    reading = ReadSettings.of(settings, task=task)
    reads_one_text = run is not None and run.task in TASKS and task_of(run).input_shape != "pair"
    trained = TrainedColumns()
    if run and (task or reads_one_text):
        trained = TrainedColumns.of(run.settings)
    source = open_inputs(file, trained.for_opening(reading))
    if isinstance(source, ConllFile) and run and not reading.text_column:
        numbers = [column for column in run.requested.get("text_column", ()) if column.isdecimal()]
        reading = replace(reading, text_column=tuple(numbers))
    if with_context and run:
        with suppress(ColumnError):
            grouped = replace(reading, group_column=run.requested.get("group_column"))
            return inputs_of(source, trained.for_reading(source, grouped), with_context)
    return inputs_of(source, trained.for_reading(source, reading), with_context)
