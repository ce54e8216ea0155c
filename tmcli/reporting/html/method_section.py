"""The page's section on one method."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from tmcli.reporting.comparison import error_analysis
from tmcli.reporting.comparison.error_analysis import Case
from tmcli.reporting.comparison.leaderboard_tables import confidence
from tmcli.reporting.comparison.results import MethodResult
from tmcli.reporting.html.charts import heat_map
from tmcli.reporting.tables.metrics import class_table, details
from tmcli.reporting.tables.table import TextTable
from tmcli.scoring.calibration import calibration_error, coverage_curve

_MOST_IN_GRID, _MOST_IN_PICTURE, _MOST_CLASSES, _CONFUSIONS = 10, 300, 500, 10
_NO_ENTITY = "(none)"


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    counts: list[list[int]]
    shares: list[list[float]]
    picture: str | None
    commonest: TextTable | None
    """With the picture, in place of the grid, where there are many classes."""


@dataclass(frozen=True)
class Profile:
    entry: MethodResult
    classes: TextTable
    """Or, where the task has none, all the scores."""
    confusion: Confusion | None
    errors: dict[str, int] | None
    calibration: TextTable | None
    mistakes: list[Case]
    disagreements: tuple[Counter[str], list[Case]] | None


def profile_of(entry: MethodResult, leader: MethodResult | None) -> Profile:
    records, task = entry.records, entry.task
    metrics = task.score([r["gold"] for r in records], [*map(task.recorded, records)])
    has_spans, labels, matrix = "per_type" in metrics, [*metrics.get("per_class", ())], None
    if has_spans:
        pairs, labels = error_analysis.type_confusions(records), [*metrics["per_type"], ""]
        matrix = np.array([[pairs[gold, guess] for guess in labels] for gold in labels])
    elif "confusion" in metrics:
        labels, matrix = metrics["confusion"]["labels"], np.array(metrics["confusion"]["matrix"])
    return Profile(
        entry,
        _classes(metrics, labels)
        if task.spec.has_labels
        else details(metrics | {"split": "test"})[-1],
        None if matrix is None else _confusion([label or _NO_ENTITY for label in labels], matrix),
        error_analysis.error_counts(records) if has_spans else None,
        _calibration(entry) if task.gives_probabilities else None,
        error_analysis.mistakes(entry),
        error_analysis.disagreements(entry, leader) if leader and leader is not entry else None,
    )


def _classes(metrics: dict, labels: list[str]) -> TextTable:
    table = class_table(metrics)
    if len(labels) <= _MOST_IN_GRID:
        return table
    parts = metrics.get("per_class") or metrics["per_type"]
    # The numbers are those of the heat map, which sets of labels do not have.
    numbered = [[f"{at}. {row[0]}", *row[1:]] for at, row in enumerate(table.rows, start=1)]
    numbered = table.rows if "micro_f1" in metrics else numbered
    order = np.argsort([part["f1"] for part in parts.values()], kind="stable")[:_MOST_CLASSES]
    notes = [f"{len(parts) - len(order):,} better ones are in run.json."] * (
        len(parts) > len(order)
    )
    return TextTable(
        f"{table.title}, weakest first", table.columns, [numbered[at] for at in order], notes=notes
    )


def _confusion(labels: list[str], matrix: np.ndarray) -> Confusion:
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    if len(labels) <= _MOST_IN_GRID:
        return Confusion(labels, matrix.tolist(), shares.tolist(), None, None)
    wrong = np.where(np.eye(len(labels), dtype=bool), 0, matrix)
    worst = np.unravel_index(
        np.argsort(-wrong, axis=None, kind="stable")[:_CONFUSIONS], wrong.shape
    )
    rows = [
        [labels[a], labels[b], f"{wrong[a, b]:,}"]
        for a, b in zip(*worst, strict=True)
        if wrong[a, b]
    ]
    commonest = TextTable("Commonest confusions", ["Gold", "Predicted", "Count"], rows, 2)
    return Confusion(
        [], [], [], heat_map(shares) if len(labels) <= _MOST_IN_PICTURE else None, commonest
    )


def _calibration(entry: MethodResult) -> TextTable:
    scores, right = confidence(entry)
    curve, rows = coverage_curve(scores, right), []
    for least in (0.5, 0.7, 0.9, 0.99):
        if len(above := curve[curve[:, 0] >= least]):
            rows.append([f"{least:g}", f"{100 * above[-1, 1]:.1f}", f"{100 * above[-1, 2]:.1f}"])
    state = (
        "Calibrated on the selection set"
        if entry.first.run.calibrated
        else "Not calibrated, for lack of a selection set"
    )
    note = (
        f"{state}. Calibration error on test: {100 * calibration_error(scores, right):.1f} points."
    )
    return TextTable("Abstaining", ["--min-score", "Answered %", "Accuracy %"], rows, notes=[note])
