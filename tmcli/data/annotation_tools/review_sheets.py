"""This module reads a spreadsheet from `select` or `predict` after a person has filled it in.

A row is labelled if its `label` is filled in, or if its suggestion is accepted.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tmcli.data.cells.formula_escaping import unescape_formula
from tmcli.data.cells.serialized_cells import is_serialized
from tmcli.data.cells.values import joined_text, text_of
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.formats.table import Row, Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import named, text_columns
from tmcli.data.schema.multi_label import WRITTEN_SEPARATOR
from tmcli.data.schema.tag_cells import ENTITIES_COLUMN
from tmcli.errors import counted, listed
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import Target

LABEL_COLUMN = "label"
CORRECTION_COLUMN = "corrected_label"
"""A person's answer goes in this column if the input of `predict` has a `label` of its own."""
ACCEPT = "accept"
SKIP = "skip"
NONE = "none"
"""This decision says that no label applies to a text, or that it has no entities."""
SUGGESTION_COLUMNS: dict[Target, str] = {
    "class": "predicted_label",
    "label-set": "predicted_labels",
    "tags": ENTITIES_COLUMN,
}
_DECISIONS = {
    **dict.fromkeys([ACCEPT, "accepted", "a", "yes", "y", "ok", "x"], ACCEPT),
    **dict.fromkeys([SKIP, "skipped", "s"], SKIP),
    NONE: NONE,
    "": "",
}
# This matches `Ann Lee [PER]` or `Ann Lee [PER 0-7]`.
_ENTITY = re.compile(r"(?s)\s*(.+?) ?\[([^\[\]]+?)(?: (\d{1,12})-(\d{1,12}))?\]\s*(?:[;,]|\Z)")


def is_review_sheet(table: Table) -> bool:
    return column_names.DECISION in table.columns or (
        column_names.REASON in table.columns and LABEL_COLUMN in table.columns
    )


def has_answers(table: Table) -> bool:
    """Return whether any row of a review sheet has a label or a decision."""
    names = [column_names.DECISION, CORRECTION_COLUMN]
    if CORRECTION_COLUMN not in table.columns:
        names += named(table.columns, {LABEL_COLUMN})
    return any(cells.get(name) not in (None, "", []) for _, cells in table.rows() for name in names)


def read_review_sheet(table: Table, settings: ReadSettings) -> Table:
    """Return the table with each row's confirmed answer, or else None, in its label column."""
    label = next(iter(named(table.columns, {LABEL_COLUMN})), LABEL_COLUMN)
    if column_names.SELECTED_BY not in table.columns and not has_answers(table):
        # Nobody has reviewed these predictions, and the input may have labels in another column.
        empty = CORRECTION_COLUMN if CORRECTION_COLUMN in table.columns else label
        added = (empty, column_names.DECISION)
        return replace(table, columns=[name for name in table.columns if name not in added])
    target, suggestion = _suggestion_column(table, settings)
    text_names = (
        text_columns(table, replace(settings, task="classification")) if target == "tags" else ()
    )

    def rows(source: Iterable[Row]) -> Iterator[Row]:
        for line, written in source:
            place = table.places.of(line)
            cells = {name: _unescaped(cell) for name, cell in written.items()}
            try:
                answer = _answer(cells, label, suggestion, target, place)
                if isinstance(answer, str) and target != "class" and not is_serialized(answer):
                    if target == "tags":
                        answer = _spans(answer, joined_text(cells, text_names, place), place)
                    else:
                        answer = answer.split(settings.label_separator or WRITTEN_SEPARATOR.strip())
            except BadRow as error:
                table.bad_rows.add(line, str(error))
                answer = None
            yield line, cells | {label: answer}

    return replace(
        table,
        columns=[
            name for name in dict.fromkeys([*table.columns, label]) if name != CORRECTION_COLUMN
        ],
        rows=lambda: rows(table.rows()),
        with_empty_rows=lambda: rows(table.every_row()),
        label_columns=[label],
        is_unlabelled=lambda cells: cells.get(label) is None,
        usual_offset_unit="characters" if target == "tags" else None,
        was_handed_out=True,
    )


def _suggestion_column(table: Table, settings: ReadSettings) -> tuple[Target, str]:
    """Return the kind of answer that a sheet asks for, and the column of its latest suggestions."""
    for name in reversed(table.columns):
        for target, column in SUGGESTION_COLUMNS.items():
            if column_names.without_number(name) == column:
                return target, name
    return "label-set" if settings.task == "multi-label" else "class", ""


def _unescaped(cell: Any) -> Any:
    return unescape_formula(cell) if isinstance(cell, str) else cell


def _answer(cells: dict[str, Any], label: str, suggestion: str, target: Target, place: str) -> Any:
    """Return a row's confirmed answer, [] if nothing applies, or None if it is unlabelled."""
    written = text_of(cells.get(column_names.DECISION), place).strip()
    decision = _DECISIONS.get(written.casefold())
    if decision is None or (decision == NONE and target == "class"):
        raise BadRow(
            f"{place}: {column_names.DECISION} is {listed([written])!r}. Write {ACCEPT} or {SKIP} "
            f"there, or leave it empty. A class belongs in the column {label}."
        )
    if decision == SKIP:
        return None
    has_own_labels = CORRECTION_COLUMN in cells
    typed = cells.get(CORRECTION_COLUMN if has_own_labels else label)
    if _is_filled(typed):
        return typed
    if decision == NONE:
        return []
    if decision != ACCEPT:
        return cells[label] if has_own_labels and _is_filled(cells.get(label)) else None
    if _is_filled(cells.get(suggestion)):
        return cells[suggestion]
    if target == "class" or cells.get(column_names.SELECTED_BY) in ("random", "diversity"):
        raise BadRow(f"{place}: there is no suggestion to accept. Fill in the column {label}.")
    # The model suggested that nothing applies.
    return []


def _is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def _spans(cell: str, text: str, place: str) -> list[dict[str, Any]]:
    """Parse entities such as `Ann Lee [PER]; Oslo [LOC 13-17]`, and find them in the `text`."""
    entities = []
    position = 0
    while cell[position:].strip():
        if not (match := _ENTITY.match(cell, position)):
            raise BadRow(
                f"{place}: {listed([cell])!r} is not a list of entities. Write each as "
                "`Oslo [LOC]`, with `; ` between them."
            )
        entities.append(match.groups())
        position = match.end()
    spans = []
    unplaced = []
    for words, label, start, end in entities:
        # Offsets that no longer fit belong to words that the person has edited.
        if start and text[int(start) : int(end)] == words:
            spans.append({"start": int(start), "end": int(end), "label": label, "text": words})
        else:
            unplaced.append((words, label))
    # Longer entities go first, so that `Oslo` is not found inside `Radio Oslo`.
    for words in sorted(dict(unplaced), key=len, reverse=True):
        labels = [label for other, label in unplaced if other == words]
        starts = _free_places(words, text, spans)
        if len(starts) != len(labels):
            raise BadRow(
                f"{place}: {listed([words])!r} is listed {counted(len(labels), 'time')}, and "
                f"occurs in the text {counted(len(starts), 'time')}. Copy it from the text, and "
                "list it once for each occurrence, or give its offsets, as in `Oslo [LOC 13-17]`."
            )
        for start, label in zip(starts, labels, strict=True):
            spans.append({"start": start, "end": start + len(words), "label": label, "text": words})
    return spans


def _free_places(words: str, text: str, spans: list[dict[str, Any]]) -> list[int]:
    """Return where `words` start in the text outside the `spans`, as whole words if possible."""
    for pattern in (rf"(?<!\w){re.escape(words)}(?!\w)", re.escape(words)):
        starts = [
            match.start()
            for match in re.finditer(pattern, text)
            if all(match.end() <= span["start"] or span["end"] <= match.start() for span in spans)
        ]
        if starts:
            return starts
    return []
