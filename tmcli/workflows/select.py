"""This module implements `tmcli select`, which chooses the texts to label next."""

from dataclasses import replace
from typing import Any

import numpy as np

from tmcli.analysis.candidates import Candidates, read_candidates
from tmcli.analysis.selection import (
    Choice,
    Pool,
    choose_at_random,
    choose_diverse,
    choose_uncertain,
)
from tmcli.data.annotation_tools.handouts import LabelSchema
from tmcli.data.class_descriptions import read_classes
from tmcli.data.inputs import InputRow
from tmcli.data.schema import column_names
from tmcli.errors import InputError, listed
from tmcli.inference.abstention.rule import Predicted, with_abstention
from tmcli.inference.load import ModelInfo
from tmcli.inference.text_vectors import (
    Embed,
    lsa_vectors,
    model_embed,
    plain_text,
    pretrained_embed,
    share_cache,
)
from tmcli.methods.transformer.default_encoders import default_encoders
from tmcli.progress import log
from tmcli.reporting.labelling_files import (
    check_tool_output,
    handout_of,
    label_schema,
    refuse_to_replace_answers,
    review_instructions,
    write_for_tool,
)
from tmcli.reporting.labelling_sheets import SHEET_ENDINGS, own_cells, write_sheet
from tmcli.reporting.output_files import check_writable, log_written
from tmcli.settings.labelling import TF_IDF, SelectSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import PRETRAINING
from tmcli.tasks import task_for
from tmcli.tasks.base import Record, Task


def select(settings: SelectSettings) -> dict[str, Any]:
    """Choose a batch of texts, and write it for a spreadsheet or an annotation tool."""
    path = settings.output
    check_writable(path)
    refuse_to_replace_answers(path)
    info = ModelInfo.find(settings.model, settings.trust_remote_code) if settings.model else None
    if info and settings.pair_column:
        info = info.for_pairs()
    task, schema = _task_and_schema(settings, info)
    if settings.format:
        check_tool_output(path, settings.format, schema)
    elif path.suffix.lower() not in SHEET_ENDINGS:
        raise InputError(
            f"{path}: give -o a name that ends in {listed(SHEET_ENDINGS)}, or name an "
            "annotation tool with --format."
        )
    candidates = read_candidates(settings, info, task)
    choices = _choose(candidates, settings, info) if candidates.rows else []
    if not choices:
        raise InputError(f"{settings.pool} has no text left to choose. Give other texts.")
    if len(choices) < settings.number:
        log.warning(
            f"Only {len(choices):,} texts are neither labelled nor near-duplicates of each other."
        )
    rows = [candidates.rows[choice.index] for choice in choices]
    records = [_record(task, row, choice) for row, choice in zip(rows, choices, strict=True)]
    if info and info.abstention and not settings.random:
        # The scores are then those that `predict` gives. Whether it would abstain is left out.
        calibrated = with_abstention(
            task, info.abstention, Predicted(records, np.full(len(records), np.inf))
        )
        records = [
            {key: new[key] for key in old} for old, new in zip(records, calibrated, strict=True)
        ]
    marks = [
        {column_names.SELECTED_BY: choice.selected_by, column_names.REASON: choice.reason}
        for choice in choices
    ]
    if settings.format:
        handouts = [
            handout_of(
                record, own_cells(candidates.inputs.other_cells(row), candidates.label_column), mark
            )
            for record, row, mark in zip(records, rows, marks, strict=True)
        ]
        instructions = write_for_tool(path, settings.format, handouts, schema)
    else:
        has_suggestions = choices[0].prediction is not None
        write_sheet(
            path, candidates.inputs, rows, records, marks, task, schema, candidates.label_column
        )
        instructions = review_instructions(schema, has_suggestions)
    use = (
        "Then give the labelled file to a training command with --add, or as DATA at first. Chosen "
        "texts cannot test a model, so if you have no test file, label one from --random too."
    )
    if settings.random:
        use = "Then give the labelled file to a training command with --test."
    chosen = [
        {"row": row.line, "text": record["text"]} | mark
        for row, record, mark in zip(rows, records, marks, strict=True)
    ]
    next_steps = [instructions, use]
    return log_written(len(rows), "texts", path) | {"chosen": chosen, "next_steps": next_steps}


def _task_and_schema(settings: SelectSettings, info: ModelInfo | None) -> tuple[Task, LabelSchema]:
    """Return the task of the model or of --task, and what a person is asked to label."""
    classes = set(read_classes(settings.classes, settings.encoding)) if settings.classes else set()
    if info is None:
        task = task_for(settings.task or ("pairs" if settings.pair_column else "classification"))
        return task, LabelSchema(task.spec.target, sorted(classes), task.input_shape == "pair")
    schema = None if info.task == PRETRAINING else label_schema(info.scorer, info.labels)
    if schema is None:
        raise InputError(
            f"--model needs a model of classes, label sets or entities, and {info.name} is not "
            "one. Leave it out to choose diverse texts, with --encoder if you have your own."
        )
    if settings.task not in (None, info.task):
        raise InputError(f"The model does {info.task}, and not {settings.task}. Leave out --task.")
    return info.scorer, replace(schema, classes=sorted(classes | set(schema.classes)))


def _choose(
    candidates: Candidates, settings: SelectSettings, info: ModelInfo | None
) -> list[Choice]:
    pool = candidates.pool
    if settings.random:
        return choose_at_random(pool, settings.number, settings.seed)
    if info is None:
        return choose_diverse(pool, settings.number, settings.seed, _first_embed(pool, settings))
    model = info.model(LoadSettings.of(settings))
    share_cache(info, model)
    embed = model_embed(info, model) or lsa_vectors
    return choose_uncertain(pool, settings.number, settings.seed, model, embed)


def _first_embed(pool: Pool, settings: SelectSettings) -> Embed:
    """Return the function that embeds the texts for a first batch, which has no model."""
    name = settings.encoder
    if name is None:
        from tmcli.engine.hf.hub import is_available

        name = default_encoders("class", [plain_text(raw) for raw in pool.inputs])[0]
        if not is_available(name):
            log.info(f"{name} cannot be downloaded, so texts are compared by their words.")
            name = TF_IDF
    log.info(f"Encoder  {name}")
    return lsa_vectors if name == TF_IDF else pretrained_embed(name, settings)


def _record(task: Task, row: InputRow, choice: Choice) -> Record:
    """Return a chosen text as a JSON prediction, which has only the text if there is no model."""
    return (
        task.echo(row.raw) if choice.prediction is None else task.record(row.raw, choice.prediction)
    )
