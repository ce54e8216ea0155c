"""What each command does with its checked settings: call a workflow and show the result."""

import json
import sys
from typing import Any

import typer

from tmcli.cli import terminal
from tmcli.cli.running import SERIOUS_FINDING
from tmcli.experiments.run_writer import DryRun
from tmcli.progress import duration, log
from tmcli.reporting.comparison.formats import as_object
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.tables import explanations
from tmcli.reporting.tables.checks import agreement_tables, finding_table, label_table
from tmcli.reporting.tables.metrics import details
from tmcli.reporting.tables.runs import run_summary
from tmcli.reporting.tables.table import TextTable
from tmcli.reporting.tables.vectors import nearest_table, question_tables
from tmcli.runs.processes import is_main_process
from tmcli.runs.record import Run
from tmcli.settings import commands, shipping, vectors
from tmcli.settings.fields import flag
from tmcli.settings.groups import RunSettings
from tmcli.settings.pretraining import PretrainSettings, VocabSettings
from tmcli.settings.training import (
    BaselineSettings,
    DistillSettings,
    FinetuneSettings,
    TuneSettings,
)
from tmcli.tasks.base import Metrics
from tmcli.workflows import accept as accepting
from tmcli.workflows import agree as agreeing
from tmcli.workflows import check as checking
from tmcli.workflows import compare as comparing
from tmcli.workflows import embed as embedding
from tmcli.workflows import evaluate as evaluating
from tmcli.workflows import explain as explaining
from tmcli.workflows import export as exporting
from tmcli.workflows import predict as predicting
from tmcli.workflows import pretrain as pretraining
from tmcli.workflows import report as reporting
from tmcli.workflows import score as scoring
from tmcli.workflows import serve as serving
from tmcli.workflows import train as training
from tmcli.workflows import tune as tuning
from tmcli.workflows import vectors as word_vectors
from tmcli.workflows import vocab as vocabulary


def vocab(settings: VocabSettings, as_json: bool) -> None:
    _show_run(vocabulary.vocab(settings), settings, as_json)


def pretrain(settings: PretrainSettings, as_json: bool) -> None:
    _show_run(pretraining.pretrain(settings), settings, as_json)


def baseline(settings: BaselineSettings, as_json: bool) -> None:
    _show_run(training.baseline(settings), settings, as_json)


def finetune(settings: FinetuneSettings, as_json: bool) -> None:
    _show_run(training.finetune(settings), settings, as_json)


def distill(settings: DistillSettings, as_json: bool) -> None:
    _show_run(training.distill(settings), settings, as_json)


def tune(settings: TuneSettings, as_json: bool) -> None:
    _show_run(tuning.tune(settings), settings, as_json)


def embed(settings: commands.EmbedSettings, as_json: bool) -> None:
    written = embedding.embed(settings)
    _show_written(written, f"vectors of {written['width']:,} numbers", as_json)


def vectors_train(settings: vectors.TrainVectorsSettings, as_json: bool) -> None:
    _show_run(word_vectors.train(settings), settings, as_json)


def vectors_similar(settings: vectors.SimilarSettings, as_json: bool) -> None:
    found = word_vectors.similar(settings)
    _show(found, [nearest_table(f"Nearest to {settings.word}", found["nearest"])], as_json)


def vectors_analogy(settings: vectors.AnalogySettings, as_json: bool) -> None:
    found = word_vectors.analogy(settings)
    title = f"{settings.first} is to {settings.second} as {settings.third} is to"
    _show(found, [nearest_table(title, found["nearest"])], as_json)


def vectors_evaluate(settings: vectors.EvaluateVectorsSettings, as_json: bool) -> None:
    scores = word_vectors.evaluate(settings)
    _show(scores, question_tables(scores["files"]), as_json)


def vectors_plot(settings: vectors.PlotSettings, as_json: bool) -> None:
    _show_written(word_vectors.plot(settings), "words", as_json)


def vectors_convert(settings: vectors.ConvertSettings, as_json: bool) -> None:
    _show_written(word_vectors.convert(settings), "vectors", as_json)


def evaluate(settings: commands.EvaluateSettings, as_json: bool) -> None:
    _show_metrics(evaluating.evaluate(settings), as_json)


def score(settings: commands.ScoreSettings, as_json: bool) -> None:
    _show_metrics(scoring.score(settings), as_json)


def check(settings: commands.CheckSettings, as_json: bool) -> None:
    checkup = checking.check(settings)
    if as_json:
        terminal.show_json(checkup.as_json())
    else:
        labels = [label_table(checkup.labels)] * any(checkup.labels.values())
        terminal.show_tables([*labels, *map(finding_table, checkup.findings)])
        verdict = (
            "This data has faults that would make a score wrong: see the serious findings above."
            if checkup.serious
            else "Nothing serious was found."
        )
        unseen = not settings.output and any(finding.items for finding in checkup.findings)
        terminal.show_tables(
            [TextTable(verdict, [], [], notes=["-o FILE lists every row."] * unseen)]
        )
    if checkup.serious:
        raise typer.Exit(SERIOUS_FINDING)


def agree(settings: commands.AgreeSettings, as_json: bool) -> None:
    result = agreeing.agree(settings)
    _show(result, agreement_tables(result), as_json)


def predict(settings: commands.PredictSettings, as_json: bool) -> None:
    predictions = predicting.predict(settings)
    if settings.output and is_main_process():
        predictions.write(settings.output)
        written = {"n": predictions.count, "output": str(settings.output)}
        _show_written(written, "predictions", as_json)
    elif as_json:
        terminal.show_json({"predictions": list(predictions.records())})
    else:
        terminal.show_lines(predictions.lines())


def explain(settings: shipping.ExplainSettings, as_json: bool) -> None:
    found = explaining.explain(settings)
    if as_json:
        terminal.show_json(found)
        return
    for text in found.get("texts", []):
        if not text["explanations"]:
            terminal.show_tables(
                [TextTable("Nothing was found to explain", [], [])], [(text["text"], 0)]
            )
        for one in text["explanations"]:
            table = explanations.word_table(explanations.heading(one), one["words"], settings.top_k)
            terminal.show_tables([table], explanations.shaded(text["text"], one))
            if settings.attention:
                terminal.show_tables(
                    [explanations.attention_table(one["attention"], settings.layer)]
                )
    tables = explanations.class_tables(found) if "classes" in found else []
    terminal.show_tables(
        [*tables, TextTable("The weights", [], [], notes=[explanations.meaning(found)])]
    )


def export(settings: shipping.ExportSettings, as_json: bool) -> None:
    run = exporting.export(settings)
    log.info(f"Saved in {settings.output}")
    _show(run.model_dump(), [*filter(None, [run_summary(run)])], as_json)


def serve(settings: shipping.ServeSettings, as_json: bool) -> None:
    def ready(url: str) -> None:
        _show({"url": url}, [], as_json)
        sys.stdout.flush()

    serving.serve(settings, ready)


def accept(settings: shipping.AcceptSettings, as_json: bool) -> None:
    _show(accepting.accept(settings), [], as_json)


def report(settings: commands.ReportSettings, as_json: bool) -> None:
    _show_report(reporting.report(settings), as_json)


def compare(settings: commands.CompareSettings, as_json: bool) -> None:
    result = comparing.compare(settings)
    if isinstance(result, DryRun):
        _show_run(result, settings, as_json)
    else:
        _show_report(result, as_json)


def _show_report(made: Report, as_json: bool) -> None:
    if as_json:
        terminal.show_json(as_object(made))
    else:
        terminal.show_tables(made.summary())


def _show_run(result: Run | DryRun, settings: RunSettings, as_json: bool) -> None:
    if not is_main_process():
        return
    if isinstance(result, DryRun):
        rows = [
            [flag(name), json.dumps(value)]
            for name, value in result.settings.items()
            if value not in (None, [], {})
        ]
        note = (
            f"Training would take about {duration(result.expected_seconds)}. Nothing was written."
        )
        table: TextTable | None = TextTable("Settings", ["Option", "Value"], rows, 2, [note])
        content = vars(result)
    else:
        log.info(
            f"Trained in {duration(result.timing['train_seconds'])}. Saved in {settings.output}"
        )
        table, content = run_summary(result), result.model_dump()
    _show(content, [table] if table else [], as_json)


def _show_metrics(metrics: Metrics, as_json: bool) -> None:
    _show(metrics, details(metrics), as_json)


def _show_written(written: dict[str, Any], things: str, as_json: bool) -> None:
    log.info(f"Wrote {written['n']:,} {things} to {written['output']}")
    _show(written, [], as_json)


def _show(content: dict[str, Any], tables: list[TextTable], as_json: bool) -> None:
    if as_json:
        terminal.show_json(content)
    elif tables:
        terminal.show_tables(tables)
