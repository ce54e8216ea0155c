"""This module writes tasks for Prodigy, and reads its `db-out`, in which a row has an `answer`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tmcli.data.annotation_tools.annotations import AnnotatedRow, Annotation, adjudicated_table
from tmcli.data.annotation_tools.handouts import Handout, LabelSchema, was_handed_out
from tmcli.data.formats.table import Row, Table
from tmcli.data.labels.tag_schemes import Span, spans_of
from tmcli.data.schema import column_names
from tmcli.data.spans.char_spans import split_at_edges, tags_on
from tmcli.data.text.tokenization import word_offsets

_ANSWERS = ("accept", "reject", "ignore")
_LABEL_KEYS = column_names.LABEL | column_names.SPANS


def task_for_import(handout: Handout, schema: LabelSchema) -> dict[str, Any]:
    """Return a task for the `choice` or the `ner_manual` interface, with the suggestion marked."""
    task = handout.fields() | {"meta": handout.marks}
    if schema.target != "tags":
        style = "multiple" if schema.target == "label-set" else "single"
        options = [{"id": name, "text": name} for name in schema.classes]
        return task | {
            "options": options,
            "accept": handout.labels,
            "config": {"choice_style": style},
        }
    # Prodigy refuses a span that does not follow its tokens, so the task brings its own.
    text = handout.text
    entities = [Span(one["label"], one["start"], one["end"]) for one in handout.entities]
    words = [part for parts in split_at_edges(word_offsets(text), entities) for part in parts]
    tokens = [
        {
            "text": text[start:end],
            "start": start,
            "end": end,
            "id": number,
            "ws": text[end : end + 1].isspace(),
        }
        for number, (start, end) in enumerate(words)
    ]
    spans = [
        {
            "start": words[first][0],
            "end": words[after - 1][1],
            "token_start": first,
            "token_end": after - 1,
            "label": label,
        }
        for label, first, after in spans_of(tags_on(words, entities))
    ]
    return task | {"tokens": tokens, "spans": spans}


def is_export(table: Table) -> bool:
    """Return whether a table is JSON with labels, and with answers such as accept and reject."""
    if was_handed_out(table) and "meta" in table.columns:
        return not {"accept", "spans"}.isdisjoint(table.columns)
    answers = [cells["answer"] for cells in table.sample if cells.get("answer")]
    has_labels = not _LABEL_KEYS.isdisjoint(table.columns)
    known = sum(answer in _ANSWERS for answer in answers)
    return table.is_json and has_labels and known > len(answers) / 2


def read_export(table: Table) -> Table:
    """Return the table with the rows marked whose labels were not accepted.

    If every row asks whether one and the same label applies, a rejection is the class `not LABEL`.
    """
    asked_labels = set()
    has_other_answers = False
    answers: Counter[str] = Counter()
    single_spans = 0
    for cells in filter(None, (cells for _, cells in table.rows())):
        if "spans" in cells or "accept" in cells or not isinstance(cells.get("label"), str):
            has_other_answers = True
        else:
            asked_labels.add(cells["label"])
        if _is_about_one_span(cells):
            single_spans += 1
        else:
            answers[str(cells.get("answer"))] += 1
    table = replace(table, text_column="text" if "text" in table.columns else None)
    if len(asked_labels) == 1 and not has_other_answers:
        undecided = answers.total() - answers["accept"] - answers["reject"]
        return _adjudicated(_read_decisions(table, asked_labels.pop(), undecided))
    if "accept" in table.columns and "spans" not in table.columns:
        table = replace(table, label_columns=["accept"])
    elif "spans" in table.columns:
        table = replace(table, usual_offset_unit="characters")
    notes = []
    if unaccepted := answers.total() - answers["accept"]:
        notes.append(
            f"{unaccepted:,} rows were rejected, ignored or not answered in Prodigy, so they count "
            "as unlabelled."
        )
    if single_spans:
        notes.append(
            f"{single_spans:,} rows accept or reject one suggested span, and do not say what other "
            "entities the text has, so they count as unlabelled. Complete them with Prodigy's "
            "ner.silver-to-gold."
        )
    return _adjudicated(replace(table, is_unlabelled=_is_unconfirmed, notes=notes))


def _adjudicated(table: Table) -> Table:
    """Return a table with one row for each text, if several people annotated the same texts."""
    label_columns = table.label_columns or [
        name for name in ("spans", "accept") if name in table.columns
    ]
    if not label_columns or "_annotator_id" not in table.columns:
        return table
    rows: dict[str, AnnotatedRow] = {}
    for line, cells in table.rows():
        row = rows.setdefault(str(cells.get("text") or line), AnnotatedRow(line, cells, []))
        answers = {name: _comparable(cells.get(name, [])) for name in label_columns}
        if (
            cells
            and None not in answers.values()
            and not (table.is_unlabelled and table.is_unlabelled(cells))
        ):
            row.annotations.append(Annotation(str(cells.get("_annotator_id")), answers))
    if all(len({one.annotator for one in row.annotations}) < 2 for row in rows.values()):
        return table
    return adjudicated_table(table, list(rows.values()), label_columns)


def _comparable(answer: Any) -> Any:
    """Return an answer without the keys of a span that say where it came from."""
    if not (isinstance(answer, list) and all(isinstance(item, dict) for item in answer)):
        return answer
    return [{key: span.get(key) for key in ("start", "end", "label")} for span in answer]


def _is_about_one_span(cells: dict[str, Any]) -> bool:
    """Return whether a row comes from the binary interface of recipes such as `ner.teach`."""
    return cells.get("_view_id") == "ner"


def _is_unconfirmed(cells: dict[str, Any]) -> bool:
    return cells.get("answer") != "accept" or _is_about_one_span(cells)


def _read_decisions(table: Table, label: str, ignored: int) -> Table:
    """Return a table with the two classes `label` and `not label`."""
    classes = {"accept": label, "reject": f"not {label}"}

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            yield line, cells | {"label": classes.get(str(cells.get("answer")))}

    note = f"Prodigy asked about {label!r}, so a rejection is the class {classes['reject']!r}."
    if ignored:
        note += f" {ignored:,} ignored rows count as unlabelled."
    return replace(table, rows=rows, label_columns=["label"], notes=[note])
