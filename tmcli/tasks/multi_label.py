"""Any number of labels for each text."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, TypedDict

import numpy as np

from tmcli.data.examples import Example
from tmcli.data.schema.multi_label import WRITTEN_SEPARATOR
from tmcli.scoring.bootstrap import ratios
from tmcli.scoring.calibration import best_sigmoid_scale
from tmcli.scoring.multi_label import Sets, class_counts, macro_f1, score_label_sets
from tmcli.scoring.thresholds import Sweep, best_cuts
from tmcli.settings.model_options import Decode
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import (
    Calibration,
    DecisionRule,
    Metrics,
    RawInput,
    Record,
    Task,
    Thresholds,
    best_labels,
    top_cell,
)


class MultiLabelPrediction(TypedDict):
    logits: dict[str, float]
    labels: list[str]
    """Those given, the likeliest first."""


class MultiLabel(Task):
    spec = TASKS["multi-label"]
    headline_metric, other_metrics = "micro_f1", ("macro_f1",)

    def training_targets(self, example: Example, rule: DecisionRule) -> np.ndarray:
        """Return one row, with a 0 or 1 for each label."""
        marks = np.zeros((1, len(rule.labels)), np.uint8)
        marks[0, [rule.label_index[label] for label in example.labels]] = 1
        return marks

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
        labels, thresholds = decision_rule.labels, decision_rule.thresholds or Thresholds()
        least = np.array([thresholds.by_label.get(label, thresholds.shared) for label in labels])
        predictions = []
        for (logits,) in scores:
            order = np.argsort(-logits, kind="stable")
            given = _sigmoid(logits) > least
            given[order[0]] |= thresholds.at_least_one
            # --label-map can give two outputs one name, which then has the higher logit.
            named = {labels[at]: float(logits[at]) for at in order[::-1]}
            chosen = dict.fromkeys(labels[at] for at in order[given[order]])
            predictions.append(MultiLabelPrediction(logits=named, labels=[*chosen]))
        return predictions

    def selection_score(
        self, gold: Sets, predictions: Sequence[MultiLabelPrediction], decision_rule: DecisionRule
    ) -> float:
        """At the best shared threshold, since one is chosen afterwards in any case."""
        logits, right = _matrices(gold, predictions, decision_rule.labels)
        sweep = Sweep.of(_forced(logits, decision_rule), right, self._of_classes)
        return sweep.score(sweep.shared())

    def calibration(
        self, gold: Sets, predictions: Sequence[MultiLabelPrediction], decision_rule: DecisionRule
    ) -> Calibration | None:
        labels = decision_rule.labels
        logits, right = _matrices(gold, predictions, labels)
        known = logits[:, : len(labels)]
        if not right[:, : len(labels)].any():
            return None
        scale = best_sigmoid_scale(known, right[:, : len(labels)])
        shared, cuts = best_cuts(_forced(scale * logits, decision_rule), right, self._of_classes)
        own = {
            label: float(_sigmoid(cut))
            for label, cut in zip(labels, cuts, strict=False)
            if cut != shared
        }
        thresholds = replace(
            decision_rule.thresholds or Thresholds(), shared=float(_sigmoid(shared)), by_label=own
        )
        settled = self.decode(
            [*scale * known[:, None]], replace(decision_rule, thresholds=thresholds)
        )
        return Calibration(scale, thresholds, settled)

    def answer(self, prediction: MultiLabelPrediction) -> list[str]:
        return sorted(prediction["labels"])

    def metrics(self, gold: Sets, answers: Sets) -> Metrics:
        return score_label_sets(gold, answers)

    def counts(self, gold: Sets, answers: Sets, strict: bool = False) -> np.ndarray:
        if self.headline_metric == "macro_f1":
            return class_counts(gold, answers)
        pairs = zip(gold, answers, strict=True)
        return np.array([(2 * len({*a} & {*b}), len(a) + len(b)) for a, b in pairs], dtype=float)

    def _of_classes(self, sums: np.ndarray) -> np.ndarray:
        if self.headline_metric == "macro_f1":
            return macro_f1(sums)
        return ratios(sums.reshape(*sums.shape[:-1], -1, 2).sum(axis=-2))

    def credit(self, gold: Sequence[str], answer: Sequence[str]) -> float:
        return 2 * len({*gold} & {*answer}) / (len(gold) + len(answer)) if gold or answer else 1.0

    def record(
        self, raw: RawInput, prediction: MultiLabelPrediction, top_k: int | None = None
    ) -> Record:
        logits, labels = prediction["logits"], prediction["labels"]
        probabilities = dict(zip(logits, _sigmoid([*logits.values()]).tolist(), strict=True))
        record = self.echo(raw) | {
            "labels": labels,
            "scores": {x: probabilities[x] for x in labels},
        }
        return record | ({"top": best_labels(probabilities, top_k)} if top_k else {})

    def recorded(self, record: Record) -> list[str]:
        return sorted(record["labels"])

    def cells(self, record: Record) -> Record:
        scores = (f"{score:.4f}" for score in record["scores"].values())
        return {
            "predicted_labels": WRITTEN_SEPARATOR.join(record["labels"]),
            "predicted_scores": WRITTEN_SEPARATOR.join(scores),
        } | top_cell(record)


def _sigmoid(logits: Any) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))


def _matrices(
    gold: Sets, predictions: Sequence[MultiLabelPrediction], labels: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Logits and truths. Gold labels that the model lacks come last, and are never given."""
    every = [*labels, *sorted({label for own in gold for label in own} - {*labels})]
    logits = [[one["logits"].get(label, -np.inf) for label in every] for one in predictions]
    return np.array(logits), np.array([[label in own for label in every] for own in gold])


def _forced(logits: np.ndarray, decision_rule: DecisionRule) -> np.ndarray:
    if not (decision_rule.thresholds and decision_rule.thresholds.at_least_one):
        return logits
    is_best = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    return np.where(is_best, np.inf, logits)
