"""This module writes texts for doccano, and reads those of its exports that need special care.

Its CSV joins a text's labels with `#`. Its old JSON Lines list the annotations of all users, and
give each label by its number.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tmcli.data.annotation_tools.annotations import AnnotatedRow, Annotation, adjudicated_table
from tmcli.data.annotation_tools.handouts import Handout, LabelSchema, was_handed_out
from tmcli.data.cells.serialized_cells import deserialized
from tmcli.data.formats.table import Row, Table
from tmcli.data.schema.columns import holds_spans
from tmcli.data.spans.spellings import is_span, written_spans
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import OffsetUnit

_PREFILLED = "prefilled"
# A label may end in the separator, as in `C##Java`, or have it after a space, as in `Issue #1`.
_SEPARATOR = re.compile(r"(?<=\S)#(?=[^#\s])")


def record_for_import(handout: Handout, schema: LabelSchema) -> dict[str, Any]:
    """Return a line of JSON Lines to import. doccano shows its other keys as metadata.

    doccano cannot tell an imported label from a person's. So a suggested class is only shown, since
    choosing it takes no longer than confirming it. Entities and label sets are filled in, and are
    also recorded under `prefilled`, which shows later whether anyone has changed them.
    """

    # doccano counts offsets in the browser, where an emoji takes two UTF-16 units.
    def units(offset: int) -> int:
        return len(handout.text[:offset].encode("utf-16-le")) // 2

    spans = [[units(one["start"]), units(one["end"]), one["label"]] for one in handout.entities]
    if schema.target == "class":
        return handout.fields() | {"label": []}
    answer = spans if schema.target == "tags" else handout.labels
    return handout.fields() | {"label": answer, _PREFILLED: json.dumps(answer, ensure_ascii=False)}


def label_list(schema: LabelSchema) -> str:
    """Return the JSON that doccano imports as a project's labels."""
    return (
        json.dumps([{"text": name} for name in schema.classes], ensure_ascii=False, indent=1) + "\n"
    )


def has_prefilled_labels(table: Table) -> bool:
    return _PREFILLED in table.columns and was_handed_out(table)


def with_unchanged_rows_settled(table: Table, unchanged_means: str | None) -> Table:
    """Return a table in which a text that nobody changed counts as --unchanged-means says."""
    label = "entities" if "entities" in table.columns else "label"

    def answer(cell: Any) -> set[Any]:
        items = deserialized(cell or [], table.name)
        if isinstance(items, list) and all(map(is_span, items)):
            return {span[:3] for span in written_spans(items, table.name)}
        return set(map(str, items)) if isinstance(items, list) else {str(items)}

    def is_unlabelled(cells: dict[str, Any]) -> bool:
        is_unchanged = answer(cells.get(label)) == answer(cells.get(_PREFILLED))
        if is_unchanged and unchanged_means is None:
            raise InputError(
                f"{table.name}: some texts, such as {listed([cells.get('text')])!r}, are just as "
                "tmcli handed them out, and doccano does not say whether anyone saw them. If you "
                "exported only the approved texts, add --unchanged-means accepted. Otherwise add "
                "--unchanged-means unlabeled."
            )
        return is_unchanged and unchanged_means == "unlabeled"

    has_spans = holds_spans(table, label) or holds_spans(table, _PREFILLED)
    unit: OffsetUnit | None = "utf-16" if has_spans else None
    return replace(
        table, label_columns=[label], is_unlabelled=is_unlabelled, usual_offset_unit=unit
    )


def is_export(table: Table) -> bool:
    """Return whether a table is doccano's CSV or its old JSON Lines."""
    if table.is_json:
        return any(map(_has_user_annotations, table.sample))
    return {"id", "text", "label", "Comments"} <= set(table.columns)


def read_export(table: Table) -> Table:
    """Return the table with lists of labels or of spans in its `label` column."""
    return _read_user_annotations(table) if table.is_json else _read_csv(table)


def _read_csv(table: Table) -> Table:
    if not any(_SEPARATOR.search(cells.get("label", "")) for _, cells in table.rows()):
        return replace(table, text_column="text")

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            label = cells.get("label", "")
            yield line, cells | {"label": _SEPARATOR.split(label) if label.strip() else label}

    return replace(
        table, rows=rows, text_column="text", notes=["doccano puts # between a text's labels."]
    )


def _has_user_annotations(cells: dict[str, Any]) -> bool:
    items = cells.get("annotations")
    return (
        isinstance(items, list)
        and bool(items)
        and all(isinstance(item, dict) and {"label", "user"} <= item.keys() for item in items)
    )


def _read_user_annotations(table: Table) -> Table:
    rows = []
    for line, cells in table.rows():
        by_user: dict[str, list[Any]] = defaultdict(list)
        if _has_user_annotations(cells):
            for item in cells["annotations"]:
                span = {key: item[key] for key in ("start_offset", "end_offset") if key in item}
                answer = span | {"label": item["label"]} if span else item["label"]
                by_user[f"annotator {item['user']}"].append(answer)
        elif cells.get("annotations"):
            message = "each annotation needs a `label` and a `user`. Export the project again."
            table.bad_rows.add(line, f"{table.places.of(line)}: {message}")
        annotations = [Annotation(user, {"label": answer}) for user, answer in by_user.items()]
        own = {name: cell for name, cell in cells.items() if name != "annotations"}
        # The export does not tell a text with no label from one that nobody has seen.
        rows.append(AnnotatedRow(line, own, annotations or [Annotation("", {"label": []})]))
    note = "doccano gives each label by its number here. A newer doccano exports the names."
    return adjudicated_table(replace(table, label_columns=["label"], notes=[note]), rows, ["label"])
