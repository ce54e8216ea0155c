"""This module settles on one answer for each text that several people have annotated."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import SAMPLE_ROWS, Table


@dataclass(frozen=True)
class Annotation:
    """An `Annotation` holds one person's answers for one text, by the name of the label column."""

    annotator: str
    answers: dict[str, Any]
    is_ground_truth: bool = False


@dataclass(frozen=True)
class AnnotatedRow:
    """An `AnnotatedRow` holds a text's own cells and its annotations, with the oldest first."""

    line: int
    cells: dict[str, Any]
    annotations: list[Annotation]


def adjudicated_table(table: Table, rows: list[AnnotatedRow], label_columns: list[str]) -> Table:
    """Return `table` with `rows` as its rows, and one answer in each of the `label_columns`.

    An annotation that is marked as ground truth wins. Otherwise the commonest answer does. In a
    tie, an answer beats an empty one, and a later one beats an earlier one.
    """
    rows = [replace(row, annotations=_latest_of_each(row.annotations)) for row in rows]
    names = (name for row in rows for name in row.cells)
    annotated = replace(
        table,
        columns=list(dict.fromkeys([*names, *label_columns])),
        with_empty_rows=None,
        is_unlabelled=lambda cells: all(cells.get(name) is None for name in label_columns),
    )

    def table_of(annotations: list[list[Annotation]]) -> Table:
        answered = [
            (row.line, row.cells | {name: _majority_vote(given, name) for name in label_columns})
            for row, given in zip(rows, annotations, strict=True)
        ]
        return replace(annotated, rows=answered.copy)

    def annotators() -> dict[str, Table]:
        by_name = _by_annotator(rows)
        tables = {name: replace(table_of(own), notes=[]) for name, own in by_name.items()}
        for own_table in tables.values():
            # An annotator who marked nothing must be read with the same columns as the others.
            own_table.sample = [row.cells | one.answers for row in rows for one in row.annotations][
                :SAMPLE_ROWS
            ]
        return tables

    notes = [*table.notes, *_notes(rows, label_columns, table.places)]
    return replace(table_of([row.annotations for row in rows]), annotators=annotators, notes=notes)


def _latest_of_each(annotations: list[Annotation]) -> list[Annotation]:
    """Return each person's latest annotation, or their ground truth, so that nobody votes twice."""
    latest: dict[str | int, Annotation] = {}
    for index, annotation in enumerate(sorted(annotations, key=lambda one: one.is_ground_truth)):
        # Each anonymous annotation gets its own key, and reinserting keeps the order of age.
        key = annotation.annotator or index
        latest.pop(key, None)
        latest[key] = annotation
    return list(latest.values())


def _majority_vote(annotations: list[Annotation], column: str) -> Any:
    """Return the winning answer in `column`, or None if there is no annotation."""
    trusted = [one for one in annotations if one.is_ground_truth] or annotations
    answers = [annotation.answers.get(column) for annotation in reversed(trusted)]
    if len(answers) < 2:
        return answers[0] if answers else None
    votes = Counter(map(_key, answers))
    # `max` returns the first of equals, which is the latest.
    return max(answers, key=lambda answer: (votes[_key(answer)], answer not in (None, [], "")))


def _key(answer: Any) -> str:
    """Return a string that is equal for equal answers, whatever the order of their items."""
    if not isinstance(answer, list):
        return str(answer)
    return str(sorted(json.dumps(item, sort_keys=True, default=str) for item in answer))


def _notes(rows: list[AnnotatedRow], columns: list[str], places: SourceLocation) -> list[str]:
    """Return sentences that count the texts with no annotation, and those with several."""
    notes = []
    if missing := sum(not row.annotations for row in rows):
        notes.append(
            f"{missing:,} of {len(rows):,} texts have no annotation, and count as unlabelled. A "
            "skipped task or a model's prediction is not an annotation."
        )
    if several := [row for row in rows if len(row.annotations) > 1]:
        disputed = [
            row.line
            for row in several
            if any(
                len({_key(a.answers.get(name)) for a in row.annotations}) > 1 for name in columns
            )
        ]
        note = f"{len(several):,} texts have several annotations, which agree."
        if disputed:
            note = (
                f"{len(several):,} texts have several annotations, and {len(disputed):,} of them "
                f"differ, at {places.among(disputed)}. The one marked as ground truth is used, or "
                "else the commonest, or in a tie the latest."
            )
        notes.append(f"{note} `tmcli agree` on this file measures the agreement.")
    return notes


def _by_annotator(rows: list[AnnotatedRow]) -> dict[str, list[list[Annotation]]]:
    """Return each annotator's annotation of each row, in a list that is empty if they gave none.

    If the texts were shared out, so that few were seen by everyone, the first and the second
    annotation of each text take the place of the annotators.
    """
    several = [row for row in rows if len(row.annotations) > 1]
    names = sorted({one.annotator for row in several for one in row.annotations})
    seen_by_all = sum(len(row.annotations) == len(names) for row in several)
    if all(names) and seen_by_all >= len(several) / 2:
        return {
            name: [[one for one in row.annotations if one.annotator == name] for row in rows]
            for name in names
        }
    return {
        name: [row.annotations[index : index + 1] for row in rows]
        for index, name in enumerate(["first annotation", "second annotation"])
    }
