"""One label for each text."""

from collections.abc import Sequence

import numpy as np

from tmcli.data.examples import Example
from tmcli.errors import InputError
from tmcli.scoring.labels import score_labels
from tmcli.tasks.base import Decoding, Metrics, RawInput, Record

Probabilities = dict[str, float]


class Classification:
    name = "classification"
    headline_metric = "accuracy"
    gives_probabilities = True

    def prepare(self, raw: RawInput) -> str:
        return raw if isinstance(raw, str) else " ".join(raw)

    def decode(self, scores: Sequence[np.ndarray], decoding: Decoding) -> list[Probabilities]:
        predictions = []
        for (logits,) in scores:
            weights = np.exp(logits.astype(np.float64) - logits.max())
            probabilities = dict.fromkeys(decoding.labels, 0.0)
            # Added up, because --label-map can give two outputs one name.
            for label, share in zip(
                decoding.labels, (weights / weights.sum()).tolist(), strict=True
            ):
                probabilities[label] += share
            predictions.append(probabilities)
        return predictions

    def answer(self, prediction: Probabilities) -> str:
        return max(prediction, key=prediction.__getitem__)

    def gold(self, example: Example) -> str:
        return example.targets[0]

    def score(self, gold: Sequence[str], answers: Sequence[str], strict: bool = False) -> Metrics:
        if strict:
            raise InputError("--strict is about entity tags, and this is classification. Drop it.")
        return score_labels(gold, answers)

    def tallies(
        self, gold: Sequence[str], answers: Sequence[str], strict: bool = False
    ) -> np.ndarray:
        return np.array([(a == b, 1) for a, b in zip(gold, answers, strict=True)], dtype=float)

    def record(self, raw: RawInput, prediction: Probabilities, top_k: int | None = None) -> Record:
        label = self.answer(prediction)
        record: Record = {"text": self.prepare(raw), "label": label, "score": prediction[label]}
        if top_k:
            ranked = sorted(prediction, key=prediction.__getitem__, reverse=True)[:top_k]
            record["top"] = [{"label": name, "score": prediction[name]} for name in ranked]
        return record

    def recorded(self, record: Record) -> str:
        return record["label"]

    def cells(self, record: Record) -> Record:
        cells = {"predicted_label": record["label"], "predicted_score": round(record["score"], 4)}
        if "top" in record:
            cells["top"] = "; ".join(f"{one['label']} {one['score']:.4f}" for one in record["top"])
        return cells

    def classes(self, labels: Sequence[str]) -> set[str]:
        return set(labels)
