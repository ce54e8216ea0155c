"""This module writes tasks for Label Studio, and reads its exports: JSON, JSON-MIN and CSV.

JSON has a record for each task, with its `data` and its `annotations`. JSON-MIN and CSV have a row
for each annotation, with a column for each data field and for each control, such as `<Choices>`.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from tmcli.data.annotation_tools.annotations import AnnotatedRow, Annotation, adjudicated_table
from tmcli.data.annotation_tools.handouts import Handout, LabelSchema, was_handed_out
from tmcli.data.cells.serialized_cells import deserialized
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import could_be_label, named, values_of
from tmcli.errors import listed

_BOOKKEEPING = frozenset(
    {"annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
    | {"state", "ground_truth", "was_cancelled"}
)
# These keys hold the answer of a control that gives a list, and of one that gives a single value.
_LIST_KEYS = ("labels", "choices", "taxonomy")
_VALUE_KEYS = ("rating", "number", "text")
# More classes than this are offered in a list that can be searched.
_MOST_CHOICES_SHOWN = 20


def task_for_import(handout: Handout) -> dict[str, Any]:
    """Return a task whose suggestion is a prediction, which is no label until it is submitted."""
    source = {"from_name": "label", "to_name": "text"}
    results: list[dict[str, Any]] = []
    for number, entity in enumerate(handout.entities):
        value = {key: entity[key] for key in ("start", "end", "text")} | {
            "labels": [entity["label"]]
        }
        results.append(source | {"id": f"entity{number}", "type": "labels", "value": value})
    if handout.labels:
        results.append(source | {"type": "choices", "value": {"choices": handout.labels}})
    prediction: dict[str, Any] = {"model_version": "tmcli", "result": results}
    if handout.score is not None:
        prediction["score"] = handout.score
    return {"data": handout.fields(), "predictions": [prediction] if results else []}


def labelling_config(schema: LabelSchema) -> str:
    """Return the XML that sets up a project's labelling interface for `task_for_import`'s tasks."""
    view = ElementTree.Element("View")
    is_tagging = schema.target == "tags"
    if not is_tagging:
        ElementTree.SubElement(view, "Text", name="text", value="$text")
    if schema.has_pairs:
        ElementTree.SubElement(view, "Text", name="text_pair", value="$text_pair")
    control = ElementTree.SubElement(
        view, "Labels" if is_tagging else "Choices", name="label", toName="text"
    )
    if is_tagging:
        # The types stand above the text, where they stay in sight of a long one's start.
        ElementTree.SubElement(view, "Text", name="text", value="$text")
    else:
        control.set("choice", "multiple" if schema.target == "label-set" else "single")
        control.set("layout", "select" if len(schema.classes) > _MOST_CHOICES_SHOWN else "inline")
    for name in schema.classes:
        ElementTree.SubElement(control, "Label" if is_tagging else "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def is_export(table: Table) -> bool:
    """Return whether a table's columns are those of a Label Studio export."""
    return _has_tasks(table) or {"id", "annotator", "annotation_id"} <= set(table.columns)


def read_export(table: Table) -> Table:
    """Return a table with a row for each task, and a column for each data field and control."""
    return _read_tasks(table) if _has_tasks(table) else _read_annotation_rows(table)


def _has_tasks(table: Table) -> bool:
    has_data = bool(table.sample) and isinstance(table.sample[0].get("data"), dict)
    known = {"annotations", "completions", "predictions"}
    return has_data and (
        not known.isdisjoint(table.columns) or set(table.columns) <= {"id", "data"}
    )


def _read_tasks(table: Table) -> Table:
    """Read the full JSON export. Drafts, predictions and cancelled annotations are passed over."""
    rows = []
    # This maps each control to whether its answer is a list.
    controls: dict[str, bool] = {}
    span_fields = set()
    for line, task in table.rows():
        try:
            annotations = []
            for written in _submitted(task):
                answers = _answers(written["result"])
                controls |= {name: isinstance(answer, list) for name, answer in answers.items()}
                span_fields |= {r.get("to_name") for r in written["result"] if _is_span_result(r)}
                is_ground_truth = bool(written.get("ground_truth"))
                annotations.append(Annotation(_annotator(written), answers, is_ground_truth))
            rows.append(AnnotatedRow(line, {"id": task.get("id")} | task["data"], annotations))
        except (KeyError, TypeError, AttributeError):
            table.bad_rows.add(
                line,
                f"{table.places.of(line)}: this is not a Label Studio task, with `data` and a "
                "`result` for each annotation. Export the project again.",
            )
            rows.append(AnnotatedRow(line, {}, []))
    with_lists = [name for name, is_list in controls.items() if is_list]
    for annotation in (annotation for row in rows for annotation in row.annotations):
        # A submitted annotation that marks nothing says that nothing applies.
        for name in with_lists:
            annotation.answers.setdefault(name, [])
    fields = [name for name in span_fields if isinstance(table.sample[0]["data"].get(name), str)]
    text_column = fields[0] if len(fields) == 1 else None
    table = replace(table, label_columns=with_lists or list(controls), text_column=text_column)
    settled = adjudicated_table(table, rows, list(controls))
    # Without any annotation, these are tasks to import, whose data may have labels of its own.
    return settled if controls else replace(settled, is_unlabelled=None)


def _submitted(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a task's annotations from the oldest to the latest, without the cancelled ones."""
    written = task.get("annotations") or task.get("completions") or []
    kept = [one for one in written if not (one.get("was_cancelled") or one.get("skipped"))]
    return sorted(kept, key=lambda one: _age(one.get("updated_at"), one.get("id")))


def _age(updated_at: Any, annotation_id: Any) -> tuple[str, int, str]:
    """Return a key that sorts annotations by time, and then by their numeric ids."""
    return str(updated_at or ""), len(str(annotation_id)), str(annotation_id)


def _annotator(annotation: dict[str, Any]) -> str:
    user = annotation.get("completed_by")
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    return _annotator_name(user)


def _annotator_name(user: Any) -> str:
    if user in (None, ""):
        return ""
    return f"annotator {user}" if str(user).isdecimal() else str(user)


def _is_span_result(result: dict[str, Any]) -> bool:
    return "start" in (result.get("value") or {})


def _answers(results: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the answer of each control in one annotation. Relations are not controls."""
    values = defaultdict(list)
    for result in results:
        if isinstance(result.get("from_name"), str):
            values[result["from_name"]].append(result["value"])
    answers = {name: _answer(parts) for name, parts in values.items()}
    return {name: answer for name, answer in answers.items() if answer is not None}


def _answer(values: list[dict[str, Any]]) -> Any:
    """Return the spans, the labels or the single value that one control holds, or else None."""
    if any("start" in value for value in values):
        # A choice that describes one span, and not the whole text, has offsets but no labels.
        spans = [
            {key: value.get(key) for key in ("start", "end", "text")} | {"labels": labels}
            for value in values
            if (labels := value.get("labels") or value.get("hypertextlabels"))
        ]
        return spans or None
    first = values[0]
    for key in _LIST_KEYS:
        if key in first:
            # An item of a taxonomy is its path from the root.
            return [" > ".join(item) if isinstance(item, list) else item for item in first[key]]
    for key in _VALUE_KEYS:
        if key in first:
            return "\n".join(first[key]) if isinstance(first[key], list) else first[key]
    return None


def _read_annotation_rows(table: Table) -> Table:
    """Read JSON-MIN or CSV, and join the rows that annotate the same task."""
    # A task's own data recurs with each of its annotations, and would then look like labels.
    first_rows = {
        str(cells.get("id")): (line, cells) for line, cells in islice(table.rows(), SAMPLE_ROWS)
    }
    controls = _controls(table, replace(table, rows=first_rows.values))
    data_columns = [name for name in table.columns if name not in {*_BOOKKEEPING, *controls}]
    # The texts are part of the key, because the ids of two joined exports may clash.
    key_columns = ["id", *(name for name in data_columns if _is_text(table, name))]
    by_task: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for line, cells in table.rows():
        key = tuple(str(cells.get(name)) for name in key_columns)
        if cells.get("id") in (None, ""):
            key = (f"line {line}",)
        by_task[key].append((line, cells))
    rows = []
    for task_rows in by_task.values():
        line, first = task_rows[0]
        try:
            annotations = _row_annotations(task_rows, controls, table.places)
        except BadRow as error:
            table.bad_rows.add(line, str(error))
            annotations = []
        rows.append(
            AnnotatedRow(line, {name: first.get(name) for name in data_columns}, annotations)
        )
    _make_lists(rows, controls)
    with_lists = [
        name for name in controls if any(_is_structured(row.get(name)) for row in table.sample)
    ]
    return adjudicated_table(replace(table, label_columns=with_lists or controls), rows, controls)


def _row_annotations(
    rows: list[Row], controls: list[str], places: SourceLocation
) -> list[Annotation]:
    """Return the annotations in one task's rows of JSON-MIN or CSV, with the oldest first."""
    annotations = []
    for line, cells in sorted(
        rows, key=lambda row: _age(row[1].get("updated_at"), row[1].get("annotation_id"))
    ):
        if _is_annotated(cells):
            answers = {name: _cell_answer(cells.get(name), places.of(line)) for name in controls}
            is_ground_truth = str(cells.get("ground_truth")).lower() == "true"
            annotations.append(
                Annotation(_annotator_name(cells.get("annotator")), answers, is_ground_truth)
            )
    return annotations


def _is_annotated(cells: dict[str, Any]) -> bool:
    is_cancelled = str(cells.get("was_cancelled")).lower() == "true"
    return cells.get("annotation_id") not in (None, "") and not is_cancelled


def _is_structured(cell: Any) -> bool:
    """Return whether a cell holds a control's answer as an object or a list of objects."""
    if isinstance(cell, str):
        return cell.startswith(('[{"', '{"choices"'))
    return bool(cell) and (
        (isinstance(cell, dict) and "choices" in cell)
        or (isinstance(cell, list) and isinstance(cell[0], dict))
    )


def _controls(table: Table, tasks: Table) -> list[str]:
    """Return the columns of JSON-MIN or CSV that could be controls, and not the tasks' own data.

    `tasks` is the table with one row for each task. The export does not tell the two kinds apart,
    so the user is asked if several columns look like labels.
    """
    if was_handed_out(table):
        return ["label"]
    unannotated = [cells for cells in table.sample if not _is_annotated(cells)]
    names = [
        name
        for name in table.columns
        if name not in _BOOKKEEPING and name != "id" and not name.startswith("_data_")
    ]
    # Only data is filled in for a task that nobody annotated, but a control may share its name.
    only_annotated = [name for name in names if not any(cells.get(name) for cells in unannotated)]
    for candidates in (only_annotated, names):
        controls = [
            name
            for name in candidates
            if any(_is_structured(cells.get(name)) for cells in table.sample)
            or named([name], column_names.LABEL)
            or (could_be_label(tasks, name) and not _is_text(table, name))
        ]
        if controls:
            return controls
    return [name for name in only_annotated if not _is_text(table, name)]


def _is_text(table: Table, column: str) -> bool:
    """Return whether a column holds the texts, which recur when several people annotate them."""
    texts = named(table.columns, column_names.TEXT)
    longest = max(table.columns, key=lambda name: _prose_length(table, name))
    return column in (texts or [longest])


def _prose_length(table: Table, column: str) -> int:
    if column in _BOOKKEEPING:
        return 0
    return sum(len(value) for value in values_of(table, column) if value[0] not in "[{")


def _cell_answer(cell: Any, place: str) -> Any:
    """Return the answer in a cell of JSON-MIN or CSV, or None if the cell is blank."""
    if not _is_structured(cell):
        return None if cell == "" else cell
    value = deserialized(cell, place)
    try:
        return _answer(value if isinstance(value, list) else [value])
    except (KeyError, TypeError, AttributeError):
        raise BadRow(
            f"{place}: {listed([cell])} is not an answer of Label Studio. Export the project again."
        ) from None


def _make_lists(rows: list[AnnotatedRow], controls: list[str]) -> None:
    """Turn every answer of a control into a list, in place, if any of them is one.

    These exports write a single choice as a string, and nothing where no span or choice applies.
    """
    answers = [annotation.answers for row in rows for annotation in row.annotations]
    for name in controls:
        if any(isinstance(answer[name], list) for answer in answers):
            for answer in answers:
                if not isinstance(answer[name], list):
                    answer[name] = [] if answer[name] is None else [answer[name]]
