"""This module gathers the tables and examples for the HTML report's section on one method."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from tmcli.methods.registry import is_trivial
from tmcli.reporting.comparison import error_analysis
from tmcli.reporting.comparison.confusions import ConfusedPair, confused_pairs
from tmcli.reporting.comparison.error_analysis import Case
from tmcli.reporting.comparison.leaderboard_tables import confidence
from tmcli.reporting.comparison.results import MethodResult
from tmcli.reporting.tables.metrics import class_table, metrics_tables
from tmcli.reporting.tables.table import TextTable
from tmcli.scoring.calibration import calibration_error, coverage_curve

_MAX_CLASSES_IN_GRID = 10
_MAX_CLASSES_LISTED = 2000
_MIN_SCORES = (0.5, 0.7, 0.9, 0.99)
_NO_ENTITY = "(none)"


@dataclass(frozen=True)
class Confusion:
    """A `Confusion` holds a small confusion matrix, and each count's share of its row."""

    labels: list[str]
    counts: list[list[int]]
    shares: list[list[float]]


@dataclass(frozen=True)
class MethodSection:
    """A `MethodSection` holds the error analysis of one method's test predictions."""

    result: MethodResult
    scores: TextTable
    """This table scores each class. For a task such as regression, it has the overall scores."""
    confusion: Confusion | None
    pairs: list[ConfusedPair]
    entity_errors: dict[str, int] | None
    abstention: TextTable | None
    mistakes: list[Case]
    disagreements: tuple[Counter[str], list[Case]] | None


def method_section(result: MethodResult, leader: MethodResult | None) -> MethodSection:
    """Return the error analysis of a method's test predictions, for the HTML report.

    Only the first seed is analysed. If `leader`, the best method on dev, is another method, the
    analysis includes the examples on which the two disagree.
    """
    records = result.records
    task = result.task
    gold = [record["gold"] for record in records]
    metrics = task.score(gold, [task.recorded(record) for record in records])
    confusion = None
    entity_errors = None
    if "per_type" in metrics:
        types = [*metrics["per_type"], ""]
        pairs = error_analysis.type_confusions(records)
        matrix = np.array([[pairs[true, predicted] for predicted in types] for true in types])
        labels = [name or _NO_ENTITY for name in types]
        confusion = _confusion(labels, matrix)
        entity_errors = error_analysis.error_counts(records)
    elif "matrix" in metrics.get("confusion", ()):
        labels = [label or _NO_ENTITY for label in metrics["confusion"]["labels"]]
        confusion = _confusion(labels, np.array(metrics["confusion"]["matrix"]))
    if not task.spec.has_labels:
        scores = metrics_tables(metrics | {"split": "test"})[-1]
    else:
        scores = _weakest_classes_table(metrics)
    disagreements = None
    if leader and leader is not result:
        disagreements = error_analysis.disagreements(result, leader)
    return MethodSection(
        result,
        scores,
        confusion,
        confused_pairs(result),
        entity_errors,
        _abstention_table(result)
        if task.gives_probabilities and not is_trivial(result.first.run)
        else None,
        error_analysis.mistakes(result),
        disagreements,
    )


def _weakest_classes_table(metrics: dict) -> TextTable:
    """Return a table of the scores of each class, with the lowest F1 first."""
    table = class_table(metrics)
    rows = table.rows
    by_class = metrics.get("per_class") or metrics["per_type"]
    f1_scores = [scores["f1"] for scores in by_class.values()]
    weakest = np.argsort(f1_scores, kind="stable")[:_MAX_CLASSES_LISTED]
    notes = []
    if omitted := len(by_class) - len(weakest):
        notes.append(f"{omitted:,} better ones are in run.json.")
    return TextTable(
        f"{table.title}, weakest first", table.columns, [rows[row] for row in weakest], notes=notes
    )


def _confusion(labels: list[str], matrix: np.ndarray) -> Confusion | None:
    """Return a confusion matrix for display, or None if it has too many classes to be read.

    `matrix[i, j]` counts the examples of gold class `labels[i]` that were predicted as `labels[j]`.
    """
    if len(labels) > _MAX_CLASSES_IN_GRID:
        return None
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    return Confusion(labels, matrix.tolist(), shares.tolist())


def _abstention_table(result: MethodResult) -> TextTable | None:
    """Return a table of a classifier's test results if it abstains below a given probability.

    Each row has a threshold (--min-score), the share of texts answered, and the accuracy on those.
    """
    probabilities, is_correct = confidence(result)
    curve = coverage_curve(probabilities, is_correct)
    rows = []
    for min_score in _MIN_SCORES:
        above = curve[curve[:, 0] >= min_score]
        if len(above):
            _, coverage, accuracy = above[-1]
            rows.append([f"{min_score:g}", f"{100 * coverage:.1f}", f"{100 * accuracy:.1f}"])
    if result.first.run.calibrated:
        note = "The model is calibrated on the selection set."
    else:
        note = "The model is not calibrated, for lack of a selection set."
    error = calibration_error(probabilities, is_correct)
    note += f" Its expected calibration error on test is {100 * error:.1f} points."
    note += " For a promised precision, use `tmcli calibrate`."
    columns = ["Probability at least", "Answered %", "Accuracy %"]
    return TextTable("Answering only when sure", columns, rows, notes=[note]) if rows else None
