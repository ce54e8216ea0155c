"""This module applies a calibrated model's rule for abstaining to its predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tmcli.errors import InputError
from tmcli.inference.abstention.answers import LOW_CONFIDENCE, UNKNOWN, answer_form
from tmcli.methods.base import Model
from tmcli.methods.linear.model import LinearModel
from tmcli.runs.description import Abstention, ModelDescription
from tmcli.scoring.calibration import platt_scaled
from tmcli.settings.fields import flag, setting_names
from tmcli.settings.model_options import LoadSettings, OverrideOptions
from tmcli.tasks.base import RawInput, Record, Task
from tmcli.tasks.classification import Softmax


class Predicted(NamedTuple):
    """`Predicted` holds a model's JSON predictions before any abstention."""

    records: list[Record]
    top_logits: np.ndarray
    """The lower a text's highest logit is, the more likely it belongs to no class.

    A text in which a linear model knows no word has minus infinity. A tagger's texts have infinity.
    """


def predicted(model: Model, inputs: Sequence[RawInput], top_k: int | None = None) -> Predicted:
    """Run a model on raw inputs."""
    task = model.task
    prepared = task.prepare_all(inputs)
    predictions, truncations = model.predict_with_truncation(prepared)
    records = [
        task.record(raw, prediction, top_k) | truncation
        for raw, prediction, truncation in zip(inputs, predictions, truncations, strict=True)
    ]
    return Predicted(records, top_logits_of(model, prepared, predictions))


def top_logits_of(model: Model, prepared: Sequence[Any], predictions: Sequence[Any]) -> np.ndarray:
    """Return `Predicted.top_logits` for a model's inputs and its predictions for them."""
    task = model.task
    top_logits = np.array([_top_logit(task, prediction) for prediction in predictions], float)
    if isinstance(model, LinearModel) and task.spec.has_labels:
        top_logits[[model.features.lacks_words_of(item) for item in prepared]] = -np.inf
    return top_logits


def _top_logit(task: Task, prediction: Any) -> float:
    if isinstance(prediction, Softmax):
        return prediction.top_logit
    return max(prediction["logits"].values()) if task.spec.target == "label-set" else np.inf


def are_unknown(rule: Abstention, top_logits: np.ndarray) -> np.ndarray:
    """Return a boolean array that marks the texts which seem to belong to no class."""
    if rule.unknown_below is None:
        return np.isneginf(top_logits)
    return top_logits < rule.unknown_below


def with_abstention(task: Task, rule: Abstention, result: Predicted) -> list[Record]:
    """Return the predictions with calibrated scores, and with the key `abstain`."""
    form = answer_form(task)
    marked = []
    for record, is_unknown in zip(
        result.records, are_unknown(rule, result.top_logits), strict=True
    ):
        answers = form.answers(record)
        raw_scores = np.array([answer.score for answer in answers], float)
        scores = platt_scaled(raw_scores, rule.slope, rule.intercept).tolist()
        accepted = [
            not is_unknown and rule.accepts(answer.label, score)
            for answer, score in zip(answers, scores, strict=True)
        ]
        reason = None
        if is_unknown:
            reason = UNKNOWN
        elif not all(accepted):
            reason = LOW_CONFIDENCE
        marked.append(form.marked(record, scores, accepted) | {"abstain": reason})
    return marked


def pinned(settings: LoadSettings, description: ModelDescription) -> LoadSettings:
    """Return `settings` with the precision at which a model was calibrated.

    Raise an `InputError` for any option that would change its scores, and so void its promise.
    """
    calibrated = dict(description.encoder) | dict(description.decision_rule)
    for name in sorted({"precision", "max_length", "prefix"} | setting_names(OverrideOptions)):
        if getattr(settings, name) not in (None, "auto", calibrated[name]):
            raise InputError(
                f"This model's promise holds only for the scores that it was calibrated on, and "
                f"{flag(name)} would change them. Leave it out, or use the original model."
            )
    if description.runtime != "torch":
        return settings
    return replace(settings, precision=calibrated["precision"])
