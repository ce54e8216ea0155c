"""This module writes the files in which a person labels texts or reviews a model's suggestions."""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tmcli.data.annotation_tools import doccano, label_studio, prodigy, review_sheets
from tmcli.data.annotation_tools.handouts import Handout, LabelSchema
from tmcli.data.formats.detect import open_file
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.file_examples import read_examples
from tmcli.errors import InputError
from tmcli.progress import silently
from tmcli.reporting.output_files import as_json_array, as_json_lines, write_whole
from tmcli.reporting.spreadsheets import SPREADSHEETS
from tmcli.reporting.tables.explanations import Record
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.labelling import ToolFormat
from tmcli.tasks.base import Task

_ENDINGS: dict[ToolFormat, str] = {
    "label-studio": ".json",
    "doccano": ".jsonl",
    "prodigy": ".jsonl",
}
TOOLS = tuple(_ENDINGS)


def label_schema(task: Task, labels: Iterable[str]) -> LabelSchema | None:
    """Return what a person is asked for in `task`, or None if no labelling file can hold that."""
    if not task.spec.has_labels or (task.spec.is_per_word and not task.marks_entities):
        return None
    return LabelSchema(
        task.spec.target, sorted(task.classes(list(labels))), task.input_shape == "pair"
    )


def handout_of(record: Record, columns: dict[str, Any], marks: dict[str, str]) -> Handout:
    """Return the text and the suggestion in a JSON prediction, which may hold only the text."""
    labels = record.get("labels") or ([record["label"]] if record.get("label") else [])
    entities = record.get("entities") or []
    return Handout(
        record["text"],
        record.get("text_pair"),
        columns,
        marks,
        labels,
        entities,
        record.get("score"),
    )


def review_choices(
    schema: LabelSchema, label_column: str, has_suggestions: bool
) -> dict[str, list[str]]:
    """Return the values that Excel offers in the label column and in the column of decisions."""
    decisions = [review_sheets.ACCEPT] if has_suggestions else []
    decisions.append(review_sheets.SKIP)
    if schema.target != "class":
        decisions.append(review_sheets.NONE)
    classes = [] if schema.target == "tags" else schema.classes
    return {label_column: classes, column_names.DECISION: decisions}


def review_instructions(schema: LabelSchema, has_suggestions: bool) -> str:
    """Return sentences that tell a person how to fill in a spreadsheet."""
    text = "Fill in the column label."
    if schema.target == "label-set":
        text = "Write each text's labels in the column label, with ; between them."
    elif schema.target == "tags":
        text = "Write each text's entities in the column label, as in `Ann Lee [PER]; Oslo [LOC]`."
    text += f" In {column_names.DECISION}, write skip to leave a row out"
    if schema.target != "class":
        text += ", none if nothing applies"
    return f"{text}, or accept if the suggestion is right." if has_suggestions else f"{text}."


def refuse_to_replace_answers(path: Path) -> None:
    """Raise an error if `path` is a file from tmcli in which a person has begun to label."""
    if path.is_file() and path.suffix.lower() in (*SPREADSHEETS, ".jsonl", ".json"):
        has_answers = False
        with silently(), suppress(InputError):
            has_answers = _has_answers(path)
        if has_answers:
            raise InputError(
                f"{path} has been filled in, and its labels would be lost. Choose another name."
            )


def _has_answers(path: Path) -> bool:
    reading = ReadSettings(skip_bad_rows=True, unchanged_means="unlabeled", keep_longest_span=True)
    table = open_file(path, reading)
    if not isinstance(table, Table) or not table.was_handed_out:
        return False
    if review_sheets.is_review_sheet(table) and review_sheets.has_answers(table):
        return True
    examples, _ = read_examples(table, reading)
    return bool(table.bad_rows.messages) or any(one.is_complete and one.targets for one in examples)


def check_tool_output(path: Path, tool: ToolFormat, schema: LabelSchema) -> None:
    """Raise an error unless a file for `tool` can be written to `path`."""
    if path.suffix.lower() != _ENDINGS[tool]:
        raise InputError(f"{path}: for {tool}, give -o a name that ends in {_ENDINGS[tool]}.")
    if schema.has_pairs and tool != "label-studio":
        raise InputError(
            f"{tool} shows one text at a time. For pairs, use label-studio or a spreadsheet."
        )
    if not schema.classes:
        raise InputError(f"{tool} needs the labels to offer. Give them with --classes FILE.")


def write_for_tool(
    path: Path, tool: ToolFormat, handouts: Iterable[Handout], schema: LabelSchema
) -> str:
    """Write a file to import into `tool`, and return sentences on how to use it.

    Label Studio and doccano get a second file beside it, which sets up the project.
    """
    if tool == "label-studio":
        write_whole(path, as_json_array(map(label_studio.task_for_import, handouts)))
        config = path.with_suffix(".config.xml")
        write_whole(config, [label_studio.labelling_config(schema)])
        return (
            f"In Label Studio, paste {config} into a new project's labelling setup, and import "
            f"{path}. Afterwards export JSON."
        )
    if tool == "doccano":
        write_whole(path, as_json_lines(doccano.record_for_import(one, schema) for one in handouts))
        labels = path.with_suffix(".labels.json")
        write_whole(labels, [doccano.label_list(schema)])
        return (
            f"In doccano, import {labels} under Labels, and {path} as a JSONL data set. Approve "
            "each text that you finish, and afterwards export only the approved ones as JSONL."
        )
    write_whole(path, as_json_lines(prodigy.task_for_import(one, schema) for one in handouts))
    command = ["prodigy", "mark", path.stem, str(path), "--view-id", "choice"]
    if schema.target == "tags":
        command[-1:] = ["ner_manual", "--label", ",".join(schema.classes)]
    return f"Run `{shlex.join(command)}`, and afterwards `prodigy db-out`."
