"""This module defines the tasks that give one label to a text or to a pair of texts."""

import heapq
from collections.abc import Sequence

import numpy as np

from tmcli.data.examples import Example
from tmcli.scoring.calibration import best_scale, least_log_loss
from tmcli.scoring.classification import score_labels
from tmcli.scoring.multi_label import class_counts
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import Metrics, RawInput, Record, Task, best_labels, top_cell
from tmcli.tasks.decision_rule import Calibration, DecisionRule

Probabilities = dict[str, float]


class Softmax(dict[str, float]):
    """A `Softmax` maps each label to its probability, and keeps the logits that gave them."""

    logits: np.ndarray


class Classification(Task):
    """This task gives each text one label. A prediction maps every label to its probability."""

    spec = TASKS["classification"]
    headline_metric = "accuracy"
    other_metrics = ("macro_f1",)
    gives_probabilities = True

    def decode(
        self, scores: Sequence[np.ndarray], decision_rule: DecisionRule
    ) -> list[Probabilities]:
        predictions: list[Probabilities] = []
        for (logits,) in scores:
            weights = np.exp(logits.astype(np.float64) - logits.max())
            probabilities = Softmax(dict.fromkeys(decision_rule.labels, 0.0))
            probabilities.logits = logits
            softmax = (weights / weights.sum()).tolist()
            # Probabilities are added up, because --label-map can give two outputs the same name.
            for label, probability in zip(decision_rule.labels, softmax, strict=True):
                probabilities[label] += probability
            predictions.append(probabilities)
        return predictions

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
    probabilities = np.array(
        [[prediction.get(label, 0.0) for label in labels] for prediction in predictions]
    )
    is_gold = np.array(gold, dtype=object)[:, None] == np.array(labels, dtype=object)
    is_gold &= np.array([[label in row] for label, row in zip(gold, predictions, strict=True)])
    return np.log(probabilities.clip(min=np.finfo(float).tiny)), is_gold
