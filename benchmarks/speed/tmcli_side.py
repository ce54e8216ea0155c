"""These contenders run tmcli's own training loop and models in the speed benchmarks."""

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
from tmcli.methods.transformer.finetuning.finetune import Finetune
from tmcli.pretraining.masked_lm.trainer import MaskedLmTrainer
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.pretraining import PretrainSettings
from tmcli.tasks import task_for

BATCH_SIZE = 32
_UNUSED_OUTPUT = Path("unused")


@dataclass(frozen=True)
class _BatchesInTurns:
    """This source of batches waits for the contender's turn every `steps_per_turn` steps."""

    source: Callable[[int], Sequence[Any]]
    per_epoch: int
    steps_per_turn: int
    turn: Turn

    def at(self, step: int) -> Sequence[Any]:
        if step % self.steps_per_turn == 0:
            self.turn()
        return self.source(step)


def finetuning(data: str, model: str) -> Finetune:
    """Return the fine-tuning method, prepared on the data's train split but not yet trained."""
    settings = FinetuneSettings(
        data=data, model=model, output=_UNUSED_OUTPUT, batch_size=BATCH_SIZE
    )
    dataset = load_dataset(data, ReadSettings.of(settings))
    examples = dataset.examples("train")
    return Finetune(Job(task_for(dataset.task), labels_of(examples), examples, [], settings))


def pretraining(data: str, vocabulary: str) -> MaskedLmTrainer:
    """Return the pretraining of a randomly initialised `tiny` BERT on a corpus, ready to run."""
    settings = PretrainSettings(
        corpus=(data,), vocab=vocabulary, init="random", output=_UNUSED_OUTPUT
    )
    return MaskedLmTrainer(load_corpus([data], ReadSettings.of(settings)), settings)


def finetune(
    data: str, model: str, batches: list[list[int]], steps_per_turn: int, turn: Turn
) -> None:
    """Fine-tune a model in timed turns, on batches that are given as indices into the train split.

    The method is prepared on the whole split, which decides the embedding rows that are optimised.
    """
    method = finetuning(data, model)

    def source(step: int) -> list[Any]:
        return [method.training_items[index] for index in batches[step]]

    with method.trainable():
        _train(method.plan(), _BatchesInTurns(source, len(batches), steps_per_turn, turn))


def pretrain(data: str, vocabulary: str, steps: int, steps_per_turn: int, turn: Turn) -> None:
    """Pretrain a BERT in timed turns. The time includes making the sentence pairs and masks."""
    plan = pretraining(data, vocabulary).plan()
    _train(plan, _BatchesInTurns(plan.batches.at, steps, steps_per_turn, turn))


def predict(model: str, chunks: list[list[str]], turn: Turn) -> None:
    """Predict with tmcli, one chunk of texts in each timed turn."""
    predictor = tmcli.load(model)
    for texts in chunks:
        turn()
        predictor.predict(texts)
    turn()


def _train(plan: Plan, batches: _BatchesInTurns) -> None:
    loop.train(replace(plan, batches=batches, length=Length(batches.per_epoch + 1)))
