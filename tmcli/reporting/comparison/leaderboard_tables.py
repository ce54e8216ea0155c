"""This module turns a leaderboard into tables to display, and into plain figures for export."""

from collections import defaultdict
from statistics import stdev
from typing import Any

from tmcli.errors import listed
from tmcli.methods.registry import is_trivial
from tmcli.progress import duration
from tmcli.reporting.comparison.leaderboard import Leaderboard, LeaderboardRow
from tmcli.reporting.comparison.results import MethodResult
from tmcli.reporting.comparison.verdict import format_p_value
from tmcli.reporting.tables.metrics import never_predicted
from tmcli.reporting.tables.table import TextTable
from tmcli.reporting.tables.training_notes import forgetting_table
from tmcli.scoring.bootstrap import FEW_UNITS
from tmcli.scoring.calibration import calibration_error
from tmcli.scoring.metrics import METRICS


def row_figures(row: LeaderboardRow) -> dict[str, Any]:
    """Return a leaderboard row's scores, timings and sizes as a flat dictionary for JSON or CSV.

    Scores are unscaled, so an accuracy is 0.93 and not 93.
    """
    result = row.result
    seed_scores = list(result.by_seed("test").values())
    probabilities, is_correct = confidence(result)
    return {
        "method": result.name,
        "labels": result.labels_used,
        "dev": result.on_dev.score("dev") if result.on_dev else None,
        "model": result.first.run.started_from,
        "test": result.score("test"),
        "low": result.interval[0],
        "high": result.interval[1],
        "macro_f1": result.macro_f1,
        "never_predicted": _first_seed_metrics(result).get("never_predicted"),
        "difference": row.gap,
        "p_value": row.p_value,
        "seeds": len(seed_scores),
        "seed_sd": stdev(seed_scores) if len(seed_scores) > 1 else None,
        "calibrated": result.first.run.calibrated,
        "calibration_error": (
            calibration_error(probabilities, is_correct) if probabilities else None
        ),
        "train_seconds": result.train_seconds,
        "texts_per_second": result.texts_per_second,
        "trainable_parameters": result.first.run.training.get("trainable_parameters"),
        "model_bytes": result.first.model_bytes,
        "folder": str(result.first.folder),
    }


def _first_seed_metrics(result: MethodResult) -> dict[str, Any]:
    """Return the first seed's test metrics, or `{}` if the task has no classes or tags."""
    return result.test_metrics[0] if result.test_metrics else {}


def confidence(result: MethodResult) -> tuple[list[float], list[bool]]:
    """Return two lists over the test examples: the model's confidence, and whether it was right.

    The confidence is the probability of the predicted label, for the first seed. Both lists are
    empty unless the method is a classifier that gives probabilities.
    """
    records = result.records if result.task.gives_probabilities else []
    probabilities = [record["score"] for record in records]
    is_correct = [record["label"] == record["gold"] for record in records]
    return probabilities, is_correct


def leaderboard_tables(leaderboard: Leaderboard, brief: bool = False) -> list[TextTable]:
    """Return a leaderboard's main table, and then a table for each smaller training-set size.

    A table of catastrophic forgetting follows if any run measured it. With `brief`, the tables have
    fewer and narrower columns, to fit an 80-column terminal.
    """
    main, *others = leaderboard.rankings
    tables = [_ranking_table(leaderboard, main, leaderboard_title(leaderboard), brief)]
    tables[0].notes.extend(_notes(leaderboard, brief))
    for ranking in others:
        heading = f"With {ranking[0].result.labels_used:,} training examples"
        tables.append(_ranking_table(leaderboard, ranking, heading, brief))
    runs_by_name = {}
    for result in leaderboard.results:
        name = f"{result.name}, {result.labels_used:,} examples" if others else result.name
        runs_by_name[name] = [stored.run for stored in result.stored_runs]
    if forgetting := forgetting_table(runs_by_name):
        tables.append(forgetting)
    return tables


def leaderboard_title(leaderboard: Leaderboard) -> str:
    """Return a title with the task, the data and its test size, and any cross-validation folds."""
    result = leaderboard.results[0]
    run = leaderboard.run
    test_set = f"test {len(result.units('test')):,}"
    fold_count = len(next(iter(result.seeds.values())))
    if fold_count > 1:
        test_set += f", {fold_count} folds"
    elif result.first.fold:
        test_set += f", fold {run.requested['fold']}"
    return f"{run.task.capitalize()}: {run.data} ({test_set})"


def _ranking_table(
    leaderboard: Leaderboard, ranking: list[LeaderboardRow], heading: str, brief: bool
) -> TextTable:
    """Return a table, titled `heading`, of the scores and timings of the methods in `ranking`.

    Empty columns are left out. With `brief`, the table is narrowed to fit an 80-column terminal.
    """
    rows = [row_figures(row) for row in ranking]
    metric = leaderboard.metric

    def scores(key: str, sign: str = "") -> list[str]:
        column_metric = METRICS.get(key, metric)
        return [
            "" if row[key] is None else column_metric.format(row[key], True, sign) for row in rows
        ]

    # If a score can be negative, a dash between an interval's ends would look like a minus sign.
    separator = "-" if brief and metric.range[0] >= 0 else " to "
    intervals = [separator.join(ends) for ends in zip(scores("low"), scores("high"), strict=True)]
    test_heading = f"Test {metric.unit}" if brief else f"Test {metric.term} {metric.unit}"
    macro_f1 = [] if metric.name == "macro_f1" else scores("macro_f1")
    columns = {
        "Method": [row["method"] for row in rows],
        "Examples": [f"{row['labels']:,}" for row in rows],
        f"Dev {metric.unit}".strip(): scores("dev"),
        test_heading.strip(): scores("test"),
        "95% CI" if brief else "95% interval": intervals,
        "Macro F1" if brief else "Macro F1 %": macro_f1,
        "Gap" if brief else "To leader": scores("difference", "+"),
        "p": [format_p_value(row["p_value"]) for row in rows],
        "SD" if brief else "Seed SD": scores("seed_sd"),
        "Time" if brief else "Training": [duration(row["train_seconds"]) for row in rows],
    }
    if brief:
        # Without these spaces, the table fits 80 columns even if it has every column.
        for name in ("p", "Time"):
            columns[name] = [cell.replace("< ", "<") for cell in columns[name]]
    else:
        columns["Texts/s"] = [format_speed(row["texts_per_second"]) for row in rows]
        columns["Parameters"] = [_format_count(row["trainable_parameters"]) for row in rows]
        columns["Size"] = [format_bytes(row["model_bytes"]) for row in rows]
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    cells_by_row = [list(cells) for cells in zip(*filled.values(), strict=True)]
    return TextTable(heading, list(filled), cells_by_row)


def _notes(leaderboard: Leaderboard, brief: bool) -> list[str]:
    """Return the footnotes of a leaderboard's main table: column meanings and caveats on scores."""
    results = leaderboard.results
    notes = []
    if any(result.first.run.out_of_fold for result in results):
        notes.append("Dev is cross-validation on the training examples, which slow methods skip.")
    if leaderboard.can_rank and len(results) > 1:
        order = "Ordered by dev. " if leaderboard.shares_dev else ""
        notes.append(
            f"{order}p is for the test difference to the first row, with Holm's correction."
        )
    if brief and leaderboard.run.headline_metric == "macro_f1":
        notes.append("The scores are macro F1, the mean of each label's F1.")
    elif brief and not leaderboard.metric.unit:
        notes.append(f"The scores are {leaderboard.metric.term}.")
    notes += _encoder_notes(leaderboard)
    for result in leaderboard.finalists:
        missed = never_predicted(_first_seed_metrics(result))
        if missed and not is_trivial(result.first.run):
            notes.append(f"On test, {result.name} {missed}.")
    has_seeds = any(len(result.seeds) > 1 for result in results)
    if has_seeds and brief:
        notes.append("SD is the spread over seeds, which the interval and p leave out.")
    elif has_seeds:
        notes.append(
            "Scores are pooled over seeds. The interval and p allow for the choice of test "
            "examples only; Seed SD is the spread from seed to seed. "
            "The verdict allows for both."
        )
    if not brief:
        notes.append(
            "Dev is the held-out rows on which every choice was made. Test is further held-out "
            "rows, which decide nothing."
            if leaderboard.shares_dev
            else "Test is held-out rows, which decide nothing."
        )
        notes.append(
            "Examples counts the labelled examples used for training, and Parameters counts the "
            "trained parameters."
        )
    units = results[0].units("test")
    unit_count = len(set(units) - {None}) + units.count(None)
    if any(units) and unit_count < FEW_UNITS:
        notes.append(
            f"Test has only {unit_count} different texts or groups, so intervals are rough."
        )
    elif any(units) and not brief:
        notes.append(
            "Duplicates, and the examples of one document or group, are resampled together."
        )
    if sampled_from := leaderboard.run.splits["test"].sampled_from:
        subject = "Each fold's test" if results[0].first.fold else "Test"
        notes.append(f"{subject} is a fixed subsample, out of {sampled_from:,} (--eval-size).")
    if refitted := [result.name for result in results if result.first.run.refit]:
        notes.append(
            f"These were refitted, so the scores are an earlier model's: {', '.join(refitted)}."
        )
    return notes


def _encoder_notes(leaderboard: Leaderboard) -> list[str]:
    """Return a footnote for each encoder that `compare` picked, with the methods that used it."""
    users = defaultdict(list)
    for result in leaderboard.finalists:
        run = result.first.run
        if run.variant and run.started_from and not {"model", "teacher"} & run.requested.keys():
            # Each seed and fold chooses for itself.
            encoders = sorted({str(stored.run.started_from) for stored in result.stored_runs})
            users[" or ".join(encoders)].append(result.name)
    return [f"The encoder of {listed(names)} is {encoder}." for encoder, names in users.items()]


def format_speed(texts_per_second: float) -> str:
    """Format a speed as a whole number with two significant digits."""
    rounded = float(f"{texts_per_second:.2g}")
    return f"{rounded:,.0f}"


def _format_count(count: int | None) -> str:
    if count is None:
        return ""
    return f"{count / 1e6:.1f} M" if count >= 1e6 else f"{count:,}"


def format_bytes(count: int) -> str:
    """Format a size in megabytes, or in kilobytes if it is small."""
    if count >= 1e7:
        return f"{count / 1e6:,.0f} MB"
    if count >= 1e5:
        return f"{count / 1e6:.1f} MB"
    return f"{count / 1e3:.1f} kB"
