"""A frozen encoder: each text is read once, and only a head is trained on the result."""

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
from tmcli.engine.batches import Shuffled, passes
from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import to_device
from tmcli.engine.hf.layers import trainable_count
from tmcli.engine.hf.loading import ENCODER_FOLDER, Pretrained
from tmcli.engine.optimiser import decay_groups, schedule_named
from tmcli.engine.plan import Length, Plan
from tmcli.engine.pooling import log_mean_exp
from tmcli.methods.base import Fitted, Job, StoredModel
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.transformer.adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.adapters.base import LogitAdapter
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.feature_cache import FeatureCache
from tmcli.methods.transformer.features import EncoderFeatures
from tmcli.methods.transformer.frozen_heads import Head
from tmcli.methods.transformer.long_texts.window_pooling import TEMPERATURE
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.setup import (
    open_for_training,
    open_stored,
    reading_seconds,
    start_from,
)
from tmcli.progress import Stopwatch, log, summed_shares
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.model_options import PairEncoding
from tmcli.tasks.base import DecisionRule, Record, Task, per_input

_HEAD_FILE = "head.safetensors"
_EPOCHS, _FEWEST_STEPS, _BATCH_SIZE = 10, 300, 32
_WARM_UP = 0.05
_DEEP_RATE, _DEEP_DROPOUT = 2e-3, 0.3
_ROWS_AT_ONCE = 8192
_TEXTS_TO_MEASURE = 200
_MOST_RATE_FACTOR = 4
_HIGHEST_RATE = 0.05


@dataclass(frozen=True)
class _Input:
    """The features of one input. Its length is their number of rows."""

    rows: np.ndarray
    windows: list[int]
    """How many of the rows each window has. The head reads one window at a time."""

    def __len__(self) -> int:
        return len(self.rows)


class FrozenModel(TorchTransformer):
    """A frozen encoder, and the head that was trained on its features."""

    def __init__(
        self,
        task: Task,
        decision_rule: DecisionRule,
        store: FeatureCache,
        head: Head,
        logit_scale: float = 1.0,
    ) -> None:
        self.task = task
        self.decision_rule = decision_rule
        self.store = store
        self.head = head
        self.adapter = store.kind.adapter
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
            layers=self.store.kind.layers,
            pooling=self.head.pooling,
            **self.encoder.described(),
        )

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decision_rule)

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self.predict(inputs), self.adapter.cuts(inputs, self.fast_tokenizer, self.options)

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        return self.logits_of(_features(self.store, inputs))

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        """Return each text's (windows, labels), before they are pooled."""
        return per_input(*self._head_logits(_features(self.store, texts)))

    def logits_of(self, features: list[_Input]) -> list[np.ndarray]:
        rows, sizes = self._head_logits(features)
        return self.adapter.decisions(rows, sizes, self.encoder.options, self.logit_scale)

    @torch.inference_mode()
    def _head_logits(self, features: list[_Input]) -> tuple[np.ndarray, list[int]]:
        """Return the logits of every window or word, and how many of those each input has."""
        self.head.eval()
        found = [np.empty((0, len(self.decision_rule.outputs)), np.float32)]
        for part in passes(features, _ROWS_AT_ONCE):
            if any(map(len, part)):
                found.append(_forward(self.head, part).cpu().numpy())
        pools = self.adapter.pools
        return np.concatenate(found), [len(one.windows if pools else one) for one in features]

    @property
    def encoder(self) -> TextEncoder:
        return self.store.encoder

    def scale_logits(self, factor: float) -> None:
        for parameter in self.head.output.parameters():
            parameter.detach().mul_(factor)
        self._logit_scale *= factor

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / ENCODER_FOLDER)
        save_weights(self.head, folder / _HEAD_FILE)


@dataclass(frozen=True)
class _Item(_Input):
    targets: np.ndarray


class Frozen:
    def __init__(self, job: Job[FinetuneSettings]) -> None:
        self.job, settings = job, job.settings
        pretrained, self.resolved = start_from(job)
        if settings.keep_layers:
            pretrained.keep_layers(settings.keep_layers)
        encoder, _ = open_for_training(pretrained, AutoModel, job)
        if job.task.input_shape == "pair":
            usual: PairEncoding = "joint" if settings.head == "bilstm" else "separate"
            options = replace(encoder.options, pair_encoding=settings.pair_encoding or usual)
            encoder = replace(encoder, options=options)
            self.resolved["pair_encoding"] = options.pair_encoding
        self.encoder = encoder
        adapter = LOGIT_ADAPTERS[job.task.input_shape]
        self.features = EncoderFeatures.chosen(encoder, adapter, settings.layers, settings.pooling)
        self.store = FeatureCache(encoder, _read_by(settings.head, self.features), job.cache)
        batch_size, is_linear = settings.batch_size or _BATCH_SIZE, settings.head == "linear"
        per_epoch = -(-len(job.train) // batch_size)
        self.length = Length.of(settings, per_epoch, max(_EPOCHS * per_epoch, _FEWEST_STEPS))
        rate = _linear_rate(encoder, adapter, job) if is_linear else _DEEP_RATE
        dropout = 0.0 if is_linear else _DEEP_DROPOUT
        self.resolved |= {
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or rate,
            "dropout": dropout if settings.dropout is None else settings.dropout,
            "layers": ",".join(map(str, self.features.layers)),
            "pooling": self.features.pooling,
        }
        log.info(
            f"Model    {self.resolved['model']}: frozen, with a {settings.head} head, "
            f"{encoder.runner.path} batches, on {self.resolved['device']}"
        )

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        job, uncached = self.job, replace(self.store, path=None)
        inputs = [example.input for example in (*job.train, *job.selection)]
        reading = reading_seconds(uncached.features, self.store.unread([*inputs, *scored]))
        # One batch, over and over, takes as long as any.
        size = self.resolved["batch_size"]
        sample = replace(job, train=job.train[:size], selection=[])
        return reading + loop.expected_seconds(self._plan(sample, uncached)[0])

    def fit(self, checkpoint: Path | None) -> Fitted:
        with Stopwatch() as encoding:
            plan, model = self._plan(self.job, self.store)
        state = loop.train(replace(plan, checkpoint=checkpoint))
        trained, runner = trainable_count(model.head), model.encoder.runner
        facts = state.summary() | {
            "path": runner.path,
            "trainable_parameters": trained,
            "parameters": trained + runner.model.num_parameters(),
        }
        chosen = state.chosen(plan.batches.per_epoch) | {"lr": self.resolved["lr"]}
        seconds = encoding.seconds + state.seconds
        return Fitted(model, state.history, facts, chosen, state.best_extra, seconds)

    def _plan(self, job: Job[FinetuneSettings], store: FeatureCache) -> tuple[Plan, FrozenModel]:
        settings, resolved = job.settings, self.resolved
        inputs = [example.input for example in job.train]
        features, sizes = store.features(inputs)
        selection = _features(store, [example.input for example in job.selection])
        windows = _window_sizes(store, inputs, sizes)
        items = [*map(_Item, per_input(features, sizes), windows, job.training_targets())]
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
        summed = TaskLoss(job, store.encoder.runner.model.device)
        model = FrozenModel(
            job.task, job.decision_rule, store, head.to(store.encoder.runner.model.device)
        )

        def loss(part: Sequence[_Item], batch: Sequence[_Item]) -> Tensor:
            logits = _forward(head, part)
            if store.kind.adapter.pools:
                logits = log_mean_exp(logits, [len(item.windows) for item in part], TEMPERATURE)
            right = to_device(np.concatenate([item.targets for item in part]), logits.device)
            return summed(logits, right) / sum(len(item.targets) for item in batch)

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
    def load(stored: StoredModel) -> FrozenModel:
        task, rule, described = stored.task, stored.decision_rule, stored.description
        path, kind = Path(stored.folder) / _HEAD_FILE, described.head.kind
        width = len(safetensors.load_file(path)["centre"])
        pretrained = Pretrained.open(stored.folder, stored.settings.trust_remote_code)
        encoder, _ = open_stored(pretrained, AutoModel, stored)
        adapter = LOGIT_ADAPTERS[task.input_shape]
        features = EncoderFeatures(
            adapter, tuple(described.encoder.layers or ()), described.encoder.pooling
        )
        head = load_weights(Head(kind, width, len(rule.outputs), features.pooling), path)
        head.to(encoder.runner.model.device)
        store = FeatureCache(encoder, _read_by(kind, features))
        return FrozenModel(task, rule, store, head, described.logit_scale)


def _linear_rate(encoder: TextEncoder, adapter: LogitAdapter, job: Job) -> float:
    """A head that must also find the deciding window has further to go, so it learns faster."""
    rate = adapter.head_rate(job)
    if not adapter.pools:
        return rate
    sample = job.train[:: max(1, len(job.train) // _TEXTS_TO_MEASURE)]
    with summed_shares(told=False):
        windows = len(adapter.encoding(encoder, [example.input for example in sample]).sequences)
    return round(min(rate * min(windows / len(sample), _MOST_RATE_FACTOR), _HIGHEST_RATE), 4)


def _features(store: FeatureCache, inputs: Sequence[Any]) -> list[_Input]:
    rows, sizes = store.features(inputs)
    return [*map(_Input, per_input(rows, sizes), _window_sizes(store, inputs, sizes))]


def _window_sizes(store: FeatureCache, inputs: Sequence[Any], sizes: list[int]) -> list[list[int]]:
    """Return how the rows of each input, of which there are `sizes`, divide into windows."""
    encoder, adapter = store.encoder, store.kind.adapter
    if store.kind.pooling:
        return [[1] * size for size in sizes]
    windows = [[size] for size in sizes]
    if adapter.pools and encoder.options.window_pooling != "mean":
        # A BiLSTM has a row for each token, so only a text with more rows than fit has windows.
        for at, size in enumerate(sizes):
            if size > encoder.options.max_length:
                windows[at] = [*map(len, adapter.encoding(encoder, [inputs[at]]).sequences)]
    return windows


def _read_by(head: str, features: EncoderFeatures) -> EncoderFeatures:
    """A BiLSTM reads every piece, and pools its own states."""
    return replace(features, pooling=None) if head == "bilstm" else features


def _forward(head: Head, features: Sequence[_Input]) -> Tensor:
    rows = to_device(np.concatenate([one.rows for one in features]), head.centre.device)
    # Its products are too small to gain from bf16.
    with torch.autocast(rows.device.type, enabled=False):
        return head(rows, [size for one in features for size in one.windows])
