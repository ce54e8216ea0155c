"""tmcli's side of each race: the loop and the models that its commands use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tmcli
from benchmarks.speed.interleaving import Turn
from tmcli.data.corpus.load import load_corpus
from tmcli.data.dataset import labels_of
from tmcli.data.load import load_dataset
from tmcli.engine import loop
from tmcli.engine.plan import Length, Plan
from tmcli.methods.base import Job
from tmcli.methods.transformer.finetune import Finetune
from tmcli.pretraining.masked_lm.trainer import Pretraining
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.pretraining import PretrainSettings
from tmcli.tasks import task_for

BATCH_SIZE = 32
_NOWHERE = Path("unused")


@dataclass(frozen=True)
class _InTurns:
    """A source of batches that waits for its turn."""

    source: Callable[[int], Sequence[Any]]
    per_epoch: int
    steps_a_turn: int
    turn: Turn

    def at(self, step: int) -> Sequence[Any]:
        if step % self.steps_a_turn == 0:
            self.turn()
        return self.source(step)


def finetuning(data: str, model: str) -> Finetune:
    settings = FinetuneSettings(data=data, model=model, output=_NOWHERE, batch_size=BATCH_SIZE)
    dataset = load_dataset(data, settings)
    examples = dataset.examples("train")
    return Finetune(Job(task_for(dataset.task), labels_of(examples), examples, [], settings))


def pretraining(data: str, vocabulary: str) -> Pretraining:
    settings = PretrainSettings(corpus=(data,), vocab=vocabulary, init="random", output=_NOWHERE)
    return Pretraining(load_corpus([data], settings), settings)


def finetune(
    data: str, model: str, batches: list[list[int]], steps_a_turn: int, turn: Turn
) -> None:
    """Prepared on the whole training set, which decides the embedding rows that are optimised."""
    method = finetuning(data, model)

    def source(step: int) -> list[Any]:
        return [method.training_items[index] for index in batches[step]]

    with method.trainable():
        _train(method.plan(), _InTurns(source, len(batches), steps_a_turn, turn))


def pretrain(data: str, vocabulary: str, steps: int, steps_a_turn: int, turn: Turn) -> None:
    """Pairs and masks are made as it goes, and that time counts."""
    plan = pretraining(data, vocabulary).plan()
    _train(plan, _InTurns(plan.batches.at, steps, steps_a_turn, turn))


def predict(model: str, chunks: list[list[str]], turn: Turn) -> None:
    predictor = tmcli.load(model)
    for texts in chunks:
        turn()
        predictor.predict(texts)
    turn()


def _train(plan: Plan, batches: _InTurns) -> None:
    loop.train(replace(plan, batches=batches, length=Length(batches.per_epoch + 1)))
