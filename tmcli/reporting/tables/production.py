"""This module makes the tables for a model that abstains, and for the gate of `tmcli evaluate`."""

from typing import Any

from tmcli.errors import counted, listed
from tmcli.reporting.tables.table import TextTable, shortened
from tmcli.runs.description import Abstention
from tmcli.runs.record import Run

_MOST_ROWS = 10
_MOST_TEXTS = 5


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def promise(rule: Abstention, noun: str) -> str:
    """Return sentences that state what a calibrated model promises about its `noun`."""
    sentences = []
    if rule.target_precision:
        scope = " in each class" if rule.by_class is not None else ""
        sentences.append(
            f"With {100 * rule.confidence:g}% confidence, at least "
            f"{100 * rule.target_precision:g}% of the accepted {noun}{scope} are right, as long as "
            "new texts are like the calibration rows."
        )
    if rule.unknown_below is not None:
        sentences.append(
            f"The {100 * rule.unknown_rate:g}% of ordinary texts that fit the classes worst are "
            "flagged unknown. That catches some texts of no class, but not all."
        )
    return " ".join(sentences) or "The model promises no precision."


def calibration_tables(run: Run) -> list[TextTable]:
    """Return a calibrated model's figures for each class, and then its promise and its totals."""
    rule, calibration = run.abstention, run.calibration
    if not (rule and calibration):
        return []
    by_rows = {"calibration": calibration}
    if (test := run.metrics.get("test")) and "abstention" in test:
        by_rows["test"] = test
    figures = calibration["abstention"]
    notes = [promise(rule, figures["noun"])]
    if figures["noun"] == "answers":
        notes.append(
            f"Expect it to answer about {calibration['coverage']:.0%} of the texts, and to abstain "
            "on the others."
        )
    if rule.target_precision and rule.by_class is None:
        if rule.threshold:
            notes.append(f"An accepted score is at least {rule.threshold:.4f}.")
        notes += _weak_classes_note(figures, rule.target_precision)
    if rule.by_class is not None and (never := sorted(figures["by_class"].keys() - rule.by_class)):
        notes.append(
            "These classes have too few rows or too many mistakes for the promise, and are never "
            f"accepted: {listed(never)}."
        )
    if calibration["trained_on"]:
        notes.append(
            f"Left out: {counted(calibration['trained_on'], 'row')} that the model trained on, or "
            "their duplicates and groups."
        )
    if calibration["chosen"]:
        notes.append(
            f"Left out: {counted(calibration['chosen'], 'row')} that `tmcli select` chose."
        )
    rows = [
        [
            name,
            f"{metrics['abstention']['n']:,}",
            _percent(metrics["coverage"]),
            _percent(metrics["abstention"]["unknown"] / metrics["abstention"]["n"]),
            _percent(metrics["answered_accuracy"]),
        ]
        for name, metrics in by_rows.items()
    ]
    if figures["noun"] != "answers":
        share = figures["total"]["coverage"]
        notes.append(
            f"Coverage counts the texts in which nothing is doubtful. {share:.1%} of the "
            f"{figures['noun']} are accepted."
        )
    columns = ["Rows", "n", "Coverage %", "Unknown %", "Precision %"]
    summary = TextTable("The calibrated model", columns, rows, notes=notes)
    return [accepted_by_class(figures, "Calibration rows, by predicted class"), summary]


def _weak_classes_note(figures: dict[str, Any], target: float) -> list[str]:
    by_class = figures["by_class"]
    weak = [
        name
        for name in by_class
        if by_class[name]["accepted"] and by_class[name]["precision"] < target
    ]
    if not weak:
        return []
    weak.sort(key=lambda name: by_class[name]["precision"])
    return [
        "The promise is for the total. On these rows, some classes fall short of it: "
        f"{listed(weak, 6)}. See --per-class."
    ]


def accepted_by_class(figures: dict[str, Any], title: str) -> TextTable:
    """Return the coverage and the precision of each predicted class, the least precise first."""
    ordered = sorted(figures["by_class"].items(), key=lambda item: item[1]["precision"] or 0)
    rows = [
        [
            name,
            f"{row['predicted']:,}",
            f"{row['accepted']:,}",
            _percent(row["coverage"]),
            _percent(row["precision"]),
        ]
        for name, row in ordered
    ]
    return TextTable(title, ["Class", "Predicted", "Accepted", "Coverage %", "Precision %"], rows)


def gate_tables(gate: dict[str, Any]) -> list[TextTable]:
    """Return what changed since the model of --against, and last whether the gate is passed."""
    tables = []
    if against := gate["against"]:
        if worse := against["worse_classes"]:
            rows = [
                [
                    row["label"],
                    f"{row['examples']:,}",
                    _percent(row["old_f1"]),
                    _percent(row["new_f1"]),
                ]
                for row in worse[:_MOST_ROWS]
            ]
            notes = [f"--json has all {len(worse):,}."] if len(worse) > len(rows) else []
            columns = ["Class", "Examples", "Old F1 %", "New F1 %"]
            tables.append(TextTable("Classes that got worse", columns, rows, notes=notes))
        for kind, title in (("fixed", "better"), ("broken", "worse")):
            rows = [
                [shortened(row[key], 60) for key in ("text", "gold", "old", "new")]
                for row in against[kind][:_MOST_TEXTS]
            ]
            if rows:
                heading = (
                    f"The new model does {title} on {counted(against[f'{kind}_count'], 'text')}"
                )
                tables.append(TextTable(heading, ["Text", "Gold", "Old", "New"], rows, 4))
    notes = [
        f"{'Passed' if check['passed'] else 'Failed'} {check['option']}. {check['message']}"
        for check in gate["checks"]
    ]
    title = "The model passes the gate" if gate["passed"] else "The model fails the gate"
    return [*tables, TextTable(title, [], [], notes=notes)]
