"""This module defines the text-to-text (seq2seq) task, such as translation or summarisation."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from tmcli.data.examples import Example
from tmcli.data.text.unicode_forms import composed
from tmcli.settings.tasks import TASKS, TaskName
from tmcli.tasks.base import Metrics, RawInput, Record, Task, composed_answers

References = Sequence[Sequence[str]]


def _bleu_module() -> ModuleType:
    """Import `tmcli.scoring.bleu` on first use, since `sacrebleu` slows the start of a command."""
    return import_module("tmcli.scoring.bleu")


class TextToText(Task):
    """This task generates a text from each source text, and is scored by BLEU and chrF."""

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
        return _bleu_module().score_texts(gold, answers)

    def counts(self, gold: References, answers: Sequence[str], strict: bool = False) -> np.ndarray:
        return _bleu_module().bleu_counts(*self.comparable(gold, answers))

    def measure(self, sums: np.ndarray) -> np.ndarray:
        return _bleu_module().bleu(sums)

    def credit(self, gold: Sequence[str], answer: str) -> float:
        return _bleu_module().sentence_chrf([composed(text) for text in gold], composed(answer))

    def record(self, raw: RawInput, prediction: str, top_k: int | None = None) -> Record:
        self.refuse_top_k(top_k)
        return self.echo(raw) | {"output": prediction}

    def recorded(self, record: Record) -> str:
        return record["output"]

    def cells(self, record: Record) -> Record:
        return {"predicted_output": record["output"]}
