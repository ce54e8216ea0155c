"""This module makes tables of runs from their `run.json` alone, without stored predictions."""

import shlex
from collections import defaultdict
from pathlib import Path
from typing import Any

from tmcli.progress import duration
from tmcli.reporting.tables.metrics import column_heading, format_figure, metric_names, scores_table
from tmcli.reporting.tables.table import TextTable
from tmcli.reporting.tables.training_notes import training_notes
from tmcli.runs.record import Run
from tmcli.scoring.metrics import METRICS

# These commands start or end the way from class names to production, and so name what follows.
_NEXT_STEPS = {
    "zeroshot": (
        "Run it on your own file of texts, in place of TEXTS.csv:",
        "  tmcli predict {model} TEXTS.csv -o answers.csv",
        "To improve it, label the texts that this command chooses:",
        "  tmcli select TEXTS.csv -n 100 --model {model} -o batch.xlsx",
    ),
    "calibrate": (
        "Serve it, and keep a log of the texts that it is sent:",
        "  tmcli serve {model} --log served.jsonl",
        "Later, check whether those texts have changed:",
        "  tmcli drift {model} served.jsonl",
    ),
}


def run_summary(run: Run) -> TextTable | None:
    """Return a table of a trained model's scores on each split, or None if it has no scores.

    For `tmcli export`, the table compares the ONNX model with the model that it was exported from.
    """
    if run.command == "export":
        return _export_table(run.export or {}, run.headline_metric)
    scored = {split: metrics for split, metrics in run.metrics.items() if metrics}
    notes = _sampling_notes(run) + training_notes(run)
    return scores_table(f"{run.method} on {run.data}", scored, notes) if scored else None


def next_steps(command: str, folder: Path) -> TextTable:
    """Return the commands to run on the model that `zeroshot` or `calibrate` saved in `folder`."""
    lines = [line.format(model=shlex.quote(str(folder))) for line in _NEXT_STEPS[command]]
    return TextTable("Next", [], [], notes=lines)


def findings_tables(findings: list[str]) -> list[TextTable]:
    """Return a list with one text section that shows `findings`, the warnings about the data.

    The list is empty if there are no warnings.
    """
    return [TextTable("About the data", [], [], notes=findings)] if findings else []


def _export_table(check: dict[str, Any], headline: str) -> TextTable:
    """Return a table of a model's score, speed and size before and after its export to ONNX.

    `check` holds those measurements, and `headline` is the name of the metric to show.
    """
    original = check["original"]
    exported = check["exported"]
    # There is no score if the export was checked on texts without labels.
    keys = [] if exported[headline] is None else [headline]
    rows = [
        [
            name,
            *(format_figure(figures, key) for key in keys),
            f"{figures['texts_per_second']:,.0f}",
            f"{figures['bytes'] / 1e6:,.1f}",
        ]
        for name, figures in (("original", original), ("exported", exported))
    ]
    note = (
        f"They give the same answer for {check['agreement']:.1%} of the texts. The export is "
        f"{exported['texts_per_second'] / original['texts_per_second']:.1f} times as fast as "
        f"the original in {original.get('precision', 'fp32')}."
    )
    columns = ["Model", *(column_heading(key) for key in keys), "Texts/s", "MB"]
    texts = f"{check.get('split', 'dev')} texts" if keys else "texts"
    return TextTable(f"Checked on {check['n']:,} {texts}", columns, rows, notes=[note])


def run_tables(runs: dict[str, Run]) -> list[TextTable]:
    """Return tables of the runs' scores, with a row for each run, labelled by its key in `runs`.

    Runs share a table only if they have the same task, metric and evaluation data.
    """
    groups: dict[tuple, dict[str, Run]] = defaultdict(dict)
    for name, run in runs.items():
        held_out = run.splits.get("test") or run.splits.get("dev")
        fingerprint = held_out.fingerprint if held_out else None
        # MLM losses and perplexities are comparable only between models with the same vocabulary.
        vocabulary = run.training.get("vocabulary_fingerprint")
        groups[run.task, run.headline_metric, fingerprint, vocabulary][name] = run
    return [_run_table(group) for group in groups.values()]


def _run_table(runs: dict[str, Run]) -> TextTable:
    """Return a table of comparable runs, ordered by dev score if they share a dev split."""
    first = next(iter(runs.values()))
    headline = first.headline_metric
    notes = _sampling_notes(first)
    dev_fingerprints = {
        run.scored_split("dev").fingerprint if run.metrics.get("dev") else None
        for run in runs.values()
    }
    names = list(runs)
    if len(runs) > 1 and len(dev_fingerprints) == 1 and None not in dev_fingerprints:
        metric = METRICS[headline]
        names.sort(key=lambda name: -metric.oriented((runs[name].metrics["dev"] or {})[headline]))
        notes.append("Ordered by the dev score, best first.")
    elif len(runs) > 1:
        notes.append("Not ordered: these runs share no dev split.")
    if any(run.refit for run in runs.values()):
        notes.append("A refitted run shows the scores of the model before it.")
    notes += dict.fromkeys(finding.summary for run in runs.values() for finding in run.findings)
    if test_metrics := first.metrics.get("test"):
        keys = [key for key in metric_names(test_metrics) if key in (headline, "macro_f1", "chrf")]
        shown = [("dev", headline), *(("test", key) for key in keys)]
    else:
        shown = [("dev", key) for key in metric_names(first.metrics.get("dev") or {})]
    rows = [
        [
            name,
            method_name(runs[name]),
            f"{runs[name].labels_used:,}",
            *(format_figure(runs[name].metrics.get(split), key) for split, key in shown),
            duration(runs[name].timing["train_seconds"]),
        ]
        for name in names
    ]
    score_headings = [
        f"{split.title()} {METRICS[key].term} {METRICS[key].unit}".strip() for split, key in shown
    ]
    title = f"{first.task.capitalize()}: {first.data}"
    sizes = [
        f"{name} {split.size:,}" for name, split in first.splits.items() if name in ("dev", "test")
    ]
    if sizes:
        title += f" ({', '.join(sizes)})"
    columns = ["Run", "Method", "Train", *score_headings, "Time"]
    return TextTable(title, columns, rows, text_columns=2, notes=notes)


def method_name(run: Run) -> str:
    """Return a name such as `svm`, or the method and then the pretrained model that it used.

    Only the last part of the model's name is kept, so `google/mt5-small` becomes `mt5-small`.
    """
    model = run.started_from.rstrip("/").rsplit("/", 1)[-1] if run.started_from else ""
    return f"{run.method} {model}".strip()


def _sampling_notes(run: Run) -> list[str]:
    """Return a footnote for each of the dev and test splits that --eval-size subsampled."""
    return [
        f"{name.title()} is a fixed subsample, out of {split.sampled_from:,} (--eval-size)."
        for name, split in run.splits.items()
        if name != "train" and split.sampled_from
    ]
