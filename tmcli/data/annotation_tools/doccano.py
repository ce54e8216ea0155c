"""This module reads the two exports of doccano that differ from ordinary tables.

Its CSV joins a text's labels with `#`. Its old JSON Lines list the annotations of all users, and
give each label by its number.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tmcli.data.annotation_tools.annotations import AnnotatedRow, Annotation, adjudicated_table
from tmcli.data.formats.table import Row, Table

# A label may end in the separator, as in `C##Java`, or have it after a space, as in `Issue #1`.
_SEPARATOR = re.compile(r"(?<=\S)#(?=[^#\s])")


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
