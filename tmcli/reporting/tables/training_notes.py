"""This module reports what a run recorded besides its scores, such as forgetting and tuning."""

from statistics import fmean
from typing import Any

from tmcli.reporting.tables.metrics import column_heading, format_figure
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.record import BEST_FILE, Run


def training_notes(run: Run) -> list[str]:
    """Return footnotes on how a model was trained, to go under its table of scores.

    They give its parameter counts, and the outcome of any auxiliary tasks, --track-forgetting,
    self-training and hyperparameter search.
    """
    training = run.training
    notes = []
    if "parameters" in training:
        notes.append(
            f"Trained {training['trainable_parameters']:,} parameters; the model has "
            f"{training['parameters']:,}."
        )
    if "cut_short_by" in training:
        notes.append(cut_short_note(run))
    if run.out_of_fold and run.labels_used:
        notes.append(
            "The labels are too few to hold any out, so the dev scores come from cross-validation "
            "on the training examples. The model itself is trained on all of them."
        )
    for auxiliary in training.get("also", ()):
        if auxiliary["dev"] is not None:
            score = _format_with_name(auxiliary["metric"], auxiliary["dev"])
            notes.append(f"Also {auxiliary['data']}: dev {score}.")
    if forgetting := training.get("forgetting"):
        before = _format_with_name(forgetting["metric"], forgetting["before"])
        after = _format_score(forgetting["metric"], forgetting["after"])
        notes.append(f"Forgetting, on the {forgetting['on']}: {before} before, {after} after.")
    if probe := training.get("probe"):
        notes.append(_probe_note(probe))
    self_training = training.get("self_training")
    if self_training and self_training["kept"]:
        pseudo_labelled = sum(self_training["pseudo_labels"].values())
        unit = "words" if run.task == "tagging" else "texts"
        notes.append(f"Self-training labelled {pseudo_labelled:,} more {unit}.")
    if search := training.get("tuning"):
        notes.append(
            f"This is the best of {search['trials']} trials ({search['pruned']} pruned, "
            f"{search['failed']} failed), so its {run.selection_split or 'validation'} score is a "
            f"little high. {BEST_FILE} has its settings."
        )
    return notes


def _probe_note(probe: dict[str, Any]) -> str:
    """Return sentences that say whether pretraining helped a frozen encoder."""
    note = (
        f"Probe on {probe['data']}: with {probe['labels']:,} labels, the frozen encoder's accuracy "
        f"went from {probe['before']:.1%} to {probe['after']:.1%}."
    )
    if not probe["interval"]:
        return note
    low, high = probe["interval"]
    outcome = "made no clear difference"
    if low > 0:
        outcome = "helped"
    elif high < 0:
        outcome = "did harm"
    return (
        f"{note} Pretraining {outcome}: the 95% interval of the change is {100 * low:+.1f} to "
        f"{100 * high:+.1f} points."
    )


def cut_short_note(run: Run) -> str:
    """Return a sentence that says that the user's limit ended training long before the default."""
    training = run.training
    return (
        f"{training['cut_short_by']} ended training after {training['steps']:,} steps, where the "
        f"default is {training['default_steps']:,}. The model may be far from converged."
    )


def forgetting_table(runs_by_name: dict[str, list[Run]]) -> TextTable | None:
    """Return a table of each method's catastrophic forgetting, or None if no run measured it.

    The runs under one name are the seeds or folds of one method, and their scores are averaged.
    """
    rows = []
    for name, runs in runs_by_name.items():
        results = [run.training["forgetting"] for run in runs if "forgetting" in run.training]
        if results:
            metric = results[0]["metric"]
            means = [
                _format_score(metric, fmean(result[key] for result in results))
                for key in ("before", "after", "worsened_by")
            ]
            rows.append([name, results[0]["on"], column_heading(metric), *means])
    if not rows:
        return None
    columns = ["Method", "Scored on", "Measure", "Before", "After", "Worse by"]
    note = "The starting model's own head is scored on the encoder before and after fine-tuning."
    return TextTable("Forgetting", columns, rows, text_columns=3, notes=[note])


def _format_score(metric: str, value: float | None) -> str:
    return format_figure({metric: value}, metric)


def _format_with_name(metric: str, value: float) -> str:
    return f"{column_heading(metric)} {_format_score(metric, value)}"
