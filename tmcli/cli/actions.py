"""What each command does with its checked settings: call a workflow and show the result."""

import json
import sys
from collections.abc import Iterable, Iterator

from tmcli.cli import terminal
from tmcli.progress import duration, log, track
from tmcli.report.metrics import details
from tmcli.report.runs import run_summary
from tmcli.report.table import Table
from tmcli.runs.record import Run
from tmcli.settings import commands
from tmcli.settings.fields import flag
from tmcli.settings.groups import RunSettings
from tmcli.tasks.base import Metrics
from tmcli.workflows import evaluate as evaluating
from tmcli.workflows import predict as predicting
from tmcli.workflows import pretrain as pretraining
from tmcli.workflows import report as reporting
from tmcli.workflows import score as scoring
from tmcli.workflows import train as training
from tmcli.workflows import vocab as vocabulary
from tmcli.workflows.producing import DryRun
from tmcli.workflows.writing import write_whole


def vocab(settings: commands.VocabSettings, as_json: bool) -> None:
    _show_run(vocabulary.vocab(settings), settings, as_json)


def pretrain(settings: commands.PretrainSettings, as_json: bool) -> None:
    _show_run(pretraining.pretrain(settings), settings, as_json)


def baseline(settings: commands.BaselineSettings, as_json: bool) -> None:
    _show_run(training.baseline(settings), settings, as_json)


def finetune(settings: commands.FinetuneSettings, as_json: bool) -> None:
    _show_run(training.finetune(settings), settings, as_json)


def evaluate(settings: commands.EvaluateSettings, as_json: bool) -> None:
    _show_metrics(evaluating.evaluate(settings), as_json)


def score(settings: commands.ScoreSettings, as_json: bool) -> None:
    _show_metrics(scoring.score(settings), as_json)


def predict(settings: commands.PredictSettings, as_json: bool) -> None:
    records, form = predicting.predict(settings), predicting.output_format(settings)
    lines = (predicting.formatted(record, form) for record in records)
    if settings.output:
        count = write_whole(settings.output, _counted(lines))
        log.info(f"Wrote {count:,} predictions to {settings.output}")
        if as_json:
            terminal.show_json({"n": count, "output": str(settings.output)})
    elif as_json:
        terminal.show_json({"predictions": list(records)})
    else:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        for line in lines:
            shown = (
                "\t".join(map(terminal.visible, line.split("\t"))) if sys.stdout.isatty() else line
            )
            sys.stdout.write(shown)


def report(settings: commands.ReportSettings, as_json: bool) -> None:
    result = reporting.report(settings)
    if as_json:
        terminal.show_json(
            {"runs": [{"folder": name, **run.model_dump()} for name, run in result.runs.items()]}
        )
    else:
        terminal.show_tables(result.tables)
    if settings.output:
        log.info(f"Wrote {settings.output}")


def _counted(lines: Iterable[str]) -> Iterator[str]:
    with track("Predicting") as show:
        for count, line in enumerate(lines):
            if count % 1000 == 0:
                show(None, f"{count:,} done")
            yield line


def _show_run(result: Run | DryRun, settings: RunSettings, as_json: bool) -> None:
    if isinstance(result, DryRun):
        rows = [
            [flag(name), json.dumps(value)]
            for name, value in result.settings.items()
            if value not in (None, [])
        ]
        note = (
            f"Training would take about {duration(result.expected_seconds)}. Nothing was written."
        )
        table: Table | None = Table("Settings", ["Option", "Value"], rows, 2, [note])
        content = vars(result)
    else:
        log.info(
            f"Trained in {duration(result.timing['train_seconds'])}. Saved in {settings.output}"
        )
        table, content = run_summary(result), result.model_dump()
    if as_json:
        terminal.show_json(content)
    elif table:
        terminal.show_tables([table])


def _show_metrics(metrics: Metrics, as_json: bool) -> None:
    if as_json:
        terminal.show_json(metrics)
    else:
        terminal.show_tables(details(metrics))
