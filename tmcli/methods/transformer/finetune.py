"""Fine-tuning: the encoder and a stock head, saved as an ordinary `transformers` folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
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
from tmcli.methods.base import Fitted, Job, StoredModel
from tmcli.methods.transformer import defaults
from tmcli.methods.transformer.adapters import LOGIT_ADAPTERS, adapter_for, hf_model_class
from tmcli.methods.transformer.adapters.base import SummedLoss, TrainingItem
from tmcli.methods.transformer.auxiliary_tasks import (
    AuxiliaryHead,
    AuxiliaryMlm,
    batches_of,
    joint_loss,
)
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.freezing import body_groups, check_freezing, with_frozen_layers
from tmcli.methods.transformer.hf_heads import output_layer, with_head
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.setup import open_stored, reading_seconds, start_from
from tmcli.progress import log, summed_shares
from tmcli.runs.description import HF_HEAD, ModelDescription, describe_model
from tmcli.settings.methods import TransformerSettings
from tmcli.tasks.base import DecisionRule, Record, Task, per_input

_WARM_UP = 0.1


class FinetunedModel(TorchTransformer):
    """A `transformers` model with its own head for the task."""

    def __init__(self, task: Task, decision_rule: DecisionRule, encoder: TextEncoder) -> None:
        self.task = task
        self.decision_rule = decision_rule
        self._encoder = encoder
        self._adapter = adapter_for(task)

    @property
    def encoder(self) -> TextEncoder:
        return self._encoder

    @property
    def logit_scale(self) -> float:
        return self.encoder.logit_scale

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self._adapter.predict(self.encoder, inputs, self.task, self.decision_rule)

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self._adapter.predict_with_cuts(self.encoder, inputs, self.task, self.decision_rule)

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        return LOGIT_ADAPTERS[self.task.input_shape].input_logits(self.encoder, inputs)

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        adapter = LOGIT_ADAPTERS[self.task.input_shape]
        encoding = adapter.encoding(self.encoder, texts)
        rows = self.encoder.read(encoding.sequences, adapter.logits, "Predicting")
        return per_input(rows, encoding.counts)

    def describe(self) -> ModelDescription:
        return describe_model(
            self.task, self.decision_rule, "torch", HF_HEAD, **self.encoder.described()
        )

    def scale_logits(self, factor: float) -> None:
        for parameter in output_layer(self.encoder.runner.model).parameters():
            parameter.detach().mul_(factor)
        self._encoder = replace(self.encoder, logit_scale=self.logit_scale * factor)

    def save(self, folder: Path) -> None:
        self._adapter.before_saving(self.encoder)
        self.encoder.save(folder)


class Finetune:
    def __init__(self, job: Job[TransformerSettings]) -> None:
        self.job, settings = job, job.settings
        pretrained, self.resolved = start_from(job)
        self.adapter = adapter_for(job.task)
        encoder, kept = with_head(pretrained, job)
        usual = self.adapter.default_options(encoder, job)
        default_options = {
            key: usual[key] for key in usual if getattr(encoder.options, key) is None
        }
        self.encoder = replace(encoder, options=replace(encoder.options, **default_options))
        self.model = FinetunedModel(job.task, job.decision_rule, self.encoder)
        self.network = self.encoder.runner.model
        check_freezing(self.network, settings)
        self.training_items, inputs = self.main_training_items()
        self.summed_loss = self.objective()
        self._has_scored = False
        items = len(self.training_items) if settings.context == "sentence" else inputs
        batch_size = settings.batch_size or defaults.batch_size(items)
        self.batches = batches_of(
            self.encoder, self.training_items, items, batch_size, settings.seed
        )
        per_epoch = self.batches.per_epoch
        self.length = Length.of(settings, per_epoch, defaults.steps(items, per_epoch))
        self.decisions = sum(len(item.targets) for item in self.training_items)
        self.further = [
            AuxiliaryHead(further, self.encoder, number, batch_size)
            for number, further in enumerate(job.also, start=1)
        ]
        self.masked = (
            AuxiliaryMlm(pretrained, self.encoder, self.batches, len(job.also) + 1, settings.seed)
            if settings.aux_mlm
            else None
        )
        helpers = [helper.head for helper in (*self.further, self.masked) if helper]
        self.whole = nn.ModuleList([self.network, *helpers])
        if settings.dropout is not None:
            set_dropout(self.whole, settings.dropout)
        rate = defaults.rate(self.network, self.decisions)
        self.resolved |= default_options | {
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or defaults.adjusted(rate, settings),
            "pass_tokens": settings.pass_tokens or tokens_per_pass(self.network),
        }
        self.facts: dict[str, Any] = {"path": self.encoder.runner.path, "kept_labels": kept}
        log.info(
            f"Model    {self.resolved['model']}: {self.network.num_parameters() / 1e6:.1f} M "
            f"parameters, {self.encoder.runner.path} batches, on {self.resolved['device']}"
        )

    def main_training_items(self) -> tuple[list[TrainingItem], int]:
        """The main task's lessons, and how many inputs they come from."""
        return self.adapter.training_items(self.encoder, self.job), len(self.job.train)

    def objective(self) -> SummedLoss:
        return self.adapter.loss(self.encoder, self.job)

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
        with with_frozen_layers(self.network, self.job.settings), ExitStack() as stack:
            self.facts["trainable_parameters"] = trainable_count(self.whole)
            learns_words = self.network.get_input_embeddings().weight.requires_grad
            # Masked words reach every row of the table.
            if learns_words and self.encoder.runner.path == "packed" and not self.masked:
                training_items = self.training_items + [
                    one for task in self.further for one in task.training_items
                ]
                stack.enter_context(
                    only_reachable_rows(self.network, [one.sequence for one in training_items])
                )
            yield

    def plan(self) -> Plan:
        settings, rate = self.job.settings, self.resolved["lr"]
        schedule = schedule_named(settings.schedule, _WARM_UP)
        body = set(body_parameters(self.network).values())
        heads = [parameter for parameter in self.whole.parameters() if parameter not in body]
        head_rate = defaults.head_rate(rate, self.decisions)
        objectives: list[tuple[float, SummedLoss]] = [(1.0, self.summed_loss)]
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
    def load(stored: StoredModel) -> FinetunedModel:
        task, rule = stored.task, stored.decision_rule
        trusted = stored.settings.trust_remote_code
        pretrained = Pretrained.open(stored.folder, trusted, adapter_for(task).is_seq2seq)
        encoder, fresh = open_stored(pretrained, hf_model_class(task), stored)
        if fresh:
            raise ValueError(f"it has no trained weights for {', '.join(sorted(fresh))}")
        if task.spec.has_fixed_outputs and pretrained.config.num_labels != len(rule.outputs):
            raise ValueError("its head does not match its labels")
        return FinetunedModel(
            task, rule, replace(encoder, logit_scale=stored.description.logit_scale)
        )
