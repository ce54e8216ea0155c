"""This module defines multi-label classification, which gives each text any number of labels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from tmcli.data.examples import Example
from tmcli.data.schema.multi_label import WRITTEN_SEPARATOR
from tmcli.scoring.bootstrap import ratios
from tmcli.scoring.calibration import best_sigmoid_scale
from tmcli.scoring.multi_label import Sets, class_counts, macro_f1, score_label_sets
from tmcli.scoring.thresholds import ThresholdSweep, best_thresholds
from tmcli.settings.model_options import Decode
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import Metrics, RawInput, Record, Task, best_labels, top_cell
from tmcli.tasks.decision_rule import Calibration, DecisionRule, Thresholds


class MultiLabelPrediction(TypedDict):
    """A `MultiLabelPrediction` holds one text's logit for every label, and its predicted labels."""

    logits: dict[str, float]
    labels: list[str]
    """These are the predicted labels, with the most probable first."""


class MultiLabel(Task):
    """This task gives a text every label whose probability is above that label's threshold."""

    spec = TASKS["multi-label"]
    headline_metric = "micro_f1"
    other_metrics = ("macro_f1",)

    def training_targets(self, example: Example, rule: DecisionRule) -> np.ndarray:
        """Return a multi-hot array of shape (1, labels), with a 1 for each gold label."""
        multi_hot = np.zeros((1, len(rule.labels)), np.uint8)
        multi_hot[0, [rule.label_index[label] for label in example.labels]] = 1
        return multi_hot

    def initial_rule(
        self, labels: list[str], train: Sequence[Example], decode: Decode
    ) -> DecisionRule:
        at_least_one = all(example.labels for example in train)
        return DecisionRule(labels, thresholds=Thresholds(at_least_one=at_least_one))

    def describe_rule(self, rule: DecisionRule) -> dict[str, Any]:
        return {"thresholds": asdict(rule.thresholds or Thresholds())}

    def stored_rule(self, labels: list[str], described: Mapping[str, Any]) -> DecisionRule:
        return DecisionRule(labels, thresholds=Thresholds(**described["thresholds"] or {}))

    def decode(
        self, scores: Sequence[np.ndarray], decision_rule: DecisionRule
    ) -> list[MultiLabelPrediction]:
        labels = decision_rule.labels
        thresholds = decision_rule.thresholds or Thresholds()
        label_thresholds = np.array(
            [thresholds.by_label.get(label, thresholds.shared) for label in labels]
        )
        predictions = []
        for (logits,) in scores:
            order = np.argsort(-logits, kind="stable")
            is_predicted = _sigmoid(logits) > label_thresholds
            if thresholds.at_least_one:
                is_predicted[order[0]] = True
            # --label-map can give two outputs the same name, which then gets the higher logit.
            by_label = {labels[index]: float(logits[index]) for index in order[::-1]}
            predicted = dict.fromkeys(labels[index] for index in order[is_predicted[order]])
            predictions.append(MultiLabelPrediction(logits=by_label, labels=list(predicted)))
        return predictions

    def selection_score(
        self, gold: Sets, predictions: Sequence[MultiLabelPrediction], decision_rule: DecisionRule
    ) -> float:
        """Return micro or macro F1 at the best decision threshold that all labels share.

        Thresholds are tuned after training, so a model should not be judged at the default
        threshold.
        """
        logits, is_gold = _logits_and_gold(gold, predictions, decision_rule.labels)
        logits = _with_top_label_forced(logits, decision_rule)
        sweep = ThresholdSweep.of(logits, is_gold, self._score_of_label_counts)
        return sweep.score(sweep.best_shared())

    def calibration(
        self, gold: Sets, predictions: Sequence[MultiLabelPrediction], decision_rule: DecisionRule
    ) -> Calibration | None:
        """Fit temperature scaling, then the decision thresholds with the best micro or macro F1.

        Return None if no example has a gold label that the model knows.
        """
        labels = decision_rule.labels
        logits, is_gold = _logits_and_gold(gold, predictions, labels)
        known_logits = logits[:, : len(labels)]
        is_known_gold = is_gold[:, : len(labels)]
        if not is_known_gold.any():
            return None
        scale = best_sigmoid_scale(known_logits, is_known_gold)
        shared, per_label = best_thresholds(
            _with_top_label_forced(scale * logits, decision_rule),
            is_gold,
            self._score_of_label_counts,
        )
        by_label = {
            label: float(_sigmoid(threshold))
            for label, threshold in zip(labels, per_label, strict=False)
            if threshold != shared
        }
        thresholds = replace(
            decision_rule.thresholds or Thresholds(),
            shared=float(_sigmoid(shared)),
            by_label=by_label,
        )
        calibrated = self.decode(
            list(scale * known_logits[:, None]), replace(decision_rule, thresholds=thresholds)
        )
        return Calibration(scale, thresholds, calibrated)

    def uncertainty(self, prediction: MultiLabelPrediction, rule: DecisionRule) -> float:
        """Return how near the closest decision is, as minus its distance in logits."""
        return -min(_distances(prediction, rule).values())

    def doubt(self, prediction: MultiLabelPrediction, rule: DecisionRule) -> str:
        distances = _distances(prediction, rule)
        label = min(distances, key=distances.__getitem__)
        probability = float(_sigmoid(prediction["logits"][label]))
        return f"The model is unsure whether {label} applies ({probability:.0%})."

    def answer(self, prediction: MultiLabelPrediction) -> list[str]:
        return sorted(prediction["labels"])

    def metrics(self, gold: Sets, answers: Sets) -> Metrics:
        return score_label_sets(gold, answers)

    def counts(self, gold: Sets, answers: Sets, strict: bool = False) -> np.ndarray:
        if self.headline_metric == "macro_f1":
            return class_counts(gold, answers)
        rows = [
            (2 * len(set(labels) & set(predicted)), len(labels) + len(predicted))
            for labels, predicted in zip(gold, answers, strict=True)
        ]
        return np.array(rows, dtype=float)

    def _score_of_label_counts(self, sums: np.ndarray) -> np.ndarray:
        """Return micro or macro F1, whichever is the task's main metric, from per-label counts.

        `sums` has shape (..., 2 * labels), with the numerator and denominator of each label's F1
        side by side.
        """
        if self.headline_metric == "macro_f1":
            return macro_f1(sums)
        return ratios(sums.reshape(*sums.shape[:-1], -1, 2).sum(axis=-2))

    def credit(self, gold: Sequence[str], answer: Sequence[str]) -> float:
        """Return the F1 of one text's predicted labels, which is 1 if neither side has a label."""
        if not gold and not answer:
            return 1.0
        return 2 * len(set(gold) & set(answer)) / (len(gold) + len(answer))

    def record(
        self, raw: RawInput, prediction: MultiLabelPrediction, top_k: int | None = None
    ) -> Record:
        logits = prediction["logits"]
        labels = prediction["labels"]
        probabilities = dict(zip(logits, _sigmoid(list(logits.values())).tolist(), strict=True))
        record = self.echo(raw) | {
            "labels": labels,
            "scores": {label: probabilities[label] for label in labels},
        }
        if top_k:
            record["top"] = best_labels(probabilities, top_k)
        return record

    def recorded(self, record: Record) -> list[str]:
        return sorted(record["labels"])

    def cells(self, record: Record) -> Record:
        scores = (f"{score:.4f}" for score in record["scores"].values())
        return {
            "predicted_labels": WRITTEN_SEPARATOR.join(record["labels"]),
            "predicted_scores": WRITTEN_SEPARATOR.join(scores),
        } | top_cell(record)


def _distances(prediction: MultiLabelPrediction, rule: DecisionRule) -> dict[str, float]:
    """Return how far each label's logit is from its threshold."""
    thresholds = rule.thresholds or Thresholds()
    distances = {}
    for label, logit in prediction["logits"].items():
        threshold = min(max(thresholds.by_label.get(label, thresholds.shared), 1e-9), 1 - 1e-9)
        distances[label] = abs(logit - math.log(threshold / (1 - threshold)))
    return distances


def _sigmoid(logits: ArrayLike) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))


def _logits_and_gold(
    gold: Sets, predictions: Sequence[MultiLabelPrediction], labels: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits and a boolean mask of the gold labels, both of shape (examples, labels).

    The columns follow `labels`. Any other gold label gets an extra column, with a logit of minus
    infinity, so that it is never predicted.
    """
    unknown = {label for gold_labels in gold for label in gold_labels} - set(labels)
    columns = [*labels, *sorted(unknown)]
    logits = [
        [prediction["logits"].get(label, -np.inf) for label in columns]
        for prediction in predictions
    ]
    is_gold = [[label in gold_labels for label in columns] for gold_labels in gold]
    return np.array(logits), np.array(is_gold)


def _with_top_label_forced(logits: np.ndarray, decision_rule: DecisionRule) -> np.ndarray:
    """Set each row's top logit to infinity in a copy, so that its label passes any threshold.

    This mirrors `MultiLabel.decode` when every text must get a label. Unless
    `decision_rule.thresholds.at_least_one` is set, the logits are returned unchanged.
    """
    if not (decision_rule.thresholds and decision_rule.thresholds.at_least_one):
        return logits
    is_best = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    return np.where(is_best, np.inf, logits)
