"""This module writes chosen texts as a spreadsheet or as JSON Lines, for a person to label."""

from pathlib import Path
from typing import Any

from tmcli.data.annotation_tools import review_sheets
from tmcli.data.annotation_tools.handouts import LabelSchema
from tmcli.data.examples import Pair
from tmcli.data.inputs import InputRow, Inputs
from tmcli.data.schema import column_names
from tmcli.reporting.labelling_files import review_choices
from tmcli.reporting.output_files import as_json_lines, write_whole
from tmcli.reporting.spreadsheets import SPREADSHEETS, write_spreadsheet
from tmcli.tasks.base import Record, Task

SHEET_ENDINGS = (*SPREADSHEETS, ".jsonl")


def write_sheet(
    path: Path,
    inputs: Inputs,
    rows: list[InputRow],
    records: list[Record],
    marks: list[dict[str, str]],
    task: Task,
    schema: LabelSchema,
    label_column: str | None = review_sheets.LABEL_COLUMN,
) -> None:
    """Write some `rows` of the `inputs`, each with empty cells for its label.

    `records` holds their JSON predictions, or only their texts if nothing is suggested. `marks`
    says how and why each was chosen. `label_column` names the rows' own labels, which are renamed.
    """
    has_suggestions = not records[0].keys() <= set(task.input_keys)
    answers = [
        _answer_cells(task.cells(record) if has_suggestions else {}, schema) | mark
        for record, mark in zip(records, marks, strict=True)
    ]
    if path.suffix.lower() == ".jsonl":
        lines = [
            {key: record[key] for key in task.input_keys}
            | answer
            | {column_names.OWN_COLUMNS: own_cells(inputs.other_cells(row), label_column)}
            for row, record, answer in zip(rows, records, answers, strict=True)
        ]
        write_whole(path, as_json_lines(lines))
        return
    own = []
    for row, record in zip(rows, records, strict=True):
        cells = row.cells
        if not isinstance(row.raw, str | Pair):
            # An entity's offsets refer to the words as one text.
            cells = {"text": record["text"]} | inputs.other_cells(row)
        own.append(own_cells(cells, label_column))
    columns = list(dict.fromkeys(name for cells in [*own, *answers] for name in cells))
    grid = [
        [(cells | answer).get(name) for name in columns]
        for cells, answer in zip(own, answers, strict=True)
    ]
    choices = review_choices(schema, review_sheets.LABEL_COLUMN, has_suggestions)
    write_spreadsheet(path, columns, grid, inputs.delimiter, choices)


def own_cells(cells: dict[str, Any], label_column: str | None) -> dict[str, Any]:
    """Return a row's cells without earlier suggestions, and with its label renamed."""
    own = {}
    for name, cell in cells.items():
        if name == label_column:
            if cell not in (None, ""):
                own[f"old_{name}"] = cell
        elif not column_names.is_written_by_tmcli(name):
            own[name] = cell
    return own


def _answer_cells(predicted: Record, schema: LabelSchema) -> dict[str, Any]:
    """Return the suggestion, beside it the empty cells for a person, and then any scores."""
    suggestion = review_sheets.SUGGESTION_COLUMNS[schema.target]
    cells: dict[str, Any] = {}
    # This placeholder puts the suggestion to the left of the label. Even without a suggestion, the
    # column's name records that the label is not a single class.
    if predicted or schema.target != "class":
        cells[suggestion] = None
    return cells | {review_sheets.LABEL_COLUMN: None, column_names.DECISION: None} | predicted
