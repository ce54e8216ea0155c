"""What a run's training recorded besides its scores: forgetting, further tasks, tuning."""

from statistics import fmean
from typing import Any

from tmcli.reporting.tables.metrics import figure, title_of
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.record import BEST_FILE, Run


def transfer_notes(run: Run) -> list[str]:
    facts, notes = run.training, []
    if "parameters" in facts:
        notes.append(
            f"Trained {facts['trainable_parameters']:,} parameters; the model has "
            f"{facts['parameters']:,}."
        )
    for task in facts.get("also", ()):
        if task["dev"] is not None:
            notes.append(f"Also {task['data']}: dev {_named(task['metric'], task['dev'])}.")
    if lost := facts.get("forgetting"):
        before = _named(lost["metric"], lost["before"])
        after = _figure(lost["metric"], lost["after"])
        notes.append(f"Forgetting, on the {lost['on']}: {before} before, {after} after.")
    if (taught := facts.get("self_training")) and taught["kept"]:
        notes.append(
            f"Self-training labelled {sum(taught['pseudo_labels'].values()):,} more texts."
        )
    if search := facts.get("tuning"):
        notes.append(
            f"The best of {search['trials']} trials ({search['pruned']} pruned, "
            f"{search['failed']} failed), so its {run.selection_split} score is a little high. "
            f"{BEST_FILE} has its settings."
        )
    return notes


def forgetting_table(runs: dict[str, list[Run]]) -> TextTable | None:
    """Each name's runs are the seeds or folds of one method."""
    rows = []
    for name, alike in runs.items():
        if found := [run.training["forgetting"] for run in alike if "forgetting" in run.training]:
            metric, keys = found[0]["metric"], ("before", "after", "worsened_by")
            means = (_figure(metric, fmean(one[key] for one in found)) for key in keys)
            rows.append([name, found[0]["on"], title_of(metric), *means])
    columns = ["Method", "Scored on", "Measure", "Before", "After", "Worse by"]
    note = "The starting model's own head, on the encoder before and after fine-tuning."
    return TextTable("Forgetting", columns, rows, 3, [note]) if rows else None


def _figure(metric: str, value: Any) -> str:
    return figure({metric: value}, metric)


def _named(metric: str, value: float) -> str:
    return f"{title_of(metric)} {_figure(metric, value)}"
