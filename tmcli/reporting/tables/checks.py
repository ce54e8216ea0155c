"""The results of `check` and `agree` as tables."""

from collections import Counter
from pathlib import Path
from typing import Any

from tmcli.data.checks.findings import Finding
from tmcli.reporting.tables.table import TextTable, shortened

_EXAMPLES, _SUSPECTS, _LABELS, _DIFFERENCES = 3, 10, 20, 10


def label_table(counts: dict[str, Counter[str]]) -> TextTable:
    ranked = [label for label, _ in sum(counts.values(), Counter()).most_common()]
    rows = [
        [
            shortened(label),
            *(
                f"{split[label]:,} ({split[label] / max(1, split.total()):.0%})"
                for split in counts.values()
            ),
        ]
        for label in ranked[:_LABELS]
    ]
    notes = [f"And {len(ranked) - _LABELS:,} rarer labels; --json has all."] * (
        len(ranked) > _LABELS
    )
    return TextTable("Labels", ["Label", *map(str.title, counts)], rows, notes=notes)


def finding_table(finding: Finding) -> TextTable:
    most = _SUSPECTS if finding.kind == "suspect_labels" else _EXAMPLES
    shown = finding.items[:most]
    files = {Path(item.file).name for item in shown}
    rows = [
        [
            f"{Path(item.file).name}:" * (len(files) > 1) + str(item.row),
            shortened(item.text),
            shortened(item.label, 20),
            item.detail,
        ]
        for item in shown
    ]
    title = f"{finding.severity.title()}: {finding.summary}"
    notes = [f"In {file}." for file in files if len(files) == 1]
    return TextTable(
        title, ["Row", "Text", "Label", "Detail"], rows, 4, [" ".join([*notes, finding.remedy])]
    )


def agreement_tables(result: dict[str, Any]) -> list[TextTable]:
    names, differences = result["annotators"], result["differences"]
    keys = {"observed": "Observed %", "chance": "By chance %"} | (
        {"f1": "Span F1 %"} if "f1" in result else {}
    )
    rows = [
        [
            "All (Fleiss)" if part["kappa_kind"] == "fleiss" else " and ".join(part["annotators"]),
            *(f"{100 * part[key]:.1f}" for key in keys),
            "-" if part["kappa"] is None else f"{part['kappa']:.3f}",
        ]
        for part in [result] * (len(names) > 2) + result["pairs"]
    ]
    notes = ["Kappa is Cohen's for each pair: 1 is full agreement, and 0 no more than chance."]
    if result["task"] == "tagging":
        notes.append(
            "Agreement and kappa count words."
            + " For entities, judge by span F1." * ("f1" in result)
        )
    tables = [
        TextTable(
            f"Agreement on {result['n']:,} items",
            ["Annotators", *keys.values(), "Kappa"],
            rows,
            1,
            notes,
        )
    ]
    if differences:
        shown = [
            [str(d["row"]), shortened(d["text"]), *map(shortened, d["labels"])]
            for d in differences[:_DIFFERENCES]
        ]
        more = ["-o FILE writes them all."] * (len(differences) > _DIFFERENCES)
        tables.append(
            TextTable(
                f"They differ on {len(differences):,}",
                ["Row", "Text", *names],
                shown,
                2 + len(names),
                more,
            )
        )
    return tables
