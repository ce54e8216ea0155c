"""This module turns the results of `tmcli check`, `agree` and `select` into tables."""

from collections import Counter
from pathlib import Path
from typing import Any

from tmcli.data.checks.findings import Finding, FlaggedRow
from tmcli.reporting.tables.table import TextTable, shortened

# Each kind of table shows at most this many rows.
_MAX_FINDING_ROWS = 3
_MAX_SUSPECT_LABEL_ROWS = 10
_MAX_LABEL_ROWS = 20
_MAX_CHOSEN_ROWS = 5
_MAX_DISAGREEMENT_ROWS = 10


def example_table(examples: list[FlaggedRow]) -> TextTable:
    """Return a table of the data's first examples, as tmcli understood them."""
    rows = [[str(item.row), shortened(item.text), shortened(item.label)] for item in examples]
    return TextTable("The first examples, as read", ["Row", "Text", "Label"], rows, text_columns=3)


def label_table(counts: dict[str, Counter[str]]) -> TextTable:
    """Return a table of the commonest labels, given a counter of labels for each split."""
    labels = [label for label, _ in sum(counts.values(), Counter()).most_common()]
    rows = []
    for label in labels[:_MAX_LABEL_ROWS]:
        cells = [
            f"{split[label]:,} ({split[label] / max(1, split.total()):.0%})"
            for split in counts.values()
        ]
        rows.append([shortened(label), *cells])
    notes = []
    if len(labels) > _MAX_LABEL_ROWS:
        notes.append(f"There are {len(labels) - _MAX_LABEL_ROWS:,} rarer labels; --json has all.")
    return TextTable("Labels", ["Label", *(split.title() for split in counts)], rows, notes=notes)


def finding_table(finding: Finding) -> TextTable:
    """Return a table for one problem that `tmcli check` found in the data.

    It shows the first few affected rows, and a note on how to fix the problem.
    """
    max_rows = _MAX_SUSPECT_LABEL_ROWS if finding.kind == "suspect_labels" else _MAX_FINDING_ROWS
    items = finding.items[:max_rows]
    files = {Path(item.file).name for item in items}
    rows = []
    for item in items:
        location = f"{Path(item.file).name}:{item.row}" if len(files) > 1 else str(item.row)
        rows.append([location, shortened(item.text), shortened(item.label, 20), item.detail])
    note = finding.remedy
    if len(files) == 1:
        note = f"In {files.pop()}. {note}"
    title = f"{finding.severity.title()}: {finding.summary}"
    return TextTable(title, ["Row", "Text", "Label", "Detail"], rows, text_columns=4, notes=[note])


def selection_table(result: dict[str, Any]) -> TextTable:
    """Return a table of the first texts that `tmcli select` chose, with the next steps as notes."""
    rows = [
        [str(item["row"]), shortened(item["text"]), shortened(item["selection_reason"], 70)]
        for item in result["chosen"][:_MAX_CHOSEN_ROWS]
    ]
    title = f"The first of {result['n']:,} chosen texts"
    return TextTable(
        title, ["Row", "Text", "Why"], rows, text_columns=3, notes=result["next_steps"]
    )


def agreement_tables(result: dict[str, Any]) -> list[TextTable]:
    """Return the tables of `tmcli agree`: inter-annotator agreement, and any disagreements."""
    tables = [_agreement_table(result)]
    if result["differences"]:
        tables.append(_disagreement_table(result["annotators"], result["differences"]))
    return tables


def _agreement_table(result: dict[str, Any]) -> TextTable:
    """Return a table of agreement and kappa for each pair of annotators, and for all together."""
    headings = {"observed": "Observed %", "chance": "By chance %"}
    if "f1" in result:
        headings["f1"] = "Span F1 %"
    groups = [result, *result["pairs"]] if len(result["annotators"]) > 2 else result["pairs"]
    rows = []
    for group in groups:
        is_everyone = group["kappa_kind"] == "fleiss"
        name = "All (Fleiss)" if is_everyone else " and ".join(group["annotators"])
        kappa = "-" if group["kappa"] is None else f"{group['kappa']:.3f}"
        rows.append([name, *(f"{100 * group[key]:.1f}" for key in headings), kappa])
    notes = ["Kappa is Cohen's for each pair: 1 is full agreement, and 0 no more than chance."]
    if result["task"] == "tagging":
        note = "Agreement and kappa count words."
        if "f1" in result:
            note += " For entities, judge by span F1."
        notes.append(note)
    columns = ["Annotators", *headings.values(), "Kappa"]
    return TextTable(f"Agreement on {result['n']:,} items", columns, rows, notes=notes)


def _disagreement_table(annotators: list[str], differences: list[dict[str, Any]]) -> TextTable:
    """Return a table of the first items on which the annotators disagree, with their labels."""
    rows = [
        [str(item["row"]), shortened(item["text"]), *(shortened(label) for label in item["labels"])]
        for item in differences[:_MAX_DISAGREEMENT_ROWS]
    ]
    notes = ["-o FILE writes them all."] if len(differences) > len(rows) else []
    columns = ["Row", "Text", *annotators]
    return TextTable(
        f"They differ on {len(differences):,}",
        columns,
        rows,
        text_columns=len(columns),
        notes=notes,
    )
