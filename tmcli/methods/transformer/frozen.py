"""This module trains a head on the features of a frozen encoder, which reads each text once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import Tensor
from transformers import AutoModel

from tmcli.engine import loop
from tmcli.engine.batches import Shuffled, split_into_micro_batches
from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import to_device
from tmcli.engine.hf.layers import trainable_count
from tmcli.engine.hf.loading import ENCODER_FOLDER, Pretrained
from tmcli.engine.optimiser import decay_groups, schedule_named
from tmcli.engine.plan import Length, Plan
from tmcli.engine.pooling import log_mean_exp
from tmcli.methods.base import Fitted, Job, StoredModel
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.long_texts.window_pooling import TEMPERATURE
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.setup import (
    estimate_seconds,
    open_for_training,
    open_pretrained,
    open_stored,
)
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.task_adapters.base import LogitAdapter
from tmcli.progress import Stopwatch, log, summed_shares
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.model_options import PairEncoding
from tmcli.tasks.base import Record, Task, per_input
from tmcli.tasks.decision_rule import DecisionRule

_HEAD_FILE = "head.safetensors"
_EPOCHS = 10
_MIN_STEPS = 300
_BATCH_SIZE = 32
# The learning rate warms up over this share of the training.
_WARM_UP = 0.05
# These are the defaults of the heads that have hidden layers: the MLP and the BiLSTM.
_DEEP_LEARNING_RATE = 2e-3
_DEEP_DROPOUT = 0.3
_ROWS_AT_ONCE = 8192
# The mean number of windows in a text is measured on about this many training texts.
_SAMPLE_TEXTS = 200
# Long texts multiply a linear head's learning rate by at most this factor.
_MAX_WINDOW_FACTOR = 4
_MAX_LEARNING_RATE = 0.05


@dataclass(frozen=True)
class _InputFeatures:
    """`_InputFeatures` holds the vectors that a frozen encoder computed for one input.

    `rows` is an array of shape (vectors, feature size), with a vector for each token, word or
    window (chunk of a long text), or a single vector for the whole input.
    """

    rows: np.ndarray
    windows: list[int]
    """These are the numbers of vectors in `rows` from each window (chunk) of the text.

    For example, `[128, 40]` makes the head read the first 128 and the last 40 vectors separately.
    """

    def __len__(self) -> int:
        return len(self.rows)


class EncoderWithHead(TorchTransformer):
    """An `EncoderWithHead` is a transformer with a separate linear, MLP or BiLSTM head.

    The encoder was frozen in training, or fine-tuned as a bi-encoder.
    """

    def __init__(
        self,
        task: Task,
        decision_rule: DecisionRule,
        cache: FeatureCache,
        head: Head,
        logit_scale: float = 1.0,
    ) -> None:
        self.task = task
        self.decision_rule = decision_rule
        self.cache = cache
        self.head = head
        self.adapter = cache.kind.adapter
        self._logit_scale = logit_scale

    @property
    def logit_scale(self) -> float:
        return self._logit_scale

    def networks(self) -> list[torch.nn.Module]:
        return [self.encoder.runner.model, self.head]

    def describe(self) -> ModelDescription:
        return describe_model(
            self.task,
            self.decision_rule,
            "torch",
            self.head.kind,
            folder=ENCODER_FOLDER,
            layers=self.cache.kind.layers,
            pooling=self.head.pooling,
            **self.encoder.described(),
        )

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decision_rule)

    def predict_with_truncation(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self.predict(inputs), self.adapter.truncation_flags(
            inputs, self.fast_tokenizer, self.options
        )

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        return self.logits_of(_input_features(self.cache, inputs))

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        return per_input(*self._head_logits(_input_features(self.cache, texts)))

    def logits_of(self, features: list[_InputFeatures]) -> list[np.ndarray]:
        """Return an array of logits for each input, from the encoder's precomputed `features`.

        Its shape is (1, labels) for a text or a pair, and (words, labels) for a sentence to tag.
        """
        rows, sizes = self._head_logits(features)
        return self.adapter.logits_per_input(rows, sizes, self.encoder.options, self.logit_scale)

    @torch.inference_mode()
    def _head_logits(self, features: list[_InputFeatures]) -> tuple[np.ndarray, list[int]]:
        """Run the head on `features`, and return the stacked logits and each input's row count.

        The logits have a row for each word to tag, or for each window (chunk) of a text.
        """
        self.head.eval()
        blocks = [np.empty((0, len(self.decision_rule.outputs)), np.float32)]
        for part in split_into_micro_batches(features, _ROWS_AT_ONCE):
            if any(map(len, part)):
                blocks.append(_forward(self.head, part).cpu().numpy())
        if self.adapter.pools:
            return np.concatenate(blocks), [len(item.windows) for item in features]
        return np.concatenate(blocks), [len(item) for item in features]

    @property
    def encoder(self) -> TextEncoder:
        return self.cache.encoder

    def scale_logits(self, factor: float) -> None:
        for parameter in self.head.output.parameters():
            parameter.detach().mul_(factor)
        self._logit_scale *= factor

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / ENCODER_FOLDER)
        save_weights(self.head, folder / _HEAD_FILE)


@dataclass(frozen=True)
class _TrainingItem(_InputFeatures):
    """A `_TrainingItem` holds the features of one training example together with its targets."""

    targets: np.ndarray


class Frozen:
    """The `frozen` method trains a linear, MLP or BiLSTM head on a frozen encoder's features."""

    def __init__(self, job: Job[FinetuneSettings]) -> None:
        self.job = job
        settings = job.settings
        pretrained, self.resolved = open_pretrained(job)
        if settings.keep_layers:
            pretrained.keep_layers(settings.keep_layers)
        encoder, _ = open_for_training(pretrained, AutoModel, job)
        if job.task.input_shape == "pair":
            default: PairEncoding = "joint" if settings.head == "bilstm" else "separate"
            options = replace(encoder.options, pair_encoding=settings.pair_encoding or default)
            encoder = replace(encoder, options=options)
            self.resolved["pair_encoding"] = options.pair_encoding
        self.encoder = encoder
        adapter = LOGIT_ADAPTERS[job.task.input_shape]
        self.features = EncoderFeatures.chosen(encoder, adapter, settings.layers, settings.pooling)
        self.cache = FeatureCache(
            encoder, _features_for_head(settings.head, self.features), job.cache
        )
        batch_size = settings.batch_size or _BATCH_SIZE
        is_linear = settings.head == "linear"
        per_epoch = math.ceil(len(job.train) / batch_size)
        self.length = Length.of(settings, per_epoch, max(_EPOCHS * per_epoch, _MIN_STEPS))
        learning_rate = (
            _linear_learning_rate(encoder, adapter, job) if is_linear else _DEEP_LEARNING_RATE
        )
        dropout = 0.0 if is_linear else _DEEP_DROPOUT
        self.resolved |= {
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or learning_rate,
            "dropout": dropout if settings.dropout is None else settings.dropout,
            "layers": ",".join(map(str, self.features.layers)),
            "pooling": self.features.pooling,
        }
        log.info(
            f"Model    {self.resolved['model']}: frozen, with a {settings.head} head, "
            f"{encoder.runner.path} batches, on {self.resolved['device']}"
        )

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        job = self.job
        uncached = replace(self.cache, path=None)
        inputs = [example.input for example in (*job.train, *job.selection)]
        encoding_seconds = estimate_seconds(
            uncached.features, self.cache.unread([*inputs, *scored])
        )
        # Every batch takes about as long, so the trial encodes one batch and repeats it.
        batch_size = self.resolved["batch_size"]
        sample = replace(job, train=job.train[:batch_size], selection=[])
        return encoding_seconds + loop.expected_seconds(self._plan(sample, uncached)[0])

    def fit(self, checkpoint: Path | None) -> Fitted:
        with Stopwatch() as encoding:
            plan, model = self._plan(self.job, self.cache)
        state = loop.train(replace(plan, checkpoint=checkpoint))
        trainable = trainable_count(model.head)
        runner = model.encoder.runner
        facts = state.summary() | {
            "path": runner.path,
            "trainable_parameters": trainable,
            "parameters": trainable + runner.model.num_parameters(),
        }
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
        features, sizes = cache.features(inputs)
        selection = _input_features(cache, [example.input for example in job.selection])
        windows = _window_sizes(cache, inputs, sizes)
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
            logits = _forward(head, part)
            if cache.kind.adapter.pools:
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
            log_to=settings.log_to,
        )
        return plan, model

    @staticmethod
    def load(stored: StoredModel) -> EncoderWithHead:
        task = stored.task
        rule = stored.decision_rule
        description = stored.description
        path = Path(stored.folder) / _HEAD_FILE
        head_kind = description.head.kind
        width = len(safetensors.load_file(path)["centre"])
        pretrained = Pretrained.open(stored.folder, stored.settings.trust_remote_code)
        encoder, _ = open_stored(pretrained, AutoModel, stored)
        adapter = LOGIT_ADAPTERS[task.input_shape]
        features = EncoderFeatures(
            adapter, tuple(description.encoder.layers or ()), description.encoder.pooling
        )
        head = load_weights(Head(head_kind, width, len(rule.outputs), features.pooling), path)
        head.to(encoder.runner.model.device)
        cache = FeatureCache(encoder, _features_for_head(head_kind, features))
        return EncoderWithHead(task, rule, cache, head, description.logit_scale)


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


def _input_features(cache: FeatureCache, inputs: Sequence[Any]) -> list[_InputFeatures]:
    rows, sizes = cache.features(inputs)
    windows = _window_sizes(cache, inputs, sizes)
    return [
        _InputFeatures(input_rows, window_sizes)
        for input_rows, window_sizes in zip(per_input(rows, sizes), windows, strict=True)
    ]


def _window_sizes(cache: FeatureCache, inputs: Sequence[Any], sizes: list[int]) -> list[list[int]]:
    """Return, for each input, how many of its feature vectors belong to each of its windows.

    A long text is encoded in several windows. `sizes` is each input's total number of vectors.
    """
    encoder = cache.encoder
    adapter = cache.kind.adapter
    if cache.kind.pooling:
        return [[1] * size for size in sizes]
    windows = [[size] for size in sizes]
    if adapter.pools and encoder.options.window_pooling != "mean":
        # A BiLSTM has a row for each token, so only a text with more rows than fit has windows.
        for index, size in enumerate(sizes):
            if size > encoder.options.max_length:
                sequences = adapter.encoding(encoder, [inputs[index]]).sequences
                windows[index] = [len(sequence) for sequence in sequences]
    return windows


def _features_for_head(head: str, features: EncoderFeatures) -> EncoderFeatures:
    """Return `features`, the choice of layers and pooling, without pooling if `head` is `bilstm`.

    A BiLSTM head reads a vector for every token, and does its own pooling afterwards.
    """
    return replace(features, pooling=None) if head == "bilstm" else features


def _forward(head: Head, features: Sequence[_InputFeatures]) -> Tensor:
    """Run `head`, and return a row of logits for each word to tag or window (chunk) of a text."""
    rows = to_device(np.concatenate([item.rows for item in features]), head.centre.device)
    # The head's matrix products are too small to gain from bf16.
    with torch.autocast(rows.device.type, enabled=False):
        return head(rows, [size for item in features for size in item.windows])
