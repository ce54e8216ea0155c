"""This module implements knowledge distillation: a student learns a teacher's probabilities.

The student is fine-tuned on both labelled and unlabelled texts.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Fitted, Job
from tmcli.methods.soft_targets import SoftTargets
from tmcli.methods.transformer.finetuning.finetune import Finetune
from tmcli.methods.transformer.setup import estimate_seconds
from tmcli.methods.transformer.task_adapters.base import LogitAdapter, SummedLoss, TrainingItem
from tmcli.settings.methods import DistillSettings

# By default, the student keeps a third of the layers.
_LAYER_DIVISOR = 3


class Distill(Finetune):
    """The `distill` method fine-tunes a student transformer to match a teacher's probabilities."""

    job: Job[DistillSettings]
    adapter: LogitAdapter
    takes_pair_encoding = False
    learns_from_labels_alone = False

    def __init__(self, job: Job[DistillSettings]) -> None:
        self.soft_targets = SoftTargets(job)
        settings = _with_student(job.settings, self.soft_targets.default_student)
        super().__init__(replace(job, settings=settings))
        self.resolved["keep_layers"] = settings.keep_layers
        self.resolved["temperature"] = self.soft_targets.temperature

    def main_training_items(self) -> tuple[list[TrainingItem], int]:
        soft_targets = self.soft_targets
        soft_targets.to(self.network.device)
        rows = np.arange(soft_targets.row_count)
        items = self.adapter.training_items_for(self.encoder, soft_targets.inputs, rows)
        return items, len(soft_targets.inputs)

    def objective(self) -> SummedLoss:
        return self._summed_loss

    def _summed_loss(self, sequences: list[Encoded], targets: Tensor) -> Tensor:
        logits = self.adapter.training_logits(self.adapter.logits, self.encoder, sequences)
        return self.soft_targets.summed_loss(logits, targets)

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        teacher_seconds = estimate_seconds(
            self.soft_targets.teacher.logits, self.soft_targets.inputs
        )
        return super().expected_seconds(scored) + teacher_seconds

    def fit(self, checkpoint: Path | None) -> Fitted:
        teacher_seconds = self.soft_targets.run_teacher(checkpoint)
        fitted = super().fit(checkpoint)
        return replace(fitted, seconds=(fitted.seconds or 0.0) + teacher_seconds)


def _with_student(settings: DistillSettings, model: str) -> DistillSettings:
    """Return the settings with the first layers of `model` as the student, unless --model is given.

    It keeps --keep-layers of them, or else a third (4 of 12).
    """
    if settings.model:
        return settings
    depth = Pretrained.open(model, settings.trust_remote_code).config.num_hidden_layers
    layers = settings.keep_layers or max(1, depth // _LAYER_DIVISOR)
    return replace(settings, model=model, keep_layers=layers)
