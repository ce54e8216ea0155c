"""This module trains a head on the features of a frozen encoder, which reads each text once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.engine import loop
from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import to_device
from tmcli.engine.optimiser import decay_groups, schedule_named
from tmcli.engine.plan import Length, Plan
from tmcli.engine.pooling import log_mean_exp
from tmcli.methods.base import Fitted, Job, StoredModel
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.frozen_encoder import open_frozen
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.embeddings.linear_head import solve_linear_head
from tmcli.methods.transformer.embeddings.model import (
    EncoderWithHead,
    InputFeatures,
    features_for_head,
    input_features,
    run_head,
    window_sizes_of,
)
from tmcli.methods.transformer.embeddings.store import EmbeddingStore
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.long_texts.window_pooling import TEMPERATURE
from tmcli.methods.transformer.task_adapters.base import LogitAdapter
from tmcli.progress import Stopwatch, in_split, log, summed_shares
from tmcli.settings.fields import non_default
from tmcli.settings.method_options import GRADIENT_DESCENT_SETTINGS
from tmcli.settings.methods import FinetuneSettings
from tmcli.tasks.base import per_input

_EPOCHS = 10
_MIN_STEPS = 300
_BATCH_SIZE = 32
# The learning rate warms up over this share of the training.
_WARM_UP = 0.05
# These are the defaults of the heads that have hidden layers: the MLP and the BiLSTM.
_DEEP_LEARNING_RATE = 2e-3
_DEEP_DROPOUT = 0.3
# The mean number of windows in a text is measured on about this many training texts.
_SAMPLE_TEXTS = 200
# Long texts multiply a linear head's learning rate by at most this factor.
_MAX_WINDOW_FACTOR = 4
_MAX_LEARNING_RATE = 0.05
# With more feature values than this, mini-batch gradient descent converges sooner than L-BFGS.
_MAX_VALUES_TO_SOLVE = 1e8


@dataclass(frozen=True)
class _TrainingItem(InputFeatures):
    """A `_TrainingItem` holds the features of one training example together with its targets."""

    targets: np.ndarray


class Frozen:
    """The `frozen` method trains a linear, MLP or BiLSTM head on a frozen encoder's features.

    A linear head is solved to convergence. Gradient descent trains the other heads, and also a
    linear head if the data is very large or the user gives an option such as --lr.
    """

    def __init__(self, job: Job[FinetuneSettings]) -> None:
        self.job = job
        settings = job.settings
        self.encoder, self.features, self.resolved = open_frozen(job)
        self._is_solved = self._can_solve()
        if self._is_solved and job.task.spec.target == "number":
            # Ridge regression needs one row of features for each input, however long it is.
            options = replace(self.encoder.options, window_pooling="mean")
            self.encoder = replace(self.encoder, options=options)
            self.resolved["window_pooling"] = "mean"
        kind = features_for_head(settings.head, self.features)
        self.cache = FeatureCache(self.encoder, kind, EmbeddingStore.shared())
        if self._is_solved:
            del self.resolved["schedule"]
        else:
            self._resolve_gradient_descent()
        log.info(
            f"Model    {self.resolved['model']}: frozen, with a {settings.head} head, "
            f"{self.encoder.runner.path} batches, on {self.resolved['device']} in "
            f"{self.resolved['precision']}"
        )

    def _can_solve(self) -> bool:
        """Return whether the head is fitted by L-BFGS or ridge regression."""
        job = self.job
        settings = job.settings
        if settings.head != "linear" or non_default(settings, GRADIENT_DESCENT_SETTINGS):
            return False
        if settings.regulariser or job.task.spec.target == "number":
            return True
        if not settings.adapts_to_labels:
            return False
        # Only a solved head is cross-validated, so folds ask for it at any size.
        if job.folds:
            return True
        width = len(self.features.layers) * self.encoder.runner.model.config.hidden_size
        values = width * sum(map(len, job.training_targets()))
        return values <= _MAX_VALUES_TO_SOLVE

    def _resolve_gradient_descent(self) -> None:
        job = self.job
        settings = job.settings
        batch_size = settings.batch_size or _BATCH_SIZE
        per_epoch = math.ceil(len(job.train) / batch_size)
        self._default_steps = max(_EPOCHS * per_epoch, _MIN_STEPS)
        self.length = Length.of(settings, per_epoch, self._default_steps)
        learning_rate = _DEEP_LEARNING_RATE
        dropout = _DEEP_DROPOUT
        if settings.head == "linear":
            learning_rate = _linear_learning_rate(self.encoder, self.features.adapter, job)
            dropout = 0.0
        self.resolved |= {
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or learning_rate,
            "dropout": dropout if settings.dropout is None else settings.dropout,
        }

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        job = self.job
        inputs = [example.input for example in (*job.train, *job.selection)]
        encoding_seconds = self.cache.expected_seconds([*inputs, *scored])
        if self._is_solved:
            return encoding_seconds
        # Every batch takes about as long, so the trial encodes one batch and repeats it.
        sample = replace(job, train=job.train[: self.resolved["batch_size"]], selection=[])
        plan, _ = self._plan(sample, replace(self.cache, store=None))
        return encoding_seconds + loop.expected_seconds(plan)

    def fit(self, checkpoint: Path | None) -> Fitted:
        if not self._is_solved:
            return self._descend(checkpoint)
        fitted = solve_linear_head(self.job, self.cache)
        self.resolved |= fitted.chosen
        return fitted

    def _descend(self, checkpoint: Path | None) -> Fitted:
        """Train the head by mini-batch gradient descent."""
        with Stopwatch() as encoding:
            plan, model = self._plan(self.job, self.cache)
        state = loop.train(replace(plan, checkpoint=checkpoint))
        facts = state.summary() | model.parameter_counts()
        facts |= {"encoding_seconds": encoding.seconds, "default_steps": self._default_steps}
        chosen = state.chosen(plan.batches.per_epoch) | {"lr": self.resolved["lr"]}
        seconds = encoding.seconds + state.seconds
        return Fitted(model, state.history, facts, chosen, state.best_extra, seconds)

    def _plan(
        self, job: Job[FinetuneSettings], cache: FeatureCache
    ) -> tuple[Plan, EncoderWithHead]:
        """Encode the training and validation texts, and create an untrained head for the features.

        Return the `Plan` that configures the training loop, and the model that contains the head.
        """
        settings = job.settings
        resolved = self.resolved
        inputs = [example.input for example in job.train]
        with in_split("training"):
            features, sizes = cache.features(inputs)
        with in_split("validation"):
            selection = input_features(cache, [example.input for example in job.selection])
        windows = window_sizes_of(cache, inputs, sizes)
        items = [
            _TrainingItem(rows, window_sizes, targets)
            for rows, window_sizes, targets in zip(
                per_input(features, sizes), windows, job.training_targets(), strict=True
            )
        ]
        torch.manual_seed(settings.seed)
        head = Head(
            settings.head,
            features.shape[1],
            job.output_count,
            resolved["pooling"],
            resolved["dropout"],
        )
        head.standardise(features)
        start_at_priors(head.output, job)
        task_loss = TaskLoss(job, cache.encoder.runner.model.device)
        model = EncoderWithHead(
            job.task, job.decision_rule, cache, head.to(cache.encoder.runner.model.device)
        )

        def loss(part: Sequence[_TrainingItem], batch: Sequence[_TrainingItem]) -> Tensor:
            logits = run_head(head, part)
            if cache.extractor.adapter.pools:
                logits = log_mean_exp(logits, [len(item.windows) for item in part], TEMPERATURE)
            targets = to_device(np.concatenate([item.targets for item in part]), logits.device)
            return task_loss(logits, targets) / sum(len(item.targets) for item in batch)

        def score() -> tuple[float, list[Any]]:
            predictions = job.task.decode(model.logits_of(selection), job.decision_rule)
            return job.selection_score(predictions), predictions

        plan = Plan(
            network=head,
            loss=loss,
            batches=Shuffled(items, resolved["batch_size"], settings.seed),
            groups=decay_groups(head, resolved["lr"], schedule_named(settings.schedule, _WARM_UP)),
            length=self.length,
            seed=settings.seed,
            score=score if job.selection else None,
            watch=job.watch,
            pass_tokens=settings.pass_tokens,
            checkpoint_seconds=settings.checkpoint_seconds,
        )
        return plan, model

    @staticmethod
    def load(stored: StoredModel) -> EncoderWithHead:
        return EncoderWithHead.load(stored)


def _linear_learning_rate(encoder: TextEncoder, adapter: LogitAdapter, job: Job) -> float:
    """Return the default learning rate of a linear head on a frozen encoder.

    The rate grows with the mean number of windows into which the training texts are split, because
    the head must then also learn which window decides the label.
    """
    learning_rate = adapter.head_learning_rate(job)
    if not adapter.pools:
        return learning_rate
    sample = job.train[:: max(1, len(job.train) // _SAMPLE_TEXTS)]
    with summed_shares(warn=False):
        windows = len(adapter.encoding(encoder, [example.input for example in sample]).sequences)
    factor = min(windows / len(sample), _MAX_WINDOW_FACTOR)
    return round(min(learning_rate * factor, _MAX_LEARNING_RATE), 4)
