"""Fine-tuning: the whole encoder and a stock head, saved as an ordinary `transformers` folder."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from tmcli.engine import loop
from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import to_device
from tmcli.engine.encoders import tokens_per_pass
from tmcli.engine.fast.rows import only_reachable_rows
from tmcli.engine.optimiser import decay_groups, warm_up_and_decay
from tmcli.engine.plan import Length, Plan
from tmcli.engine.pretrained import Pretrained, set_dropout
from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Fitted, Job
from tmcli.methods.transformer import defaults
from tmcli.methods.transformer.adapters import ADAPTERS
from tmcli.methods.transformer.reader import Reader
from tmcli.methods.transformer.setup import open_reader, reading_seconds, start_from
from tmcli.progress import log
from tmcli.settings.commands import FinetuneSettings
from tmcli.settings.groups import LoadSettings
from tmcli.tasks.base import Decoding, Task, per_input

_WARM_UP = 0.1


@dataclass
class FinetunedModel:
    task: Task
    decoding: Decoding
    reader: Reader

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.predict_encoded(self.reader.encode(inputs))

    def predict_encoded(self, encoded: list[list[Encoded]]) -> list[Any]:
        logits = self.reader.read(encoded, self.reader.adapter.logits, "Predicting")
        return self.task.decode(per_input(*logits), self.decoding)

    def scale_logits(self, factor: float) -> None:
        last = [
            layer
            for layer in _head_layers(self.reader.encoder.model)
            if layer.out_features == len(self.decoding.labels)
        ][-1]
        for parameter in last.parameters():
            parameter.detach().mul_(factor)

    def save(self, folder: Path) -> None:
        self.reader.save(folder)


@dataclass(frozen=True)
class Lesson:
    """A sequence, with the right label at each of its picks."""

    sequence: Encoded
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.sequence)


class Finetune:
    def __init__(self, job: Job[FinetuneSettings]) -> None:
        self.job, settings = job, job.settings
        pretrained, self.resolved = start_from(job)
        reader = _with_new_head(pretrained, job)
        self.model = FinetunedModel(job.task, job.decoding, reader)
        self.network = reader.encoder.model
        if settings.dropout is not None:
            set_dropout(self.network, settings.dropout)
        self.lessons = _lessons(reader, job)
        self.selection = reader.encode([example.input for example in job.selection])
        batch_size = settings.batch_size or defaults.batch_size(len(self.lessons))
        self.batches = Shuffled(self.lessons, batch_size, settings.seed)
        per_epoch = self.batches.per_epoch
        self.length = Length.of(settings, per_epoch, defaults.steps(len(self.lessons), per_epoch))
        self.decisions = sum(len(lesson.targets) for lesson in self.lessons)
        self.resolved |= {
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or defaults.rate(self.network, self.decisions),
            "pass_tokens": settings.pass_tokens or tokens_per_pass(self.network),
        }
        log.info(
            f"Model    {self.resolved['model']}: {self.network.num_parameters() / 1e6:.1f} M "
            f"parameters, {reader.encoder.path} batches, on {self.resolved['device']}"
        )

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        with self.trainable():
            plan = self.plan()
            training = loop.expected_seconds(plan)
        selection = [example.input for example in self.job.selection] * plan.checks
        return training + reading_seconds(self.model.predict, [*scored, *selection])

    def fit(self, checkpoint: Path | None) -> Fitted:
        with self.trainable():
            state = loop.train(replace(self.plan(), checkpoint=checkpoint))
        facts = state.summary() | {"path": self.model.reader.encoder.path}
        chosen = state.chosen(self.batches.per_epoch) | {
            key: self.resolved[key] for key in ("lr", "batch_size")
        }
        return Fitted(self.model, state.history, facts, chosen, state.best_extra, state.seconds)

    def trainable(self) -> AbstractContextManager[None]:
        """The network in the form that is trained."""
        if self.model.reader.encoder.path != "packed":
            return nullcontext()
        return only_reachable_rows(self.network, [lesson.sequence for lesson in self.lessons])

    def plan(self) -> Plan:
        rate, schedule = self.resolved["lr"], warm_up_and_decay(_WARM_UP)
        head = nn.ModuleList(_head_layers(self.network))
        groups = decay_groups(self.network, rate, schedule, without=head)
        return Plan(
            network=self.network,
            loss=self._loss,
            batches=self.batches,
            groups=groups + decay_groups(head, defaults.head_rate(rate, self.decisions), schedule),
            length=self.length,
            seed=self.job.settings.seed,
            score=self._score if self.selection else None,
            pass_tokens=self.resolved["pass_tokens"],
            checkpoint_seconds=self.job.settings.checkpoint_seconds,
        )

    def _loss(self, part: Sequence[Lesson], batch: Sequence[Lesson]) -> Tensor:
        reader = self.model.reader
        logits = reader.adapter.logits(reader.encoder, [lesson.sequence for lesson in part])
        targets = to_device(np.concatenate([lesson.targets for lesson in part]), logits.device)
        total = nn.functional.cross_entropy(logits, targets, reduction="sum")
        return total / sum(len(lesson.targets) for lesson in batch)

    def _score(self) -> tuple[float, list[Any]]:
        predictions = self.model.predict_encoded(self.selection)
        return self.job.selection_score(predictions), predictions

    @staticmethod
    def load(folder: str, task: Task, decoding: Decoding, settings: LoadSettings) -> FinetunedModel:
        pretrained = Pretrained.open(folder, settings.trust_remote_code)
        reader, fresh = open_reader(pretrained, ADAPTERS[task.name].model_class, task, settings)
        if fresh:
            raise ValueError(f"it has no trained weights for {', '.join(sorted(fresh))}")
        if pretrained.config.num_labels != len(decoding.labels):
            raise ValueError("its head does not match its labels")
        return FinetunedModel(task, decoding, reader)


def _with_new_head(pretrained: Pretrained, job: Job[FinetuneSettings]) -> Reader:
    config = pretrained.config
    config.id2label = dict(enumerate(job.labels))
    config.label2id = {label: number for number, label in enumerate(job.labels)}
    config.problem_type = None
    reader, _ = open_reader(pretrained, ADAPTERS[job.task.name].model_class, job.task, job.settings)
    # A checkpoint's own head may have the right shape, but it was trained for other labels.
    for layer in _head_layers(reader.encoder.model):
        nn.init.normal_(layer.weight, std=0.02)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return reader


def _head_layers(model: Any) -> list[nn.Linear]:
    """The layers above the encoder. BERT's pooler is one, tuned as it is to next sentences."""
    body = {part for name, part in model.base_model.named_modules() if "pooler" not in name}
    return [part for part in model.modules() if isinstance(part, nn.Linear) and part not in body]


def _lessons(reader: Reader, job: Job) -> list[Lesson]:
    encoded = reader.encode([example.input for example in job.train])
    return [
        Lesson(window, targets)
        for windows, ids in zip(encoded, job.target_ids(), strict=True)
        for window, targets in zip(windows, reader.adapter.targets(windows, ids), strict=True)
    ]
