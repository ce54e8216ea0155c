"""Distillation: fine-tuning on a teacher's probabilities, for texts with and without labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tmcli.engine.checkpoints import kept_or_made
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError
from tmcli.methods.base import Fitted, Job, LogitModel
from tmcli.methods.losses import TaskLoss
from tmcli.methods.transformer.adapters import adapter_for
from tmcli.methods.transformer.adapters.base import LogitAdapter, SummedLoss, TrainingItem
from tmcli.methods.transformer.finetune import Finetune
from tmcli.methods.transformer.setup import reading_seconds
from tmcli.progress import Stopwatch
from tmcli.runs.folder import stage_checkpoint
from tmcli.settings.fields import non_default
from tmcli.settings.methods import DistillSettings
from tmcli.tasks.tag_decoding import iob2_logits

_NO_LABEL = -1
_SHARE_OF_LAYERS = 3


class Distill(Finetune):
    """A lesson's targets are the numbers of its decisions, in the tables of labels and chances."""

    job: Job[DistillSettings]
    adapter: LogitAdapter

    def __init__(self, job: Job[DistillSettings]) -> None:
        if job.teacher is None:
            raise ValueError("The job has no teacher.")
        self.teacher: LogitModel = job.teacher
        # A classical tagger's scores are no logits, so only its tags are taught.
        self.gives_logits = job.task.gives_probabilities or _is_transformer(job.teacher)
        if not self.gives_logits and non_default(job.settings, ["temperature"]):
            raise InputError(
                "This teacher gives only tags, so --temperature does nothing. Drop it."
            )
        self.temperature = job.settings.temperature if self.gives_logits else 1.0
        self.inputs = [*(example.input for example in job.train), *job.unlabeled]
        settings = _with_student(job.settings, job.teacher)
        super().__init__(replace(job, settings=settings))
        self.resolved |= {"keep_layers": settings.keep_layers, "temperature": self.temperature}

    def main_training_items(self) -> tuple[list[TrainingItem], int]:
        job, device = self.job, self.network.device
        count = len(self.inputs) if self.adapter.pools else sum(map(len, self.inputs))
        known = np.concatenate(job.training_targets())
        self.gold = torch.tensor(np.pad(known, (0, count - len(known)), constant_values=_NO_LABEL))
        self.gold = self.gold.to(device)
        self.probabilities = torch.zeros(count, len(job.labels), device=device)
        return self.adapter.training_items_of(self.encoder, self.inputs, np.arange(count)), len(
            self.inputs
        )

    def objective(self) -> SummedLoss:
        return partial(self._summed_loss, TaskLoss(self.job, self.network.device).weights)

    def _summed_loss(
        self, by_class: Tensor | None, sequences: list[Encoded], targets: Tensor
    ) -> Tensor:
        """Hinton, Vinyals and Dean's (2015). The square keeps the soft part's gradient to scale."""
        settings, gold = self.job.settings, self.gold[targets]
        adapter = self.adapter
        logits = adapter.training_logits(adapter.logits, self.encoder, sequences)
        soft = cross_entropy(
            logits / self.temperature, self.probabilities[targets], by_class, reduction="none"
        )
        hard = cross_entropy(logits, gold, by_class, ignore_index=_NO_LABEL, reduction="none")
        weights = (gold != _NO_LABEL) * settings.label_weight
        return (weights * hard + (1 - weights) * self.temperature**2 * soft).sum()

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        return super().expected_seconds(scored) + reading_seconds(self.teacher.logits, self.inputs)

    def fit(self, checkpoint: Path | None) -> Fitted:
        taught = kept_or_made(stage_checkpoint(checkpoint, "teacher"), self._ask_teacher)
        self.probabilities = taught["chances"].to(self.network.device)
        fitted = super().fit(checkpoint)
        return replace(fitted, seconds=(fitted.seconds or 0.0) + taught["seconds"])

    def _ask_teacher(self) -> dict[str, Any]:
        teacher = self.teacher
        with Stopwatch() as watch:
            said = (teacher.logits if self.gives_logits else teacher.predict)(self.inputs)
        if self.gives_logits and teacher.task.spec.is_per_word:
            # A teacher from elsewhere may have learnt IOB1, and the student learns IOB2.
            said = [iob2_logits(own, teacher.decision_rule) for own in said]
        theirs = np.array(teacher.decision_rule.labels)
        rows = np.concatenate([own for own in said if len(own)])
        if self.gives_logits:
            probabilities = (torch.from_numpy(rows).double() / self.temperature).softmax(dim=1)
        else:
            probabilities = torch.from_numpy(rows[:, None] == theirs).double()
        # By name. What the teacher gives to labels that the student lacks is shared out.
        ours = (
            probabilities @ torch.from_numpy(theirs[:, None] == np.array(self.job.labels)).double()
        )
        ours = ours / ours.sum(dim=1, keepdim=True).clamp(min=1e-300)
        return {"chances": ours.float(), "seconds": watch.seconds}


def _is_transformer(teacher: LogitModel) -> bool:
    return teacher.describe().encoder.is_transformer


def _with_student(settings: DistillSettings, teacher: LogitModel) -> DistillSettings:
    """Unless one is named: the teacher's lowest layers, or the default encoder's."""
    if settings.model:
        return settings
    can_be_cut = _is_transformer(teacher) and teacher.describe().runtime == "torch"
    model = settings.teacher if can_be_cut else adapter_for(teacher.task).default_model
    depth = Pretrained.open(model, settings.trust_remote_code).config.num_hidden_layers
    layers = settings.keep_layers or max(1, depth // _SHARE_OF_LAYERS)
    return replace(settings, model=model, keep_layers=layers)
