"""A frozen encoder: each text is read once, and only a linear head is trained on the result."""

import math
import time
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
from tmcli.methods.transformer.reader import Reader
from tmcli.methods.transformer.setup import open_reader, start_from
from tmcli.progress import log
from tmcli.settings.commands import FinetuneSettings
from tmcli.settings.groups import LoadSettings
from tmcli.tasks.base import Decoding, Task, per_input

_HEAD_FILE = "head.safetensors"
_EPOCHS, _FEWEST_STEPS = 10, 300
_WARM_UP = 0.05
_ROWS_AT_ONCE, _TRIAL_INPUTS = 8192, 64


@dataclass
class FrozenModel:
    task: Task
    decoding: Decoding
    reader: Reader
    weights: np.ndarray
    """(features, labels)"""
    bias: np.ndarray

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.decode(*features_of(self.reader, inputs))

    def decode(self, features: np.ndarray, sizes: list[int]) -> list[Any]:
        logits = np.empty((len(features), len(self.bias)), np.float32)
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = torch.from_numpy(features[rows]).float()
            logits[rows] = (block @ torch.from_numpy(self.weights)).numpy() + self.bias
        return self.task.decode(per_input(logits, sizes), self.decoding)

    def save(self, folder: Path) -> None:
        self.reader.save(folder / ENCODER_FOLDER)
        (folder / _HEAD_FILE).write_bytes(
            safetensors.save({"weights": self.weights, "bias": self.bias})
        )


def features_of(reader: Reader, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
    """Kept at half precision: the words of CoNLL-2003 then take 1.3 GB."""
    return reader.read(reader.encode(inputs), reader.adapter.features, "Encoding", np.float16)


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

    def expected_seconds(self) -> float:
        """Of the encoding, beside which the head's training is short."""
        inputs = [example.input for example in (*self.job.train, *self.job.selection)]
        sample = inputs[:: max(1, len(inputs) // _TRIAL_INPUTS)]
        started = time.perf_counter()
        features_of(self.reader, sample)
        return (time.perf_counter() - started) * len(inputs) / len(sample)

    def fit(self, checkpoint: Path | None) -> Fitted:
        job, started = self.job, time.perf_counter()
        features, _ = features_of(self.reader, [example.input for example in job.train])
        selection = features_of(self.reader, [example.input for example in job.selection])
        encoding_seconds = time.perf_counter() - started
        device = self.reader.encoder.model.device
        head = Head(features, len(job.labels), self.resolved["dropout"]).to(device)
        targets = np.concatenate(job.target_ids())

        def model() -> FrozenModel:
            return FrozenModel(job.task, job.decoding, self.reader, *head.folded())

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
        return Fitted(
            model(), state.history, facts, state.best_extra, encoding_seconds + state.seconds
        )

    @staticmethod
    def load(folder: str, task: Task, decoding: Decoding, settings: LoadSettings) -> FrozenModel:
        head = safetensors.load_file(Path(folder) / _HEAD_FILE)
        if len(head["bias"]) != len(decoding.labels):
            raise ValueError(f"{_HEAD_FILE} does not match the labels")
        pretrained = Pretrained.open(folder, settings.trust_remote_code)
        reader, _ = open_reader(pretrained, AutoModel, task, settings)
        return FrozenModel(task, decoding, reader, head["weights"], head["bias"])
