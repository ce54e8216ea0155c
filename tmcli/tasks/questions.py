"""This module defines extractive question answering, where an answer is a span of a passage."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from tmcli.data.examples import Answer, Example, Pair
from tmcli.data.text.unicode_forms import map_spans
from tmcli.scoring.squad import score_answers, score_each_answer
from tmcli.settings.tasks import TASKS, TaskName
from tmcli.tasks.base import Metrics, RawInput, Record, Task, composed_answers

Accepted = Sequence[Sequence[str]]


class AnswerPrediction(TypedDict):
    """An `AnswerPrediction` holds a predicted answer, its character offsets and its score.

    If the model finds no answer in the passage, `answer` is empty and both offsets are None.
    """

    answer: str
    start: int | None
    end: int | None
    score: float


def answer_from_span(passage: str, start: int, end: int, score: float) -> AnswerPrediction:
    """Return a prediction with the answer `passage[start:end]` and the model's `score` for it.

    Surrounding spaces are trimmed, since some tokenizers include the space before a word in its
    token. A blank span gives the prediction that the passage has no answer.
    """
    start += len(passage[start:end]) - len(passage[start:end].lstrip())
    answer = passage[start:end].rstrip()
    if not answer:
        return unanswered(score)
    return AnswerPrediction(answer=answer, start=start, end=start + len(answer), score=score)


def unanswered(score: float) -> AnswerPrediction:
    """Return a prediction that the passage has no answer, with `score` as its confidence."""
    return AnswerPrediction(answer="", start=None, end=None, score=score)


class Questions(Task):
    """This task finds the span of a passage that answers a question, or predicts that none does."""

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
            for start, end in map_spans(spans, example.input.second, passage)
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
        return np.array([(f1, 1.0) for _, f1 in score_each_answer(*self.comparable(gold, answers))])

    def credit(self, gold: Sequence[str], answer: str) -> float:
        _, f1 = score_each_answer(*self.comparable([gold], [answer]))[0]
        return f1

    def record(
        self, raw: RawInput, prediction: AnswerPrediction, top_k: int | None = None
    ) -> Record:
        self.refuse_top_k(top_k)
        record = {**self.echo(raw), **prediction}
        start, end = prediction["start"], prediction["end"]
        passage = record["context"]
        if start is not None and end is not None:
            # The model read a normalised passage, and the offsets must point into the user's.
            ((start, end),) = map_spans([(start, end)], self.prepare(raw).second, passage)
            record |= {"answer": passage[start:end], "start": start, "end": end}
        return record

    def recorded(self, record: Record) -> str:
        return record["answer"]

    def cells(self, record: Record) -> Record:
        cells = {f"predicted_{key}": record[key] for key in ("answer", "start", "end")}
        return cells | {"predicted_score": round(record["score"], 4)}
