"""What one encoder is trained for at once: its task, further tasks, and masked words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.batches import Batches, ByWeight, Shuffled
from tmcli.engine.devices import to_device
from tmcli.engine.hf.encoders import Runner, runner_for
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded, windows_of
from tmcli.methods.base import AuxiliaryTask
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.transformer.adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.adapters.base import SummedLoss, TrainingItem
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.hf_heads import start_afresh
from tmcli.pretraining.masked_lm.masking import Masker, SegmentPair
from tmcli.pretraining.masked_lm.model import (
    SCORING_MASK_RATE,
    load_with_word_head,
    warn_of_new_head,
)


def joint_loss(
    objectives: Sequence[tuple[float, SummedLoss]],
    device: torch.device,
    part: Sequence[TrainingItem],
    batch: Sequence[TrainingItem],
) -> Tensor:
    """The part's share of the weighted sum of each objective's mean over the batch."""
    shares = []
    for number, (weight, summed) in enumerate(objectives):
        if own := [item for item in part if item.objective == number]:
            targets = to_device(np.concatenate([item.targets for item in own]), device)
            count = sum(len(item.targets) for item in batch if item.objective == number)
            shares.append(summed([item.sequence for item in own], targets) * (weight / count))
    return torch.stack(shares).sum()


def batches_of(
    encoder: TextEncoder, training_items: list[TrainingItem], inputs: int, size: int, seed: int
) -> Batches:
    """Documents are batched by their words: as many to a step as `size` sentences have."""
    if encoder.options.context == "sentence":
        return Shuffled(training_items, size, seed)
    return ByWeight(
        training_items, [len(item.targets) for item in training_items], -(-inputs // size), seed
    )


class AuxiliaryHead:
    """A linear head of its own on the shared encoder. It is dropped after training."""

    def __init__(
        self, further: AuxiliaryTask, shared: TextEncoder, objective: int, batch_size: int
    ) -> None:
        self.further, job, model = further, further.job, shared.runner.model
        options = shared.options
        if not job.task.spec.is_per_word:
            options = replace(options, context="sentence")
        self.encoder = replace(shared, options=options)
        self.adapter = LOGIT_ADAPTERS[job.task.input_shape]
        self.head = start_afresh(nn.Linear(model.config.hidden_size, len(job.labels))).to(
            model.device
        )
        start_at_priors(self.head, job)
        self._loss = TaskLoss(job, model.device)
        training_items = self.adapter.training_items(self.encoder, job)
        self.training_items = [replace(item, objective=objective) for item in training_items]
        seed = job.settings.seed + objective
        self.batches = batches_of(
            self.encoder, self.training_items, len(job.train), batch_size, seed
        )

    def summed(self, sequences: list[Encoded], targets: Tensor) -> Tensor:
        logits = self.adapter.training_logits(self._logits, self.encoder, sequences)
        return self._loss(logits, targets)

    def facts(self) -> dict[str, Any]:
        job, score = self.further.job, None
        if job.selection:
            encoding = self.adapter.encoding(
                self.encoder, [example.input for example in job.selection]
            )
            rows = self.encoder.read(encoding.sequences, self._logits, "Scoring")
            logits = self.adapter.decisions(rows, encoding.counts, self.encoder.options)
            score = job.selection_score(job.task.decode(logits, job.decision_rule))
        return {
            "data": self.further.name,
            "task": job.task.name,
            "weight": self.further.weight,
            "metric": job.task.headline_metric,
            "dev": score,
        }

    def _logits(self, runner: Runner, sequences: Sequence[Encoded]) -> Tensor:
        return self.head(runner.states(sequences))


class AuxiliaryMlm:
    """The starting model's head for masked words, on a masked copy of each batch."""

    def __init__(
        self, pretrained: Pretrained, shared: TextEncoder, main: Batches, objective: int, seed: int
    ) -> None:
        model = shared.runner.model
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
        self.summed = runner_for(self.head, shared.tokenizer).word_loss
        self._masker = Masker(shared.tokenizer, SCORING_MASK_RATE)
        self.per_epoch = main.per_epoch
        self._main = main
        self._objective = objective
        self._seed = seed

    def at(self, step: int) -> list[TrainingItem]:
        random = np.random.default_rng([self._seed, step, self._objective])
        batch: Sequence[Any] = self._main.at(step)
        windows = (window for item in batch for window in windows_of(item.sequence))
        texts = [window.ids[1:-1] for window in windows if len(window) > 2]
        masked_examples = (self._masker.masked_example(SegmentPair(ids), random) for ids in texts)
        return [TrainingItem(item.words, item.targets, self._objective) for item in masked_examples]
