"""This module turns a dictionary of metrics into tables of scores, classes and confusions."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

from tmcli.errors import listed
from tmcli.reporting.tables.production import accepted_by_class, gate_tables
from tmcli.reporting.tables.table import TextTable
from tmcli.scoring.classification import confusion_cells
from tmcli.scoring.metrics import METRICS

Metrics = dict[str, Any]

_MAX_LABELS_IN_MATRIX = 8
_MAX_CONFUSIONS = 10
_COUNT_TITLES = {
    "support": "Examples",
    "entities": "Entities",
    "found": "Found",
    "correct": "Correct",
}


def column_heading(key: str) -> str:
    """Return the column heading of a metric or of a count."""
    return _COUNT_TITLES.get(key) or METRICS[key].heading


def format_figure(metrics: Metrics | None, key: str) -> str:
    """Format the metric or count called `key` for a table, or return a dash if it is missing."""
    value = (metrics or {}).get(key)
    if value is None:
        return "-"
    return f"{value:,}" if key in _COUNT_TITLES else METRICS[key].format(value)


def metric_names(metrics: Metrics) -> list[str]:
    """Return the keys of `metrics` that are scores, in the order in which tables show them."""
    return [name for name in METRICS if name in metrics]


def scores_table(title: str, by_split: dict[str, Metrics], notes: list[str]) -> TextTable:
    """Return a table with a row of scores for each split.

    Its footnotes are the confidence intervals, then `notes`, and then any caveats about the scores.
    """
    first = next(iter(by_split.values()))
    keys = metric_names(first)
    rows = [
        [split, f"{metrics['n']:,}", *(format_figure(metrics, key) for key in keys)]
        for split, metrics in by_split.items()
    ]
    notes = list(notes)
    intervals = [
        f"{split} {_format_interval(metrics)}"
        for split, metrics in by_split.items()
        if metrics.get("interval")
    ]
    if intervals:
        headline = column_heading(_headline_metric(first))
        notes.insert(0, f"{headline}, 95% interval: {', '.join(intervals)}.")
    small_splits = [
        f"{split} {metrics['interval_units']}"
        for split, metrics in by_split.items()
        if "interval_units" in metrics
    ]
    if small_splits:
        notes.append(
            f"An interval is rough with so few texts or groups: {', '.join(small_splits)}."
        )
    last_split = list(by_split)[-1]
    if missed := never_predicted(by_split[last_split]):
        opening = f"On {last_split}, the" if len(by_split) > 1 else "The"
        notes.append(f"{opening} model {missed}.")
    if size := first.get("vocabulary_size"):
        notes.append(f"The score compares only with others on the same {size:,} words.")
    if any(metrics.get("of_earlier_model") for metrics in by_split.values()):
        notes.append("These are the scores of the model before --refit.")
    columns = ["Split", "n", *(column_heading(key) for key in keys)]
    return TextTable(title, columns, rows, notes=notes)


def never_predicted(metrics: Metrics) -> str | None:
    """Return a phrase that names the gold labels which were never predicted, if there are any."""
    missed = metrics.get("never_predicted")
    if not missed:
        return None
    if len(missed) == 1:
        return f"never predicts the label {listed(missed)}"
    by_class = metrics.get("per_class") or metrics["per_type"]
    present = sum(1 for row in by_class.values() if row.get("support") or row.get("entities"))
    return f"never predicts {len(missed):,} of the {present:,} labels: {listed(missed, 20)}"


def metrics_tables(metrics: Metrics) -> list[TextTable]:
    """Return the tables that display one evaluation's `metrics`, starting with the overall scores.

    Scores by class, the confusion matrix and other breakdowns follow if `metrics` has them.
    """
    tables = [scores_table("Scores", {metrics.get("split", "all"): metrics}, _notes(metrics))]
    if seen_groups := metrics.get("seen_groups"):
        note = "These rows are not in the scores above, which hold for new groups."
        tables.append(
            scores_table("Groups that the model trained on", {"known groups": seen_groups}, [note])
        )
    if by_kind := {key: part for key, part in metrics.items() if key.endswith("answerable")}:
        table = scores_table("By kind of question", by_kind, [])
        tables.append(replace(table, columns=["Kind", *table.columns[1:]]))
    if metrics.get("per_class") or metrics.get("per_type"):
        tables.append(class_table(metrics))
    if "confusion" in metrics:
        tables.append(_confusion_table(metrics["confusion"]))
    for name, result in metrics.get("extra", {}).items():
        rows = [[key, json.dumps(value)] for key, value in (result or {}).items()]
        tables.append(TextTable(name, ["Figure", "Value"], rows))
    if abstention := metrics.get("abstention"):
        title = f"Accepted {abstention['noun']}, by predicted class"
        tables.append(accepted_by_class(abstention, title))
    if "gate" in metrics:
        tables += gate_tables(metrics["gate"])
    return tables


def _notes(metrics: Metrics) -> list[str]:
    """Return footnotes for a table of scores, such as which rows were skipped or subsampled."""
    notes = []
    trainee = "either model" if metrics.get("gate", {}).get("against") else "the model"
    if metrics.get("overlap_kept"):
        notes.append("Too high: these scores include rows or groups that the model trained on.")
    elif "trained_on" in metrics:
        notes.append(
            f"Not scored: {metrics['trained_on']:,} rows that {trainee} trained on, or duplicates "
            "of them."
        )
    calibrated_on = metrics.get("abstention", {}).get("calibrated_on")
    if calibrated_on == metrics["n"]:
        notes.append("The threshold was chosen on these rows, so they do not test the promise.")
    elif calibrated_on:
        notes.append(
            f"Coverage and answered accuracy leave out the {calibrated_on:,} calibration rows."
        )
    if "unknown_n" in metrics and "unknown_recall" not in metrics:
        notes.append("For the recall of unknown texts, first run `tmcli calibrate`.")
    if "sampled_from" in metrics:
        notes.append(
            f"The rows are a fixed subsample, out of {metrics['sampled_from']:,} (--eval-size)."
        )
    if "tokens" in metrics and "entities" not in metrics:
        notes.append(f"Each of the {metrics['tokens']:,} words is scored by itself.")
    elif "tokens" in metrics:
        notes.append(
            f"{metrics['tokens']:,} tokens, {metrics['token_accuracy']:.2%} tagged right. "
            f"{metrics['entities']:,} entities; {metrics['found']:,} found; "
            f"{metrics['correct']:,} correct." + (" Strict IOB2." if metrics["strict"] else "")
        )
    if "unanswerable" in metrics and not metrics["unanswered"]:
        notes.append(
            "Some questions have no answer, but each got one. If the model was trained to give "
            "none, use it with --unanswerable."
        )
    for key, signature in metrics.get("signatures", {}).items():
        notes.append(f"{column_heading(key)}: {signature}")
    return notes


def class_table(metrics: Metrics) -> TextTable:
    """Return a table with a row of scores and counts for each class or entity type."""
    noun = "Type" if "per_type" in metrics else "Class"
    by_class = metrics["per_type"] if "per_type" in metrics else metrics["per_class"]
    first = next(iter(by_class.values()), ())
    keys = [key for key in (*METRICS, *_COUNT_TITLES) if key in first]
    rows = [
        [label, *(format_figure(scores, key) for key in keys)] for label, scores in by_class.items()
    ]
    return TextTable(f"By {noun.lower()}", [noun, *(column_heading(key) for key in keys)], rows)


def _commonest_confusions(confusion: Metrics) -> TextTable:
    """Return a table of the pairs of classes that are mixed up most, in both directions."""
    labels, cells = confusion["labels"], Counter(confusion_cells(confusion))
    totals: Counter[tuple[int, int]] = Counter()
    for (row, column), count in cells.items():
        if row != column:
            totals[min(row, column), max(row, column)] += count
    rows = [
        [labels[a], labels[b], f"{total:,}", f"{cells[a, b]:,}", f"{cells[b, a]:,}"]
        for (a, b), total in totals.most_common(_MAX_CONFUSIONS)
    ]
    columns = ["A", "B", "Mistakes", "A as B", "B as A"]
    return TextTable("Commonest confusions", columns, rows, 2, ["--json has the whole matrix."])


def _headline_metric(metrics: Metrics) -> str:
    """Return the name of the main metric in `metrics`, to which any confidence interval refers."""
    candidates = (name for name in metric_names(metrics) if METRICS[name].is_headline)
    return metrics.get("interval_of") or next(candidates)


def _format_interval(metrics: Metrics) -> str:
    headline = _headline_metric(metrics)
    return " to ".join(format_figure({headline: end}, headline) for end in metrics["interval"])


def _confusion_table(confusion: Metrics) -> TextTable:
    """Return the whole confusion matrix as a table, or its commonest confusions if it is large."""
    labels = confusion["labels"]
    if len(labels) > _MAX_LABELS_IN_MATRIX:
        return _commonest_confusions(confusion)
    matrix = confusion["matrix"]
    rows = [
        [label, *(f"{count:,}" for count in row)] for label, row in zip(labels, matrix, strict=True)
    ]
    return TextTable("Confusion", ["Gold \\ predicted", *labels], rows)
