"""This module runs a model on the reference and the new texts, and describes what it sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmcli.analysis.drift.novelty import novelty_scores
from tmcli.analysis.drift.shift import FALSE_UNFAMILIAR, Observed
from tmcli.inference.abstention.answers import answer_form, has_answers
from tmcli.inference.abstention.rule import top_logits_of
from tmcli.inference.labelled_rows import LabelledRows
from tmcli.inference.load import ModelInfo
from tmcli.inference.text_vectors import model_embed, plain_text, share_cache
from tmcli.methods.base import Model
from tmcli.tasks.base import Record


@dataclass(frozen=True)
class Observation:
    """An `Observation` describes the reference texts, and after them the new texts."""

    observed: Observed
    texts: list[str]
    records: list[Record]
    vectors: np.ndarray | None
    class_names: list[str]
    accuracy: float | None
    """This is the share of reference texts that the model gets wholly right, if that is known."""


def observe(
    info: ModelInfo, model: Model, reference: LabelledRows, new: Sequence[Any]
) -> Observation:
    """Predict and embed all the texts, and find those that are unlike the reference.

    A model without classes, such as a regressor, is not run: only its texts are compared.
    """
    task = model.task
    inputs = [*reference.inputs, *new]
    count = len(reference)
    texts = [plain_text(raw) for raw in inputs]
    share_cache(info, model)
    embed = model_embed(info, model) if has_answers(task) else None
    vectors = embed(inputs) if embed else None
    fit = chance_right = classes = accuracy = None
    records: list[Record] = []
    names: list[str] = []
    if has_answers(task):
        prepared = task.prepare_all(inputs)
        predictions = model.predict(prepared)
        records = [task.record(raw, one) for raw, one in zip(inputs, predictions, strict=True)]
        certainty = -np.array([task.uncertainty(one, model.decision_rule) for one in predictions])
        fit = top_logits_of(model, prepared, predictions) if task.gives_probabilities else certainty
        names = sorted(task.classes(info.labels))
        classes = _class_counts(model, records, names)
        accuracy = _recorded_accuracy(info)
        has_gold_labels = bool(reference.fields[0])
        if has_gold_labels:
            is_right = _are_right(model, records[:count], reference.fields)
            accuracy = float(is_right.mean())
            chance_right = _chances(certainty, is_right)
    novelty = novelty_scores(texts, np.arange(len(texts)) >= count, fit, vectors)
    is_unfamiliar = novelty > np.quantile(novelty[:count], 1 - FALSE_UNFAMILIAR)
    observed = Observed(is_unfamiliar, fit, chance_right, classes)
    return Observation(observed, texts, records, vectors, names, accuracy)


def _class_counts(model: Model, records: list[Record], names: list[str]) -> np.ndarray:
    form = answer_form(model.task)
    column = {name: index for index, name in enumerate(names)}
    counts = np.zeros((len(records), len(names)), np.int32)
    for row, record in enumerate(records):
        for answer in form.answers(record):
            counts[row, column[answer.label]] += 1
    return counts


def _recorded_accuracy(info: ModelInfo) -> float | None:
    """Return the accuracy in a model's `run.json`, for a reference that has no labels."""
    scores = [info.run.metrics.get(split) for split in ("dev", "test")] if info.run else []
    return next((metrics.get("accuracy") for metrics in scores if metrics), None)


def _are_right(model: Model, records: list[Record], fields: list[Record]) -> np.ndarray:
    """Return whether each prediction is wholly right, given the stored gold `fields`."""
    task = model.task
    gold = [task.recorded_gold(record | own) for record, own in zip(records, fields, strict=True)]
    pairs = zip(*task.comparable(gold, [task.recorded(record) for record in records]), strict=True)
    return np.array([task.credit(one, answer) == 1 for one, answer in pairs])


def _chances(certainty: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Return each text's chance of being right, by isotonic regression on the labelled ones."""
    from sklearn.isotonic import IsotonicRegression

    curve = IsotonicRegression(out_of_bounds="clip").fit(certainty[: len(is_right)], is_right)
    return curve.predict(certainty)
