"""Fine-tuning: the encoder and a stock head, saved as an ordinary `transformers` folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from tmcli.engine import loop
from tmcli.engine.batches import Batches, Joined
from tmcli.engine.fast.used_embeddings import only_reachable_rows
from tmcli.engine.hf.encoders import tokens_per_pass
from tmcli.engine.hf.layers import body_parameters, trainable_count
from tmcli.engine.hf.loading import Pretrained, set_dropout
from tmcli.engine.optimiser import decay_groups, schedule_named
from tmcli.engine.plan import Length, Plan
from tmcli.methods.base import Fitted, Job
from tmcli.methods.transformer import defaults
from tmcli.methods.transformer.adapters import ADAPTERS, stock_class
from tmcli.methods.transformer.adapters.base import Lesson, Summed
from tmcli.methods.transformer.auxiliary_tasks import (
    FurtherTask,
    MaskedWords,
    batches_of,
    joint_loss,
)
from tmcli.methods.transformer.encoder import Reader
from tmcli.methods.transformer.freezing import body_groups, check_restraint, restrained
from tmcli.methods.transformer.hf_heads import output_layer, with_head
from tmcli.methods.transformer.long_texts.window_pooling import stored_logit_scale
from tmcli.methods.transformer.setup import open_reader, reading_seconds, start_from
from tmcli.progress import log, summed_shares
from tmcli.settings.groups import LoadSettings
from tmcli.tasks.base import Decoding, Record, Task, per_input

_WARM_UP = 0.1


@dataclass
class FinetunedModel:
    task: Task
    decoding: Decoding
    reader: Reader

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.reader.adapter.predict(self.reader, inputs, self.task, self.decoding)

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self.reader.adapter.predict_with_cuts(self.reader, inputs, self.task, self.decoding)

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        """Return each text's (windows, labels), before they are pooled."""
        reader, encoding = self.reader, self.reader.encode(texts)
        rows = reader.read(encoding.sequences, reader.adapter.logits, "Predicting")
        return per_input(rows, encoding.picks)

    @property
    def logit_scale(self) -> float:
        return self.reader.logit_scale

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        return self.reader.logits(self.reader.encode(inputs))

    def scale_logits(self, factor: float) -> None:
        for parameter in output_layer(self.reader.encoder.model).parameters():
            parameter.detach().mul_(factor)
        self.reader = replace(self.reader, logit_scale=self.logit_scale * factor)

    def save(self, folder: Path) -> None:
        self.reader.save(folder)


class Finetune:
    def __init__(self, job: Job) -> None:
        self.job, settings = job, job.settings
        pretrained, self.resolved = start_from(job)
        reader, kept = with_head(pretrained, job)
        usual = reader.adapter.manner(reader, job)
        manner = {key: usual[key] for key in usual if getattr(reader.reach, key) is None}
        self.reader = replace(reader, reach=replace(reader.reach, **manner))
        self.model = FinetunedModel(job.task, job.decoding, self.reader)
        self.network = self.reader.encoder.model
        check_restraint(self.network, settings)
        self.lessons, inputs = self.curriculum()
        self.summed_loss = self.objective()
        self._has_scored = False
        items = len(self.lessons) if settings.context == "sentence" else inputs
        batch_size = settings.batch_size or defaults.batch_size(items)
        self.batches = batches_of(self.reader, self.lessons, items, batch_size, settings.seed)
        per_epoch = self.batches.per_epoch
        self.length = Length.of(settings, per_epoch, defaults.steps(items, per_epoch))
        self.decisions = sum(len(lesson.targets) for lesson in self.lessons)
        self.further = [
            FurtherTask(further, self.reader, number, batch_size)
            for number, further in enumerate(job.also, start=1)
        ]
        self.masked = (
            MaskedWords(pretrained, self.reader, self.batches, len(job.also) + 1, settings.seed)
            if settings.aux_mlm
            else None
        )
        helpers = [helper.head for helper in (*self.further, self.masked) if helper]
        self.whole = nn.ModuleList([self.network, *helpers])
        if settings.dropout is not None:
            set_dropout(self.whole, settings.dropout)
        rate = defaults.rate(self.network, self.decisions)
        self.resolved |= manner | {
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or defaults.adjusted(rate, settings),
            "pass_tokens": settings.pass_tokens or tokens_per_pass(self.network),
        }
        self.facts: dict[str, Any] = {"path": self.reader.encoder.path, "kept_labels": kept}
        log.info(
            f"Model    {self.resolved['model']}: {self.network.num_parameters() / 1e6:.1f} M "
            f"parameters, {self.reader.encoder.path} batches, on {self.resolved['device']}"
        )

    def curriculum(self) -> tuple[list[Lesson], int]:
        """The main task's lessons, and how many inputs they come from."""
        return self.reader.adapter.lessons(self.reader, self.job), len(self.job.train)

    def objective(self) -> Summed:
        return self.reader.adapter.loss(self.reader, self.job)

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        with self.trainable():
            plan = self.plan()
            training = loop.expected_seconds(plan)
        selection = [example.input for example in self.job.selection] * plan.checks
        return training + reading_seconds(self.model.predict, [*scored, *selection])

    def fit(self, checkpoint: Path | None) -> Fitted:
        with self.trainable():
            state = loop.train(replace(self.plan(), checkpoint=checkpoint))
        facts = state.summary() | self.facts | {"parameters": self.network.num_parameters()}
        if self.further:
            facts["also"] = [task.facts() for task in self.further]
        chosen = state.chosen(self.batches.per_epoch) | {
            key: self.resolved[key] for key in ("lr", "batch_size")
        }
        return Fitted(self.model, state.history, facts, chosen, state.best_extra, state.seconds)

    @contextmanager
    def trainable(self) -> Iterator[None]:
        """The network in the form that is trained."""
        with restrained(self.network, self.job.settings), ExitStack() as stack:
            self.facts["trainable_parameters"] = trainable_count(self.whole)
            learns_words = self.network.get_input_embeddings().weight.requires_grad
            # Masked words reach every row of the table.
            if learns_words and self.reader.encoder.path == "packed" and not self.masked:
                lessons = self.lessons + [one for task in self.further for one in task.lessons]
                stack.enter_context(
                    only_reachable_rows(self.network, [one.sequence for one in lessons])
                )
            yield

    def plan(self) -> Plan:
        settings, rate = self.job.settings, self.resolved["lr"]
        schedule = schedule_named(settings.schedule, _WARM_UP)
        body = set(body_parameters(self.network).values())
        heads = [parameter for parameter in self.whole.parameters() if parameter not in body]
        head_rate = defaults.head_rate(rate, self.decisions)
        objectives: list[tuple[float, Summed]] = [(1.0, self.summed_loss)]
        objectives += [(task.further.weight, task.summed) for task in self.further]
        sources: list[Batches] = [self.batches, *(task.batches for task in self.further)]
        if self.masked:
            objectives.append((settings.aux_weight, self.masked.summed))
            sources.append(self.masked)
        return Plan(
            network=self.whole,
            loss=partial(joint_loss, objectives, self.network.device),
            batches=Joined(sources),
            groups=body_groups(self.network, settings, rate, schedule)
            + decay_groups(self.whole, head_rate, schedule, among=heads),
            length=self.length,
            seed=settings.seed,
            score=self._score if self.job.selection else None,
            watch=self.job.watch,
            pass_tokens=self.resolved["pass_tokens"],
            checkpoint_seconds=settings.checkpoint_seconds,
            log_to=settings.log_to,
        )

    def _score(self) -> tuple[float, list[Any]]:
        with summed_shares(told=not self._has_scored):
            predictions = self.model.predict([example.input for example in self.job.selection])
        self._has_scored = True
        return self.job.selection_score(predictions), predictions

    @staticmethod
    def load(folder: str, task: Task, decoding: Decoding, settings: LoadSettings) -> FinetunedModel:
        pretrained = Pretrained.open(folder, settings.trust_remote_code, ADAPTERS[task.name].writes)
        reader, fresh = open_reader(pretrained, stock_class(task.name), task, settings)
        if fresh:
            raise ValueError(f"it has no trained weights for {', '.join(sorted(fresh))}")
        if task.has_labels and pretrained.config.num_labels != len(decoding.labels):
            raise ValueError("its head does not match its labels")
        reader = replace(reader, logit_scale=stored_logit_scale(folder))
        return FinetunedModel(task, decoding, reader)
