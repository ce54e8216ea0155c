"""This module reads what Prodigy's `db-out` writes, in which each row has the person's `answer`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tmcli.data.formats.table import Row, Table

_ANSWERS = ("accept", "reject", "ignore")


def is_export(table: Table) -> bool:
    """Return whether a table is JSON whose answers are all accept, reject or ignore."""
    answers = [cells["answer"] for cells in table.sample if "answer" in cells]
    return table.is_json and bool(answers) and all(answer in _ANSWERS for answer in answers)


def read_export(table: Table) -> Table:
    """Return the table with the rows marked whose labels were not accepted.

    If every row asks whether one and the same label applies, a rejection is the class `not LABEL`.
    """
    asked = set()
    counts: Counter[str] = Counter()
    for _, cells in table.rows():
        if cells:
            asked.add(None if "spans" in cells or "accept" in cells else str(cells.get("label")))
            counts["single span" if _is_about_one_span(cells) else str(cells.get("answer"))] += 1
    table = replace(table, text_column="text" if "text" in table.columns else None)
    if len(asked) == 1 and isinstance(table.sample[0].get("label"), str) and None not in asked:
        return _read_decisions(table, table.sample[0]["label"], counts["ignore"])
    notes = []
    if turned_down := counts["reject"] + counts["ignore"]:
        notes.append(
            f"{turned_down:,} rows were rejected or ignored in Prodigy, so they count as "
            "unlabelled."
        )
    if counts["single span"]:
        notes.append(
            f"{counts['single span']:,} rows accept or reject one suggested span, and do not say "
            "what other entities the text has, so they count as unlabelled. Complete them with "
            "Prodigy's ner.silver-to-gold."
        )
    return replace(table, is_unlabelled=_is_unconfirmed, notes=notes)


def _is_about_one_span(cells: dict[str, Any]) -> bool:
    """Return whether a row comes from the binary interface of recipes such as `ner.teach`."""
    return cells.get("_view_id") == "ner"


def _is_unconfirmed(cells: dict[str, Any]) -> bool:
    return cells.get("answer") in ("reject", "ignore") or _is_about_one_span(cells)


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
