"""For each text, another: its translation, say, or its summary."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from tmcli.data.examples import Example
from tmcli.data.text.unicode_forms import composed
from tmcli.settings.tasks import TASKS, TaskName
from tmcli.tasks.base import Metrics, RawInput, Record, Task, composed_answers

References = Sequence[Sequence[str]]


def _scorer() -> Any:
    """Imported once it is needed, since `sacrebleu` would slow the start of every command."""
    return import_module("tmcli.scoring.bleu")


class TextToText(Task):
    spec = TASKS["text-to-text"]
    headline_metric = "bleu"

    @property
    def unlabelled_layout(self) -> TaskName:
        return self.name

    def with_input(self, example: Any, prepared: str) -> Example:
        return replace(example, text=prepared, references=tuple(map(composed, example.references)))

    def comparable(self, gold: References, answers: Sequence[str]) -> tuple[Any, Any]:
        return composed_answers(gold, answers)

    def as_answer(self, gold: Sequence[str]) -> str:
        return gold[0]

    def metrics(self, gold: References, answers: Sequence[str]) -> Metrics:
        return _scorer().score_texts(gold, answers)

    def counts(self, gold: References, answers: Sequence[str], strict: bool = False) -> np.ndarray:
        return _scorer().bleu_counts(*self.comparable(gold, answers))

    def measure(self, sums: np.ndarray) -> np.ndarray:
        return _scorer().bleu(sums)

    def credit(self, gold: Sequence[str], answer: str) -> float:
        return _scorer().likeness([*map(composed, gold)], composed(answer))

    def record(self, raw: RawInput, prediction: str, top_k: int | None = None) -> Record:
        self.refuse_top_k(top_k)
        return self.echo(raw) | {"output": prediction}

    def recorded(self, record: Record) -> str:
        return record["output"]

    def cells(self, record: Record) -> Record:
        return {"predicted_output": record["output"]}
