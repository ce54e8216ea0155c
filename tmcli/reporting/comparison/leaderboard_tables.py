"""A study's standings as tables, and as plain figures."""

from statistics import stdev
from typing import Any

from tmcli.methods.registry import is_trivial
from tmcli.progress import duration
from tmcli.reporting.comparison.leaderboard import Leaderboard, LeaderboardRow
from tmcli.reporting.comparison.results import MethodResult
from tmcli.reporting.comparison.verdict import p_text
from tmcli.reporting.tables.metrics import never_predicted
from tmcli.reporting.tables.table import TextTable
from tmcli.reporting.tables.training_notes import forgetting_table
from tmcli.scoring.bootstrap import FEW_UNITS
from tmcli.scoring.calibration import calibration_error
from tmcli.scoring.metrics import METRICS

_RATE = "texts_per_second"


def figures(standing: LeaderboardRow) -> dict[str, Any]:
    """Scores are fractions."""
    entry = standing.entry
    seeds = [*entry.by_seed("test").values()]
    scores, right = confidence(entry)
    return {
        "method": entry.name,
        "labels": entry.labels_used,
        "dev": entry.score("dev") if entry.fingerprint("dev") else None,
        "test": entry.score("test"),
        "low": entry.interval[0],
        "high": entry.interval[1],
        "macro_f1": entry.macro_f1,
        "never_predicted": _first_metrics(entry).get("never_predicted"),
        "difference": standing.gap,
        "p_value": standing.p_value,
        "seeds": len(seeds),
        "seed_sd": stdev(seeds) if len(seeds) > 1 else None,
        "calibrated": entry.first.run.calibrated,
        "calibration_error": calibration_error(scores, right) if scores else None,
        "train_seconds": entry.train_seconds,
        "texts_per_second": entry.texts_per_second,
        "trainable_parameters": entry.first.run.training.get("trainable_parameters"),
        "model_bytes": entry.first.model_bytes,
        "folder": str(entry.first.folder),
    }


def _first_metrics(entry: MethodResult) -> dict[str, Any]:
    """Return the first seed's test metrics, where the task has labels."""
    return entry.test_metrics[0] if entry.test_metrics else {}


def confidence(entry: MethodResult) -> tuple[list[float], list[bool]]:
    """For a classifier's test predictions: each one's score, and whether it was right."""
    records = entry.records if entry.task.gives_probabilities else []
    return [r["score"] for r in records], [r["label"] == r["gold"] for r in records]


def leaderboard_tables(leaderboard: Leaderboard, brief: bool = False) -> list[TextTable]:
    """The finalists, then the smaller budgets. `brief` fits a terminal."""
    first, *others = leaderboard.standings
    tables = [_table(leaderboard, first, title(leaderboard), brief)]
    for standings in others:
        tables.append(
            _table(leaderboard, standings, f"With {standings[0].entry.labels_used:,} labels", brief)
        )
    tables[0].notes.extend(_notes(leaderboard, brief))
    several = len(leaderboard.standings) > 1
    runs = {
        entry.name + f", {entry.labels_used:,} labels" * several: [r.run for r in entry.results]
        for entry in leaderboard.entries
    }
    return [*tables, *filter(None, [forgetting_table(runs)])]


def title(leaderboard: Leaderboard) -> str:
    entry = leaderboard.entries[0]
    folds = len(next(iter(entry.seeds.values())))
    part = (
        f", {folds} folds"
        if folds > 1
        else f", fold {leaderboard.run.requested['fold']}"
        if entry.first.fold
        else ""
    )
    size = len(entry.groups("test"))
    return f"{leaderboard.run.task.capitalize()}: {leaderboard.run.data} (test {size:,}{part})"


def _table(
    leaderboard: Leaderboard, standings: list[LeaderboardRow], heading: str, brief: bool
) -> TextTable:
    rows = [figures(standing) for standing in standings]
    metric = leaderboard.metric

    def shown(key: str, sign: str = "") -> list[str]:
        own = METRICS.get(key, metric)
        return ["" if row[key] is None else own.format(row[key], True, sign) for row in rows]

    # A dash between the ends would be mistaken for a minus sign.
    between = "-" if brief and metric.range[0] >= 0 else " to "
    test = f"Test {metric.unit}" if brief else f"Test {metric.term} {metric.unit}"
    columns = {
        "Method": [row["method"] for row in rows],
        "Labels": [f"{row['labels']:,}" for row in rows],
        f"Dev {metric.unit}".strip(): shown("dev"),
        test.strip(): shown("test"),
        "95% interval": [
            between.join(ends) for ends in zip(shown("low"), shown("high"), strict=True)
        ],
        "Macro F1" if brief else "Macro F1 %": []
        if metric.name == "macro_f1"
        else shown("macro_f1"),
        "Gap" if brief else "To leader": shown("difference", "+"),
        "p": [p_text(row["p_value"]) for row in rows],
        "SD" if brief else "Seed SD": shown("seed_sd"),
        "Time" if brief else "Training": [duration(row["train_seconds"]) for row in rows],
    }
    if not brief:
        columns["Texts/s"] = [f"{float(f'{row[_RATE]:.2g}'):,.0f}" for row in rows]
        columns["Trained"] = [_count(row["trainable_parameters"]) for row in rows]
        columns["Size"] = [_size(row["model_bytes"]) for row in rows]
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return TextTable(heading, [*filled], [[*cells] for cells in zip(*filled.values(), strict=True)])


def _notes(leaderboard: Leaderboard, brief: bool) -> list[str]:
    entries, notes = leaderboard.entries, []
    if leaderboard.can_rank and len(entries) > 1:
        notes.append(
            "Ordered by dev. p is for the test difference to the first row, with Holm's correction."
        )
    if brief and leaderboard.run.headline_metric == "macro_f1":
        notes.append("The scores are macro F1, the mean of each label's F1.")
    elif brief and not leaderboard.metric.unit:
        notes.append(f"The scores are {leaderboard.metric.term}.")
    for entry in leaderboard.finalists:
        missed = never_predicted(_first_metrics(entry))
        if missed and not is_trivial(entry.first.run):
            notes.append(f"On test, {entry.name} {missed}.")
    has_seeds = any(len(entry.seeds) > 1 for entry in entries)
    if has_seeds and brief:
        notes.append("SD is the spread over seeds, which the interval and p leave out.")
    elif has_seeds:
        notes.append(
            "Scores are pooled over seeds. The interval and p allow for the choice of test "
            "examples only; Seed SD is the spread from seed to seed. "
            "The verdict allows for both."
        )
    if not brief:
        notes.append("Labels counts the labelled examples used, and Trained the parameters.")
    groups = entries[0].groups("test")
    if any(groups) and (units := len({*groups} - {None}) + groups.count(None)) < FEW_UNITS:
        notes.append(f"Test has only {units} different texts or groups, so intervals are rough.")
    elif any(groups) and not brief:
        notes.append("Copies, and the examples of one document or group, are resampled together.")
    if sampled_from := leaderboard.run.splits["test"].sampled_from:
        which = "Each fold's test" if entries[0].first.fold else "Test"
        notes.append(f"{which} is a fixed subsample, out of {sampled_from:,} (--eval-size).")
    if refitted := [entry.name for entry in entries if entry.first.run.refit]:
        notes.append(f"Refitted, so the scores are an earlier model's: {', '.join(refitted)}.")
    return notes


def _count(number: int | None) -> str:
    return "" if number is None else f"{number / 1e6:.1f} M" if number >= 1e6 else f"{number:,}"


def _size(count: int) -> str:
    return (
        f"{count / 1e6:,.0f} MB"
        if count >= 1e7
        else f"{count / 1e6:.1f} MB"
        if count >= 1e5
        else f"{count / 1e3:.1f} kB"
    )
