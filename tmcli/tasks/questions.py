"""For each question, the part of its passage that answers it, or none."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from tmcli.scoring.answers import marked, score_answers
from tmcli.tasks.base import Metrics, RawInput, Record, Task

Accepted = Sequence[Sequence[str]]


class Prediction(TypedDict):
    answer: str
    start: int | None
    end: int | None
    score: float


def quoted(passage: str, start: int, end: int, score: float) -> Prediction:
    """Without the spaces that some tokenizers count into a piece."""
    start += len(passage[start:end]) - len(passage[start:end].lstrip())
    answer = passage[start:end].rstrip()
    return (
        Prediction(answer=answer, start=start, end=start + len(answer), score=score)
        if answer
        else unanswered(score)
    )


def unanswered(score: float) -> Prediction:
    return Prediction(answer="", start=None, end=None, score=score)


class Questions(Task):
    name = "questions"
    headline_metric = "f1"
    has_labels = one_label_each = False
    input_keys = ("question", "context")

    def answer(self, prediction: Prediction) -> str:
        return prediction["answer"]

    def as_answer(self, gold: Sequence[str]) -> str:
        return next(iter(gold), "")

    def metrics(self, gold: Accepted, answers: Sequence[str]) -> Metrics:
        return score_answers(gold, answers)

    def tallies(self, gold: Accepted, answers: Sequence[str], strict: bool = False) -> np.ndarray:
        return np.array([(self.credit(*pair), 1.0) for pair in zip(gold, answers, strict=True)])

    def credit(self, gold: Sequence[str], answer: str) -> float:
        return marked(gold, answer)[1]

    def record(self, raw: RawInput, prediction: Prediction, top_k: int | None = None) -> Record:
        self.refuse_top_k(top_k)
        return {**self.echo(raw), **prediction}

    def recorded(self, record: Record) -> str:
        return record["answer"]

    def cells(self, record: Record) -> Record:
        cells = {f"predicted_{key}": record[key] for key in ("answer", "start", "end")}
        return cells | {"predicted_score": round(record["score"], 4)}
