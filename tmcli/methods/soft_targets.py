"""This module computes a teacher's probabilities (soft targets), and the distillation loss."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tmcli.engine.checkpoints import load_or_compute
from tmcli.errors import InputError
from tmcli.methods.base import Job, LogitModel
from tmcli.methods.losses import TaskLoss
from tmcli.progress import Stopwatch
from tmcli.runs.folder import stage_checkpoint
from tmcli.settings.fields import non_default
from tmcli.settings.methods import DistillSettings
from tmcli.tasks.tagging.tag_decoding import iob2_logits

_NO_LABEL = -1


class SoftTargets:
    """`SoftTargets` runs the teacher on a job's texts, and gives any student's loss.

    The labelled and then the unlabelled texts, or their words for tagging, are numbered. The loss
    receives these row numbers in place of labels.
    """

    def __init__(self, job: Job[DistillSettings]) -> None:
        if job.teacher is None:
            raise ValueError("The job has no teacher.")
        self._job = job
        self.teacher: LogitModel = job.teacher
        description = self.teacher.describe()
        is_transformer = description.encoder.is_transformer
        can_be_copied = is_transformer and description.runtime == "torch"
        self.default_student = job.settings.teacher if can_be_copied else job.default_model
        """Without --model, the student starts from the teacher if that is a PyTorch transformer."""
        # A classical tagger's scores are not logits, so the student learns only its tags.
        self._gives_logits = job.task.gives_probabilities or is_transformer
        if not self._gives_logits and non_default(job.settings, ["temperature"]):
            raise InputError(
                "This teacher gives only tags, so --temperature does nothing. Drop it."
            )
        self.temperature = job.settings.temperature if self._gives_logits else 1.0
        self.inputs: Sequence[Any] = [*(example.input for example in job.train), *job.unlabeled]
        is_per_word = job.task.spec.is_per_word
        self.row_count = sum(map(len, self.inputs)) if is_per_word else len(self.inputs)
        known = np.concatenate(job.training_targets())
        padding = (0, self.row_count - len(known))
        self._gold = torch.tensor(np.pad(known, padding, constant_values=_NO_LABEL))
        # Timing a few steps needs no real probabilities.
        self._probabilities = torch.zeros(self.row_count, len(job.labels))
        self._class_weights = TaskLoss(job, self._gold.device).weights

    def to(self, device: torch.device) -> None:
        """Keep the targets on the student's device."""
        self._gold = self._gold.to(device)
        self._probabilities = self._probabilities.to(device)
        self._class_weights = TaskLoss(self._job, device).weights

    def run_teacher(self, checkpoint: Path | None) -> float:
        """Compute the teacher's probabilities, or restore them, and return the seconds it took."""
        output = load_or_compute(stage_checkpoint(checkpoint, "teacher"), self._teacher_output)
        self._probabilities = output["chances"].to(self._gold.device)
        return output["seconds"]

    def summed_loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        """Return the summed distillation loss of Hinton, Vinyals and Dean (2015).

        It mixes cross-entropy on the gold labels with cross-entropy on the teacher's probabilities.
        The second term is multiplied by the square of the softmax temperature, so that changing the
        temperature does not change the size of its gradient.
        """
        gold = self._gold[rows]
        by_class = self._class_weights
        soft = cross_entropy(
            logits / self.temperature, self._probabilities[rows], by_class, reduction="none"
        )
        hard = cross_entropy(logits, gold, by_class, ignore_index=_NO_LABEL, reduction="none")
        hard_share = (gold != _NO_LABEL) * self._job.settings.label_weight
        return (hard_share * hard + (1 - hard_share) * self.temperature**2 * soft).sum()

    def _teacher_output(self) -> dict[str, Any]:
        """Run the teacher on all the inputs, and return a dict of `chances` and `seconds`.

        `chances` holds the teacher's probabilities for the student's labels, with a row for each
        text or word. `seconds` is the time that the teacher took.
        """
        teacher = self.teacher
        predict = teacher.logits if self._gives_logits else teacher.predict
        with Stopwatch() as watch:
            outputs = predict(self.inputs)
        if self._gives_logits and teacher.task.spec.is_per_word:
            # Another tool's model may have learnt IOB1, and the student learns IOB2.
            outputs = [iob2_logits(logits, teacher.decision_rule) for logits in outputs]
        teacher_labels = np.array(teacher.decision_rule.labels)
        rows = np.concatenate([output for output in outputs if len(output)])
        if self._gives_logits:
            probabilities = (torch.from_numpy(rows).double() / self.temperature).softmax(dim=1)
        else:
            probabilities = torch.from_numpy(rows[:, None] == teacher_labels).double()
        # Labels are matched by name. Renormalising shares out the probability of the labels that
        # the student lacks.
        matches = torch.from_numpy(teacher_labels[:, None] == np.array(self._job.labels)).double()
        probabilities = probabilities @ matches
        probabilities = probabilities / probabilities.sum(dim=1, keepdim=True).clamp(min=1e-300)
        return {"chances": probabilities.float(), "seconds": watch.seconds}
