"""A metrics object as tables."""

import json
from dataclasses import replace
from typing import Any

from tmcli.errors import listed
from tmcli.reporting.tables.table import TextTable
from tmcli.scoring.metrics import METRICS

Metrics = dict[str, Any]
_MOST_LABELS_IN_MATRIX, _MOST_MISTAKES = 8, 10


_COUNT_TITLES = {
    "support": "Examples",
    "entities": "Entities",
    "found": "Found",
    "correct": "Correct",
}


def title_of(key: str) -> str:
    """Return the column heading of a metric or of a count."""
    return _COUNT_TITLES.get(key) or METRICS[key].heading


def figure(metrics: Metrics | None, key: str) -> str:
    """Return one metric or count as it is shown, or a dash if there is none."""
    value = (metrics or {}).get(key)
    if value is None:
        return "-"
    return f"{value:,}" if key in _COUNT_TITLES else METRICS[key].format(value)


def main_figures(metrics: Metrics) -> list[str]:
    """Return the names of the metrics that a metrics object has, in the order to show them."""
    return [name for name in METRICS if name in metrics]


def summary(title: str, by_split: dict[str, Metrics], notes: list[str]) -> TextTable:
    keys = main_figures(next(iter(by_split.values())))
    rows = [
        [split, f"{metrics['n']:,}", *(figure(metrics, key) for key in keys)]
        for split, metrics in by_split.items()
    ]
    if ranges := [f"{split} {_interval(m)}" for split, m in by_split.items() if m.get("interval")]:
        headline = title_of(_headline(next(iter(by_split.values()))))
        notes = [f"{headline}, 95% interval: {', '.join(ranges)}.", *notes]
    few = [f"{name} {m['interval_units']}" for name, m in by_split.items() if "interval_units" in m]
    if few:
        notes = [*notes, f"An interval is rough with so few texts or groups: {', '.join(few)}."]
    last_split, last = list(by_split.items())[-1]
    if missed := never_predicted(last):
        where = f"On {last_split}, the" if len(by_split) > 1 else "The"
        notes = [*notes, f"{where} model {missed}."]
    if size := next(iter(by_split.values())).get("vocabulary_size"):
        notes = [*notes, f"It compares only with others on the same {size:,} words."]
    if any(metrics.get("of_earlier_model") for metrics in by_split.values()):
        notes = [*notes, "These are the scores of the model before --refit."]
    return TextTable(title, ["Split", "n", *map(title_of, keys)], rows, notes=notes)


def never_predicted(metrics: Metrics) -> str | None:
    """Return a phrase that names the gold labels which were never predicted, if there are any."""
    if not (missed := metrics.get("never_predicted")):
        return None
    parts = (metrics.get("per_class") or metrics["per_type"]).values()
    present = sum(bool(part.get("support") or part.get("entities")) for part in parts)
    if len(missed) == 1:
        return f"never predicts the label {listed(missed)}"
    return f"never predicts {len(missed):,} of the {present:,} labels: {listed(missed, 20)}"


def details(metrics: Metrics) -> list[TextTable]:
    """Everything that a metrics object holds."""
    notes = []
    if metrics.get("overlap_kept"):
        notes.append("Too high: these scores include rows or groups that the model trained on.")
    elif "trained_on" in metrics:
        notes.append(
            f"Not scored: {metrics['trained_on']:,} rows that the model trained on, or copies."
        )
    if "sampled_from" in metrics:
        notes.append(f"A fixed subsample, out of {metrics['sampled_from']:,} (--eval-size).")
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
    notes += [f"{title_of(key)}: {made}" for key, made in metrics.get("signatures", {}).items()]
    tables = [summary("Scores", {metrics.get("split", "all"): metrics}, notes)]
    if apart := metrics.get("seen_groups"):
        note = "These rows are not in the scores above, which hold for new groups."
        tables.append(summary("Groups that the model trained on", {"known groups": apart}, [note]))
    if kinds := {key: part for key, part in metrics.items() if key.endswith("answerable")}:
        table = summary("By kind of question", kinds, [])
        tables.append(replace(table, columns=["Kind", *table.columns[1:]]))
    if metrics.get("per_class") or metrics.get("per_type"):
        tables.append(class_table(metrics))
    if "confusion" in metrics:
        tables.append(_confusion(**metrics["confusion"]))
    for name, result in metrics.get("extra", {}).items():
        rows = [[key, json.dumps(value)] for key, value in (result or {}).items()]
        tables.append(TextTable(name, ["Figure", "Value"], rows))
    return tables


def class_table(metrics: Metrics) -> TextTable:
    name, parts = (
        ("Type", metrics["per_type"]) if "per_type" in metrics else ("Class", metrics["per_class"])
    )
    keys = [key for key in (*METRICS, *_COUNT_TITLES) if key in next(iter(parts.values()), ())]
    rows = [[label, *(figure(part, key) for key in keys)] for label, part in parts.items()]
    return TextTable(f"By {name.lower()}", [name, *map(title_of, keys)], rows)


def _headline(metrics: Metrics) -> str:
    usual = (name for name in main_figures(metrics) if METRICS[name].is_headline)
    return metrics.get("interval_of") or next(usual)


def _interval(metrics: Metrics) -> str:
    headline = _headline(metrics)
    return " to ".join(figure({headline: end}, headline) for end in metrics["interval"])


def _confusion(labels: list[str], matrix: list[list[int]]) -> TextTable:
    if len(labels) <= _MOST_LABELS_IN_MATRIX:
        rows = [
            [label, *(f"{count:,}" for count in row)]
            for label, row in zip(labels, matrix, strict=True)
        ]
        return TextTable("Confusion", ["Gold \\ predicted", *labels], rows)
    mistakes = [
        (count, gold, guess)
        for gold, row in zip(labels, matrix, strict=True)
        for guess, count in zip(labels, row, strict=True)
        if count and gold != guess
    ]
    worst = sorted(mistakes, key=lambda mistake: -mistake[0])[:_MOST_MISTAKES]
    return TextTable(
        "Commonest confusions",
        ["Gold", "Predicted", "Examples"],
        [[gold, guess, f"{count:,}"] for count, gold, guess in worst],
        text_columns=2,
        notes=["--json has the whole matrix."],
    )
