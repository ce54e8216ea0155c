"""A frozen encoder: each text is read once, and only a linear head is trained on the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import numpy as safetensors
from torch import Tensor, nn
from transformers import AutoModel

from tmcli.engine import loop
from tmcli.engine.batches import Shuffled
from tmcli.engine.optimiser import decay_groups, warm_up_and_decay
from tmcli.engine.plan import Length, Plan
from tmcli.engine.pretrained import ENCODER_FOLDER, Pretrained
from tmcli.methods.base import Fitted, Job
from tmcli.methods.transformer.feature_store import FeatureStore
from tmcli.methods.transformer.setup import open_reader, reading_seconds, start_from
from tmcli.progress import Stopwatch, log
from tmcli.settings.commands import FinetuneSettings
from tmcli.settings.groups import LoadSettings
from tmcli.tasks.base import Decoding, Task, per_input

_HEAD_FILE = "head.safetensors"
_EPOCHS, _FEWEST_STEPS = 10, 300
_WARM_UP = 0.05
_ROWS_AT_ONCE = 8192


@dataclass
class FrozenModel:
    task: Task
    decoding: Decoding
    store: FeatureStore
    weights: np.ndarray
    """(features, labels)"""
    bias: np.ndarray

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.decode(*self.store.features(inputs))

    def decode(self, features: np.ndarray, sizes: list[int]) -> list[Any]:
        logits = np.empty((len(features), len(self.bias)), np.float32)
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = torch.from_numpy(features[rows]).float()
            logits[rows] = (block @ torch.from_numpy(self.weights)).numpy() + self.bias
        return self.task.decode(per_input(logits, sizes), self.decoding)

    def scale_logits(self, factor: float) -> None:
        self.weights, self.bias = self.weights * factor, self.bias * factor

    def save(self, folder: Path) -> None:
        self.store.reader.save(folder / ENCODER_FOLDER)
        (folder / _HEAD_FILE).write_bytes(
            safetensors.save({"weights": self.weights, "bias": self.bias})
        )


class Head(nn.Module):
    """A linear layer on centred features of unit scale, so that one rate suits every encoder."""

    centre: Tensor

    def __init__(self, features: np.ndarray, labels: int, dropout: float) -> None:
        super().__init__()
        sample = torch.from_numpy(features[:: max(1, len(features) // _ROWS_AT_ONCE)]).float()
        self.register_buffer("centre", sample.mean(dim=0))
        # One scale for all features keeps the encoder's geometry, which few labels cannot relearn.
        spread = float((sample - self.centre).std(correction=0)) or 1.0
        self.scale = 1 / (spread * math.sqrt(features.shape[1]))
        self.dropout, self.linear = nn.Dropout(dropout), nn.Linear(features.shape[1], labels)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(self.dropout((features.float() - self.centre) * self.scale))

    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights and a bias that give the same logits from the raw features."""
        weights = self.linear.weight.detach().T * self.scale
        bias = self.linear.bias.detach() - self.centre @ weights
        return weights.contiguous().cpu().numpy(), bias.cpu().numpy()


class Frozen:
    def __init__(self, job: Job[FinetuneSettings]) -> None:
        self.job, settings = job, job.settings
        pretrained, self.resolved = start_from(job)
        self.reader, _ = open_reader(pretrained, AutoModel, job.task, settings)
        self.store = FeatureStore(self.reader, job.cache)
        # An item of a batch is an input's rows in the table of features.
        ends = np.cumsum([len(example.targets) for example in job.train]).tolist()
        rows = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.batches = Shuffled(rows, settings.batch_size or 32, settings.seed)
        per_epoch = self.batches.per_epoch
        self.length = Length.of(settings, per_epoch, max(_EPOCHS * per_epoch, _FEWEST_STEPS))
        self.resolved |= {
            "batch_size": settings.batch_size or 32,
            "steps": self.length.steps,
            "lr": settings.lr or self.reader.adapter.head_rate(len(rows)),
            "dropout": settings.dropout or 0.0,
        }
        log.info(
            f"Model    {self.resolved['model']}: frozen, {self.reader.encoder.path} batches, "
            f"on {self.resolved['device']}"
        )

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """Of the encoding, beside which the head's training is short."""
        inputs = [example.input for example in (*self.job.train, *self.job.selection)]
        unread = self.store.unread([*inputs, *scored])
        return reading_seconds(FeatureStore(self.reader).features, unread)

    def fit(self, checkpoint: Path | None) -> Fitted:
        job = self.job
        with Stopwatch() as encoding:
            features, _ = self.store.features([example.input for example in job.train])
            selection = self.store.features([example.input for example in job.selection])
        device = self.reader.encoder.model.device
        head = Head(features, len(job.labels), self.resolved["dropout"]).to(device)
        targets = np.concatenate(job.target_ids())

        def model() -> FrozenModel:
            return FrozenModel(job.task, job.decoding, self.store, *head.folded())

        def loss(part: Sequence[range], batch: Sequence[range]) -> Tensor:
            rows = [row for item in part for row in item]
            inputs, right = (
                torch.from_numpy(array[rows]).to(device) for array in (features, targets)
            )
            total = nn.functional.cross_entropy(head(inputs), right, reduction="sum")
            return total / sum(map(len, batch))

        def score() -> tuple[float, list[Any]]:
            predictions = model().decode(*selection)
            return job.selection_score(predictions), predictions

        plan = Plan(
            network=head,
            loss=loss,
            batches=self.batches,
            groups=decay_groups(head, self.resolved["lr"], warm_up_and_decay(_WARM_UP)),
            length=self.length,
            seed=job.settings.seed,
            score=score if job.selection else None,
            checkpoint=checkpoint,
            checkpoint_seconds=job.settings.checkpoint_seconds,
        )
        state = loop.train(plan)
        facts = state.summary() | {"path": self.reader.encoder.path}
        chosen = state.chosen(self.batches.per_epoch) | {"lr": self.resolved["lr"]}
        seconds = encoding.seconds + state.seconds
        return Fitted(model(), state.history, facts, chosen, state.best_extra, seconds)

    @staticmethod
    def load(folder: str, task: Task, decoding: Decoding, settings: LoadSettings) -> FrozenModel:
        head = safetensors.load_file(Path(folder) / _HEAD_FILE)
        if len(head["bias"]) != len(decoding.labels):
            raise ValueError(f"{_HEAD_FILE} does not match the labels")
        pretrained = Pretrained.open(folder, settings.trust_remote_code)
        reader, _ = open_reader(pretrained, AutoModel, task, settings)
        return FrozenModel(task, decoding, FeatureStore(reader), head["weights"], head["bias"])
