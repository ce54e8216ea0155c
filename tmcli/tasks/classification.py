"""This module defines the tasks that give one label to a text or to a pair of texts."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from tmcli.data.examples import Example
from tmcli.scoring.calibration import best_scale, least_log_loss
from tmcli.scoring.classification import score_labels
from tmcli.scoring.multi_label import class_counts
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import Metrics, RawInput, Record, Task, best_labels, top_cell
from tmcli.tasks.decision_rule import Calibration, DecisionRule

Probabilities = Mapping[str, float]


class Softmax(Mapping[str, float]):
    """A `Softmax` maps each label to its probability, and keeps the highest logit.

    It wraps an array, since a dictionary for each text would be slow with thousands of labels.
    """

    def __init__(self, index: dict[str, int], probabilities: np.ndarray, top_logit: float) -> None:
        self.index = index
        self.probabilities = probabilities
        self.top_logit = top_logit

    def __getitem__(self, label: str) -> float:
        return float(self.probabilities[self.index[label]])

    def __iter__(self) -> Iterator[str]:
        return iter(self.index)

    def __len__(self) -> int:
        return len(self.index)

    def best(self) -> str:
        """Return the most probable label."""
        return next(islice(self.index, int(self.probabilities.argmax()), None))


class Classification(Task):
    """This task gives each text one label. A prediction maps every label to its probability."""

    spec = TASKS["classification"]
    headline_metric = "accuracy"
    other_metrics = ("macro_f1",)
    gives_probabilities = True

    def decode(
        self, scores: Sequence[np.ndarray], decision_rule: DecisionRule
    ) -> list[Probabilities]:
        # Probabilities are added up, because --label-map can give two outputs the same name.
        index = {label: number for number, label in enumerate(dict.fromkeys(decision_rule.labels))}
        if not len(scores):
            return []
        logits = np.concatenate(scores).astype(np.float64)
        top_logits = logits.max(axis=1)
        logits -= top_logits[:, None]
        probabilities = np.exp(logits, out=logits)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        if len(index) < len(decision_rule.labels):
            columns = [index[label] for label in decision_rule.labels]
            probabilities = probabilities @ np.eye(len(index))[columns]
        return [
            Softmax(index, row, top_logit)
            for row, top_logit in zip(probabilities, top_logits.tolist(), strict=True)
        ]

    def calibration(
        self, gold: Sequence[str], predictions: Sequence[Probabilities], decision_rule: DecisionRule
    ) -> Calibration | None:
        """Fit temperature scaling on the examples whose gold label the model knows.

        Return None if there is no such example.
        """
        logits, is_gold = _logits_and_gold(gold, predictions, decision_rule.labels)
        is_known = is_gold.any(axis=1)
        if not is_known.any():
            return None
        scale = best_scale(logits[is_known], is_gold[is_known])
        return Calibration(scale, None, self.decode(list(scale * logits[:, None]), decision_rule))

    def log_loss(
        self, gold: Sequence[str], predictions: Sequence[Probabilities], decision_rule: DecisionRule
    ) -> float | None:
        logits, is_gold = _logits_and_gold(gold, predictions, decision_rule.labels)
        is_known = is_gold.any(axis=1)
        return least_log_loss(logits[is_known], is_gold[is_known]) if is_known.any() else None

    def uncertainty(self, prediction: Probabilities, rule: DecisionRule) -> float:
        """Return 1 minus the margin between the two most probable labels."""
        first, second = heapq.nlargest(2, prediction.values())
        return 1 - (first - second)

    def doubt(self, prediction: Probabilities, rule: DecisionRule) -> str:
        first, second = (
            f"{top['label']} ({top['score']:.0%})" for top in best_labels(prediction, 2)
        )
        return f"The model is torn between {first} and {second}."

    def above_min_score(self, record: Record, min_score: float) -> Record:
        return record | {"label": None} if record["score"] < min_score else record

    def answer(self, prediction: Probabilities) -> str:
        if isinstance(prediction, Softmax):
            return prediction.best()
        return max(prediction, key=prediction.__getitem__)

    def gold(self, example: Example) -> str:
        return example.targets[0]

    def metrics(self, gold: Sequence[str], answers: Sequence[str]) -> Metrics:
        return score_labels(gold, answers)

    def counts(
        self, gold: Sequence[str], answers: Sequence[str], strict: bool = False
    ) -> np.ndarray:
        if self.headline_metric == "macro_f1":
            return class_counts([[label] for label in gold], [[label] for label in answers])
        return np.array([(a == b, 1) for a, b in zip(gold, answers, strict=True)], dtype=float)

    def record(self, raw: RawInput, prediction: Probabilities, top_k: int | None = None) -> Record:
        label = self.answer(prediction)
        record = self.echo(raw) | {"label": label, "score": prediction[label]}
        if top_k:
            record["top"] = best_labels(prediction, top_k)
        return record

    def recorded(self, record: Record) -> str:
        return record["label"]

    def cells(self, record: Record) -> Record:
        cells = {"predicted_label": record["label"], "predicted_score": round(record["score"], 4)}
        return cells | top_cell(record)


class PairClassification(Classification):
    """This task gives one label to a pair of texts, as in entailment or paraphrase detection."""

    spec = TASKS["pairs"]


def _logits_and_gold(
    gold: Sequence[str], predictions: Sequence[Probabilities], labels: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return log probabilities and a mask of the gold labels, both of shape (examples, labels).

    In cross-validation, a fold's model may lack a rare label. The mask has no entry for a gold
    label that the model lacked.
    """
    index = {label: column for column, label in enumerate(labels)}
    probabilities = np.zeros((len(predictions), len(labels)))
    is_gold = np.zeros(probabilities.shape, bool)
    for row, (label, prediction) in enumerate(zip(gold, predictions, strict=True)):
        if isinstance(prediction, Softmax) and list(prediction.index) == labels:
            probabilities[row] = prediction.probabilities
        else:
            probabilities[row] = [prediction.get(name, 0.0) for name in labels]
        if label in prediction and label in index:
            is_gold[row, index[label]] = True
    return np.log(probabilities.clip(min=np.finfo(float).tiny)), is_gold
