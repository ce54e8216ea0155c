"""This module trains auxiliary tasks and masked language modelling (MLM) beside the main task.

All the objectives share one encoder, and their weighted losses are added up.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.batches import Batches, Shuffled, WeightBalancedBatches
from tmcli.engine.devices import to_device
from tmcli.engine.hf.encoders import Runner, runner_for
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded, windows_of
from tmcli.methods.base import AuxiliaryTask
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.finetuning.hf_heads import reinitialise
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.task_adapters.base import SummedLoss, TrainingItem
from tmcli.pretraining.masked_lm.masking import Masker, SegmentPair
from tmcli.pretraining.masked_lm.model import (
    SCORING_MASK_RATE,
    load_with_mlm_head,
    warn_of_new_head,
)


def joint_loss(
    objectives: Sequence[tuple[float, SummedLoss]],
    device: torch.device,
    part: Sequence[TrainingItem],
    batch: Sequence[TrainingItem],
) -> Tensor:
    """Return the contribution of `part`, a micro-batch, to the multi-task loss of the whole batch.

    That loss is the weighted sum of each objective's mean loss. An objective is the main task, an
    auxiliary task or masked language modelling. `objectives` holds each one's weight, and a
    function that returns its loss summed over the targets.
    """
    shares = []
    for objective, (weight, summed_loss) in enumerate(objectives):
        items = [item for item in part if item.objective == objective]
        if items:
            targets = to_device(np.concatenate([item.targets for item in items]), device)
            count = sum(len(item.targets) for item in batch if item.objective == objective)
            shares.append(
                summed_loss([item.sequence for item in items], targets) * (weight / count)
            )
    return torch.stack(shares).sum()


def training_batches(
    encoder: TextEncoder,
    training_items: list[TrainingItem],
    input_count: int,
    batch_size: int,
    seed: int,
) -> Batches:
    """Return shuffled batches of `training_items`, the tokenized form of `input_count` examples.

    A batch normally has `batch_size` items. With `--context document`, a tagger reads neighbouring
    sentences together, so one item may hold many examples. Each batch then gets about as many words
    to tag as `batch_size` average sentences have.
    """
    if encoder.options.context == "sentence":
        return Shuffled(training_items, batch_size, seed)
    word_counts = [len(item.targets) for item in training_items]
    return WeightBalancedBatches(
        training_items, word_counts, math.ceil(input_count / batch_size), seed
    )


class AuxiliaryHead:
    """An `AuxiliaryHead` trains a linear head for one auxiliary task on the shared encoder.

    The head is discarded after training.
    """

    def __init__(
        self, auxiliary_task: AuxiliaryTask, shared: TextEncoder, objective: int, batch_size: int
    ) -> None:
        self.auxiliary_task = auxiliary_task
        self.weight = auxiliary_task.weight
        job = auxiliary_task.job
        model = shared.runner.model
        options = shared.options
        if not job.task.spec.is_per_word:
            options = replace(options, context="sentence")
        self.encoder = replace(shared, options=options)
        self.adapter = LOGIT_ADAPTERS[job.task.input_shape]
        head = nn.Linear(model.config.hidden_size, len(job.labels))
        self.head = reinitialise(head).to(model.device)
        start_at_priors(self.head, job)
        self._loss = TaskLoss(job, model.device)
        training_items = self.adapter.training_items(self.encoder, job)
        self.training_items = [replace(item, objective=objective) for item in training_items]
        seed = job.settings.seed + objective
        self.batches = training_batches(
            self.encoder, self.training_items, len(job.train), batch_size, seed
        )

    def summed_loss(self, sequences: list[Encoded], targets: Tensor) -> Tensor:
        """Return the auxiliary task's loss, summed over the targets of the sequences."""
        logits = self.adapter.training_logits(self._logits, self.encoder, sequences)
        return self._loss(logits, targets)

    def facts(self) -> dict[str, Any]:
        """Return the auxiliary task's name, weight, metric and validation score, for `run.json`."""
        job = self.auxiliary_task.job
        score = None
        if job.selection:
            encoding = self.adapter.encoding(
                self.encoder, [example.input for example in job.selection]
            )
            rows = self.encoder.read(encoding.sequences, self._logits, "Scoring")
            logits = self.adapter.logits_per_input(rows, encoding.counts, self.encoder.options)
            score = job.selection_score(job.task.decode(logits, job.decision_rule))
        return {
            "data": self.auxiliary_task.name,
            "task": job.task.name,
            "weight": self.weight,
            "metric": job.task.headline_metric,
            "dev": score,
        }

    def _logits(self, runner: Runner, sequences: Sequence[Encoded]) -> Tensor:
        return self.head(runner.states(sequences))


class AuxiliaryMlm:
    """`AuxiliaryMlm` adds a masked language modelling loss on a masked copy of each training batch.

    It uses the pretrained model's MLM head, on the encoder that is being fine-tuned.
    """

    def __init__(
        self, pretrained: Pretrained, shared: TextEncoder, main: Batches, objective: int, seed: int
    ) -> None:
        model = shared.runner.model
        self.head, untrained = load_with_mlm_head(pretrained, model.device)
        warn_of_new_head(pretrained.source, untrained)
        rows = model.get_input_embeddings().num_embeddings
        if rows > self.head.get_input_embeddings().num_embeddings:
            # The training text added symbols to the vocabulary.
            self.head.resize_token_embeddings(rows, mean_resizing=False)
        decoder = self.head.get_output_embeddings()
        if decoder.weight is self.head.get_input_embeddings().weight:
            decoder.weight = model.get_input_embeddings().weight
        setattr(self.head, self.head.base_model_prefix, model.base_model)
        self.summed_loss = runner_for(self.head, shared.tokenizer).word_loss
        self._masker = Masker(shared.tokenizer, SCORING_MASK_RATE)
        self.per_epoch = main.per_epoch
        self._main = main
        self._objective = objective
        self._seed = seed

    def at(self, step: int) -> list[TrainingItem]:
        """Return masked copies of the texts in the main task's batch for training step `step`."""
        random = np.random.default_rng([self._seed, step, self._objective])
        batch: Sequence[Any] = self._main.at(step)
        windows = (window for item in batch for window in windows_of(item.sequence))
        texts = [window.ids[1:-1] for window in windows if len(window) > 2]
        masked_examples = (self._masker.masked_example(SegmentPair(ids), random) for ids in texts)
        return [TrainingItem(item.words, item.targets, self._objective) for item in masked_examples]
