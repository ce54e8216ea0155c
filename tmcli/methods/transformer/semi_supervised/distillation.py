"""This module implements knowledge distillation: a student learns a teacher's probabilities.

The student is fine-tuned on both labelled and unlabelled texts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tmcli.engine.checkpoints import load_or_compute
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError
from tmcli.methods.base import Fitted, Job, LogitModel
from tmcli.methods.losses import TaskLoss
from tmcli.methods.transformer.finetune import Finetune
from tmcli.methods.transformer.setup import estimate_seconds
from tmcli.methods.transformer.task_adapters.base import LogitAdapter, SummedLoss, TrainingItem
from tmcli.progress import Stopwatch
from tmcli.runs.folder import stage_checkpoint
from tmcli.settings.fields import non_default
from tmcli.settings.methods import DistillSettings
from tmcli.tasks.tag_decoding import iob2_logits

_NO_LABEL = -1
# By default, the student keeps a third of the layers.
_LAYER_DIVISOR = 3


class Distill(Finetune):
    """The `distill` method fine-tunes a student transformer to match a teacher's probabilities.

    The training texts, or their words for tagging, are numbered, and the loss receives these
    numbers in place of labels. For number i, the true label is `self.gold[i]` and the teacher's
    probabilities are `self.probabilities[i]`.
    """

    job: Job[DistillSettings]
    adapter: LogitAdapter
    takes_pair_encoding = False
    learns_from_labels_alone = False

    def __init__(self, job: Job[DistillSettings]) -> None:
        if job.teacher is None:
            raise ValueError("The job has no teacher.")
        self.teacher: LogitModel = job.teacher
        # A classical tagger's scores are not logits, so the student learns only its tags.
        self.gives_logits = job.task.gives_probabilities or _is_transformer(job.teacher)
        if not self.gives_logits and non_default(job.settings, ["temperature"]):
            raise InputError(
                "This teacher gives only tags, so --temperature does nothing. Drop it."
            )
        self.temperature = job.settings.temperature if self.gives_logits else 1.0
        self.inputs = [*(example.input for example in job.train), *job.unlabeled]
        settings = _with_student(job, job.teacher)
        super().__init__(replace(job, settings=settings))
        self.resolved |= {"keep_layers": settings.keep_layers, "temperature": self.temperature}

    def main_training_items(self) -> tuple[list[TrainingItem], int]:
        job = self.job
        device = self.network.device
        count = len(self.inputs) if self.adapter.pools else sum(map(len, self.inputs))
        known = np.concatenate(job.training_targets())
        self.gold = torch.tensor(np.pad(known, (0, count - len(known)), constant_values=_NO_LABEL))
        self.gold = self.gold.to(device)
        self.probabilities = torch.zeros(count, len(job.labels), device=device)
        items = self.adapter.training_items_for(self.encoder, self.inputs, np.arange(count))
        return items, len(self.inputs)

    def objective(self) -> SummedLoss:
        return partial(self._summed_loss, TaskLoss(self.job, self.network.device).weights)

    def _summed_loss(
        self, class_weights: Tensor | None, sequences: list[Encoded], targets: Tensor
    ) -> Tensor:
        """Return the summed distillation loss of Hinton, Vinyals and Dean (2015).

        It mixes cross-entropy on the gold labels with cross-entropy on the teacher's probabilities.
        The second term is multiplied by the square of the softmax temperature, so that changing the
        temperature does not change the size of its gradient. `targets` holds row indices into
        `self.gold` and `self.probabilities`.
        """
        settings = self.job.settings
        gold = self.gold[targets]
        adapter = self.adapter
        logits = adapter.training_logits(adapter.logits, self.encoder, sequences)
        soft = cross_entropy(
            logits / self.temperature, self.probabilities[targets], class_weights, reduction="none"
        )
        hard = cross_entropy(logits, gold, class_weights, ignore_index=_NO_LABEL, reduction="none")
        weights = (gold != _NO_LABEL) * settings.label_weight
        return (weights * hard + (1 - weights) * self.temperature**2 * soft).sum()

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        return super().expected_seconds(scored) + estimate_seconds(self.teacher.logits, self.inputs)

    def fit(self, checkpoint: Path | None) -> Fitted:
        teacher_output = load_or_compute(
            stage_checkpoint(checkpoint, "teacher"), self._teacher_probabilities
        )
        self.probabilities = teacher_output["chances"].to(self.network.device)
        fitted = super().fit(checkpoint)
        return replace(fitted, seconds=(fitted.seconds or 0.0) + teacher_output["seconds"])

    def _teacher_probabilities(self) -> dict[str, Any]:
        """Run the teacher on all the inputs, and return a dict of `chances` and `seconds`.

        `chances` holds the teacher's probabilities for the student's labels, with a row for each
        text or word. `seconds` is the time that the teacher took.
        """
        teacher = self.teacher
        run_teacher = teacher.logits if self.gives_logits else teacher.predict
        with Stopwatch() as watch:
            outputs = run_teacher(self.inputs)
        if self.gives_logits and teacher.task.spec.is_per_word:
            # Another tool's model may have learnt IOB1, and the student learns IOB2.
            outputs = [iob2_logits(logits, teacher.decision_rule) for logits in outputs]
        teacher_labels = np.array(teacher.decision_rule.labels)
        rows = np.concatenate([output for output in outputs if len(output)])
        if self.gives_logits:
            probabilities = (torch.from_numpy(rows).double() / self.temperature).softmax(dim=1)
        else:
            probabilities = torch.from_numpy(rows[:, None] == teacher_labels).double()
        # Labels are matched by name. Renormalising shares out the probability of the labels that
        # the student lacks.
        matches = torch.from_numpy(teacher_labels[:, None] == np.array(self.job.labels)).double()
        probabilities = probabilities @ matches
        probabilities = probabilities / probabilities.sum(dim=1, keepdim=True).clamp(min=1e-300)
        return {"chances": probabilities.float(), "seconds": watch.seconds}


def _is_transformer(teacher: LogitModel) -> bool:
    return teacher.describe().encoder.is_transformer


def _with_student(job: Job[DistillSettings], teacher: LogitModel) -> DistillSettings:
    """Return the settings with a default student model filled in, unless --model names one.

    The default student is a copy of the teacher with only its first layers: --keep-layers of them,
    or else a third (4 of 12). A teacher that is not a PyTorch transformer cannot be copied, so the
    layers then come from the task's default pretrained model.
    """
    settings = job.settings
    if settings.model:
        return settings
    can_reuse_teacher = _is_transformer(teacher) and teacher.describe().runtime == "torch"
    model = settings.teacher if can_reuse_teacher else job.default_model
    depth = Pretrained.open(model, settings.trust_remote_code).config.num_hidden_layers
    layers = settings.keep_layers or max(1, depth // _LAYER_DIVISOR)
    return replace(settings, model=model, keep_layers=layers)
