"""What one encoder is trained for at once: its task, further tasks, and masked words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.batches import Batches, ByWeight, Shuffled
from tmcli.engine.devices import to_device
from tmcli.engine.hf.encoders import Encoder, encoder_for
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded, windows_of
from tmcli.methods.base import Further
from tmcli.methods.losses import LabelLoss, start_at_priors
from tmcli.methods.transformer.adapters import ADAPTERS
from tmcli.methods.transformer.adapters.base import Lesson, Summed
from tmcli.methods.transformer.encoder import Reader
from tmcli.methods.transformer.hf_heads import start_afresh
from tmcli.pretraining.masked_lm.masking import Masker, Pair
from tmcli.pretraining.masked_lm.model import (
    SCORING_MASK_RATE,
    load_with_word_head,
    warn_of_new_head,
)


def joint_loss(
    objectives: Sequence[tuple[float, Summed]],
    device: torch.device,
    part: Sequence[Lesson],
    batch: Sequence[Lesson],
) -> Tensor:
    """The part's share of the weighted sum of each objective's mean over the batch."""
    shares = []
    for number, (weight, summed) in enumerate(objectives):
        if own := [lesson for lesson in part if lesson.objective == number]:
            targets = to_device(np.concatenate([lesson.targets for lesson in own]), device)
            count = sum(len(lesson.targets) for lesson in batch if lesson.objective == number)
            shares.append(summed([lesson.sequence for lesson in own], targets) * (weight / count))
    return torch.stack(shares).sum()


def batches_of(reader: Reader, lessons: list[Lesson], inputs: int, size: int, seed: int) -> Batches:
    """Documents are batched by their words: as many to a step as `size` sentences have."""
    if reader.reach.context == "sentence":
        return Shuffled(lessons, size, seed)
    return ByWeight(lessons, [len(lesson.targets) for lesson in lessons], -(-inputs // size), seed)


class FurtherTask:
    """A linear head of its own on the shared encoder. It is dropped after training."""

    def __init__(self, further: Further, shared: Reader, objective: int, batch_size: int) -> None:
        self.further, job, model = further, further.job, shared.encoder.model
        reach = shared.reach
        if job.task.name != "tagging":
            reach = replace(reach, context="sentence")
        self.reader = replace(shared, adapter=ADAPTERS[job.task.name], reach=reach)
        self.head = start_afresh(nn.Linear(model.config.hidden_size, len(job.labels))).to(
            model.device
        )
        start_at_priors(self.head, job)
        self._loss = LabelLoss(job, model.device)
        lessons = self.reader.adapter.lessons(self.reader, job)
        self.lessons = [replace(lesson, objective=objective) for lesson in lessons]
        seed = job.settings.seed + objective
        self.batches = batches_of(self.reader, self.lessons, len(job.train), batch_size, seed)

    def summed(self, sequences: list[Encoded], targets: Tensor) -> Tensor:
        logits = self.reader.adapter.training_logits(self._logits, self.reader, sequences)
        return self._loss(logits, targets)

    def facts(self) -> dict[str, Any]:
        job, score = self.further.job, None
        if job.selection:
            encoding = self.reader.encode([example.input for example in job.selection])
            rows = self.reader.read(encoding.sequences, self._logits, "Scoring")
            logits = self.reader.adapter.decisions(rows, encoding.picks, self.reader.reach)
            score = job.selection_score(job.task.decode(logits, job.decoding))
        return {
            "data": self.further.name,
            "task": job.task.name,
            "weight": self.further.weight,
            "metric": job.task.headline_metric,
            "dev": score,
        }

    def _logits(self, encoder: Encoder, sequences: Sequence[Encoded]) -> Tensor:
        return self.head(encoder.states(sequences))


class MaskedWords:
    """The starting model's head for masked words, on a masked copy of each batch."""

    def __init__(
        self, pretrained: Pretrained, shared: Reader, main: Batches, objective: int, seed: int
    ) -> None:
        model = shared.encoder.model
        self.head, fresh = load_with_word_head(pretrained, model.device)
        warn_of_new_head(pretrained.source, fresh)
        rows = model.get_input_embeddings().num_embeddings
        if rows > self.head.get_input_embeddings().num_embeddings:
            # The training text added symbols to the vocabulary.
            self.head.resize_token_embeddings(rows, mean_resizing=False)
        decoder = self.head.get_output_embeddings()
        if decoder.weight is self.head.get_input_embeddings().weight:
            decoder.weight = model.get_input_embeddings().weight
        setattr(self.head, self.head.base_model_prefix, model.base_model)
        self.summed = encoder_for(self.head, shared.tokenizer).word_loss
        self._masker = Masker(shared.tokenizer, SCORING_MASK_RATE)
        self.per_epoch = main.per_epoch
        self._main = main
        self._objective = objective
        self._seed = seed

    def at(self, step: int) -> list[Lesson]:
        random = np.random.default_rng([self._seed, step, self._objective])
        batch: Sequence[Any] = self._main.at(step)
        windows = (window for lesson in batch for window in windows_of(lesson.sequence))
        texts = [window.ids[1:-1] for window in windows if len(window) > 2]
        exercises = (self._masker.exercise(Pair(ids), random) for ids in texts)
        return [Lesson(item.words, item.targets, self._objective) for item in exercises]
