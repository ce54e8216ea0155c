"""Runs as tables, from `run.json` alone. Those scored on different data never share one."""

from collections import defaultdict
from typing import Any

from tmcli.progress import duration
from tmcli.reporting.tables.metrics import figure, main_figures, summary, title_of
from tmcli.reporting.tables.table import TextTable
from tmcli.reporting.tables.training_notes import transfer_notes
from tmcli.runs.record import Run
from tmcli.scoring.metrics import METRICS


def run_summary(run: Run) -> TextTable | None:
    """One run's scores, where it has any."""
    if run.export:
        return _export_table(run.export, run.headline_metric)
    scored = {split: metrics for split, metrics in run.metrics.items() if metrics}
    notes = _sampling_notes(run) + transfer_notes(run)
    return summary(f"{run.method} on {run.data}", scored, notes) if scored else None


def findings_tables(findings: list[str]) -> list[TextTable]:
    """Return a section with what was found about the data, if anything was."""
    return [TextTable("About the data", [], [], notes=findings)] if findings else []


def _export_table(check: dict[str, Any], headline: str) -> TextTable:
    before, after = check["original"], check["exported"]
    scores = [headline] * (after[headline] is not None)
    rows = [
        [
            name,
            *(figure(side, key) for key in scores),
            f"{side['texts_per_second']:,.0f}",
            f"{side['bytes'] / 1e6:,.1f}",
        ]
        for name, side in (("original", before), ("exported", after))
    ]
    note = (
        f"They give the same answer for {check['agreement']:.1%} of the texts. The export is "
        f"{after['texts_per_second'] / before['texts_per_second']:.1f} times as fast."
    )
    columns = ["Model", *map(title_of, scores), "Texts/s", "MB"]
    return TextTable(
        f"Checked on {check['n']:,} {'dev ' * len(scores)}texts", columns, rows, 1, [note]
    )


def comparison(runs: dict[str, Run]) -> list[TextTable]:
    groups: dict[tuple, dict[str, Run]] = defaultdict(dict)
    for name, run in runs.items():
        held_out = run.splits.get("test") or run.splits.get("dev")
        # Masked-word losses and perplexities compare only on one vocabulary.
        pieces = run.training.get("vocabulary_fingerprint")
        groups[run.task, run.headline_metric, held_out and held_out.fingerprint, pieces][name] = run
    return [_table(group) for group in groups.values()]


def _table(runs: dict[str, Run]) -> TextTable:
    first = next(iter(runs.values()))
    headline, notes = first.headline_metric, _sampling_notes(first)
    devs = {
        run.splits["dev"].fingerprint if run.metrics.get("dev") else None for run in runs.values()
    }
    names = list(runs)
    if len(runs) > 1 and len(devs) == 1 and None not in devs:
        metric = METRICS[headline]
        names.sort(key=lambda name: -metric.oriented((runs[name].metrics["dev"] or {})[headline]))
        notes.append("Ordered by the dev score, best first.")
    elif len(runs) > 1:
        notes.append("Not ordered: these runs share no dev split.")
    if any(run.refit for run in runs.values()):
        notes.append("A refitted run shows the scores of the model before it.")
    notes += dict.fromkeys(finding.summary for run in runs.values() for finding in run.findings)
    if first.metrics.get("test"):
        keys = [key for key in main_figures(first.metrics["test"] or {}) if key != "error_rate"]
        shown = [
            ("dev", headline),
            *(("test", key) for key in keys if key in (headline, "macro_f1", "chrf")),
        ]
    else:
        shown = [("dev", key) for key in main_figures(first.metrics.get("dev") or {})]
    rows = [
        [
            name,
            method_name(runs[name]),
            f"{runs[name].labels_used:,}",
            *(figure(runs[name].metrics.get(split), key) for split, key in shown),
            duration(runs[name].timing["train_seconds"]),
        ]
        for name in names
    ]
    scores = [
        f"{split.title()} {METRICS[key].term} {METRICS[key].unit}".strip() for split, key in shown
    ]
    sizes = ", ".join(
        f"{key} {s.size:,}" for key, s in first.splits.items() if key in ("dev", "test")
    )
    title = f"{first.task.capitalize()}: {first.data}" + (f" ({sizes})" if sizes else "")
    return TextTable(title, ["Run", "Method", "Train", *scores, "Time"], rows, 2, notes)


def method_name(run: Run) -> str:
    origin = run.started_from.rstrip("/").rsplit("/", 1)[-1] if run.started_from else ""
    return f"{run.method} {origin}".strip()


def _sampling_notes(run: Run) -> list[str]:
    return [
        f"{name.title()} is a fixed subsample, out of {split.sampled_from:,} (--eval-size)."
        for name, split in run.splits.items()
        if name != "train" and split.sampled_from
    ]
