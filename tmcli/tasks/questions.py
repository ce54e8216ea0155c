"""For each question, the part of its passage that answers it, or none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from tmcli.data.examples import Answer, Example, Pair
from tmcli.data.text.unicode_forms import moved_spans
from tmcli.scoring.squad import mark_answers, score_answers
from tmcli.settings.tasks import TASKS, TaskName
from tmcli.tasks.base import Metrics, RawInput, Record, Task, composed_answers

Accepted = Sequence[Sequence[str]]


class AnswerPrediction(TypedDict):
    answer: str
    start: int | None
    end: int | None
    score: float


def quoted(passage: str, start: int, end: int, score: float) -> AnswerPrediction:
    """Without the spaces that some tokenizers count into a piece."""
    start += len(passage[start:end]) - len(passage[start:end].lstrip())
    answer = passage[start:end].rstrip()
    return (
        AnswerPrediction(answer=answer, start=start, end=start + len(answer), score=score)
        if answer
        else unanswered(score)
    )


def unanswered(score: float) -> AnswerPrediction:
    return AnswerPrediction(answer="", start=None, end=None, score=score)


class Questions(Task):
    spec = TASKS["questions"]
    headline_metric = "f1"

    @property
    def input_keys(self) -> tuple[str, ...]:
        return ("question", "context")

    @property
    def unlabelled_layout(self) -> TaskName:
        return self.name

    def with_input(self, example: Any, prepared: Pair) -> Example:
        if prepared == example.input:
            return example
        spans = [(start, start + len(text)) for text, start in example.answers]
        passage = prepared.second
        answers = (
            Answer(passage[start:end], start)
            for start, end in moved_spans(spans, example.input.second, passage)
        )
        return replace(example, input=prepared, answers=tuple(answers))

    def comparable(self, gold: Accepted, answers: Sequence[str]) -> tuple[Any, Any]:
        return composed_answers(gold, answers)

    def answer(self, prediction: AnswerPrediction) -> str:
        return prediction["answer"]

    def as_answer(self, gold: Sequence[str]) -> str:
        return next(iter(gold), "")

    def metrics(self, gold: Accepted, answers: Sequence[str]) -> Metrics:
        return score_answers(gold, answers)

    def counts(self, gold: Accepted, answers: Sequence[str], strict: bool = False) -> np.ndarray:
        return np.array([(f1, 1.0) for _, f1 in mark_answers(*self.comparable(gold, answers))])

    def credit(self, gold: Sequence[str], answer: str) -> float:
        return mark_answers(*self.comparable([gold], [answer]))[0][1]

    def record(
        self, raw: RawInput, prediction: AnswerPrediction, top_k: int | None = None
    ) -> Record:
        self.refuse_top_k(top_k)
        record = {**self.echo(raw), **prediction}
        start, end, passage = prediction["start"], prediction["end"], record["context"]
        if start is not None and end is not None:
            ((start, end),) = moved_spans([(start, end)], self.prepare(raw).second, passage)
            record |= {"answer": passage[start:end], "start": start, "end": end}
        return record

    def recorded(self, record: Record) -> str:
        return record["answer"]

    def cells(self, record: Record) -> Record:
        cells = {f"predicted_{key}": record[key] for key in ("answer", "start", "end")}
        return cells | {"predicted_score": round(record["score"], 4)}
