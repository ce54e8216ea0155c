"""This module prints each kind of command result for a person to read.

A command names the function that prints its result in `Command.presenter`.
"""

import json
from typing import TYPE_CHECKING, Any

from tmcli.cli import terminal
from tmcli.experiments.run_writer import DryRun
from tmcli.progress import duration
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.tables import explanations
from tmcli.reporting.tables.checks import (
    agreement_tables,
    example_table,
    finding_table,
    label_table,
    selection_table,
)
from tmcli.reporting.tables.drift import drift_tables
from tmcli.reporting.tables.metrics import metrics_tables
from tmcli.reporting.tables.production import calibration_tables
from tmcli.reporting.tables.runs import next_steps, run_summary
from tmcli.reporting.tables.table import TextTable
from tmcli.reporting.tables.vectors import benchmark_tables, nearest_table
from tmcli.runs.record import Run
from tmcli.settings.analysis import CheckSettings
from tmcli.settings.fields import Settings, flag
from tmcli.settings.inference import ExplainSettings
from tmcli.settings.methods import ZeroshotCommandSettings
from tmcli.settings.production import CalibrateSettings
from tmcli.settings.vectors import AnalogySettings, SimilarSettings

if TYPE_CHECKING:
    from tmcli.workflows.check import CheckResult
    from tmcli.workflows.predict import Predictions


def show_run(result: Run | DryRun, settings: Settings) -> None:
    """Print a trained model's scores or, for --dry-run, the settings and the expected time."""
    if isinstance(result, DryRun):
        _show_dry_run(result)
        return
    if result.command != "calibrate" and (table := run_summary(result)):
        terminal.show_tables([table])
    terminal.show_tables(calibration_tables(result))
    if isinstance(settings, ZeroshotCommandSettings):
        terminal.show_tables([next_steps("zeroshot", settings.output)])
    elif isinstance(settings, CalibrateSettings):
        terminal.show_tables([next_steps("calibrate", settings.output)])


def show_report(result: Report | DryRun, settings: Settings) -> None:
    """Print the tables that rank the compared methods, and the advice on which one to use."""
    if isinstance(result, DryRun):
        _show_dry_run(result)
    else:
        terminal.show_tables(result.summary())


def show_metrics(metrics: dict[str, Any], settings: Settings) -> None:
    """Show all the scores of an evaluation as tables."""
    terminal.show_tables(metrics_tables(metrics))


def show_findings(result: "CheckResult", settings: CheckSettings) -> None:
    """Print the first examples, the label counts and the data faults from `tmcli check`."""
    tables = [example_table(result.examples)]
    if any(result.labels.values()):
        tables.append(label_table(result.labels))
    tables += [finding_table(finding) for finding in result.findings]
    verdict = "Nothing serious was found."
    if result.serious:
        verdict = (
            "This data has faults that would make a score wrong: see the serious findings above."
        )
    notes = []
    if not settings.output and any(finding.items for finding in result.findings):
        notes.append("Add -o FILE to list every row.")
    terminal.show_tables([*tables, TextTable(verdict, [], [], notes=notes)])


def show_agreement(result: dict[str, Any], settings: Settings) -> None:
    """Show how far the annotators agree, and some items on which they differ."""
    terminal.show_tables(agreement_tables(result))


def show_predictions(result: "Predictions | dict[str, Any]", settings: Settings) -> None:
    """Print the predictions as they are made, unless they went to a file."""
    if not isinstance(result, dict):
        terminal.show_lines(result.lines())


def show_selection(result: dict[str, Any], settings: Settings) -> None:
    """Print the first texts that `tmcli select` chose, and what to do with the file."""
    terminal.show_tables([selection_table(result)])


def show_drift(result: dict[str, Any], settings: Settings) -> None:
    """Print how the new texts differ from the reference, and last whether that matters."""
    terminal.show_tables(drift_tables(result))


def show_explanations(result: dict[str, Any], settings: ExplainSettings) -> None:
    """Show the most influential words for each prediction, or for each class."""
    for text in result.get("texts", []):
        if not text["explanations"]:
            terminal.show_tables(
                [TextTable("Nothing was found to explain", [], [])], [(text["text"], 0)]
            )
        for explanation in text["explanations"]:
            heading = explanations.heading(explanation)
            table = explanations.word_table(heading, explanation["words"], settings.top_k)
            terminal.show_tables([table], explanations.shaded(text["text"], explanation))
            if settings.attention:
                terminal.show_tables(
                    [explanations.attention_table(explanation["attention"], settings.layer)]
                )
    tables = explanations.class_tables(result) if "classes" in result else []
    terminal.show_tables(
        [*tables, TextTable("The weights", [], [], notes=[explanations.meaning(result)])]
    )


def show_similar_words(result: dict[str, Any], settings: SimilarSettings) -> None:
    """Show the nearest neighbours of a word."""
    terminal.show_tables([nearest_table(f"Nearest to {settings.word}", result["nearest"])])


def show_analogy(result: dict[str, Any], settings: AnalogySettings) -> None:
    """Show the best answers to a word analogy."""
    title = f"{settings.first} is to {settings.second} as {settings.third} is to"
    terminal.show_tables([nearest_table(title, result["nearest"])])


def show_vector_scores(scores: dict[str, Any], settings: Settings) -> None:
    """Show the scores of word vectors on analogy and similarity tests."""
    terminal.show_tables(benchmark_tables(scores["files"]))


def _show_dry_run(result: DryRun) -> None:
    rows = [
        [flag(name), json.dumps(value)]
        for name, value in result.settings.items()
        if value not in (None, [], {})
    ]
    note = f"Training would take about {duration(result.expected_seconds)}. Nothing was written."
    terminal.show_tables([TextTable("Settings", ["Option", "Value"], rows, 2, [note])])
