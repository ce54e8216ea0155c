"""This module holds the base classes that the word-level networks use to train and predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine import loop
from tmcli.engine.batch_inference import infer
from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import accelerator_for, pick_device, place, to_device
from tmcli.engine.hf.layers import trainable_count
from tmcli.engine.optimiser import ParameterGroup
from tmcli.engine.plan import Length, Plan
from tmcli.engine.precision import precision_of
from tmcli.methods.base import Fitted, Job
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.truncation import INPUT_TRUNCATED, flag_records
from tmcli.methods.unseen_punctuation import PunctuationFilter
from tmcli.progress import Stopwatch, log, warn_of_share, without_bars
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.settings.methods import NetworkSettings, UlmfitSettings
from tmcli.tasks.base import Record, Task
from tmcli.tasks.decision_rule import DecisionRule

# By default, a batch with more words than this is split for gradient accumulation.
_WORDS_PER_PASS = 50_000
_TRIAL_INPUTS = 256


@dataclass(frozen=True)
class EncodedWords:
    """`EncodedWords` holds one input's word ids, and in training also its targets."""

    ids: np.ndarray
    spellings: Sequence[str] = ()
    """These are the words as written, from which a tagger computes character features."""
    targets: Sequence[int] | np.ndarray = ()

    def __len__(self) -> int:
        return len(self.ids)


class Network(nn.Module):
    """`Network` is the base class of the torch modules that classify or tag a sequence of words."""

    output: nn.Linear
    head_kind = "linear"
    unit = "words"
    """The network's --max-length counts these."""

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def encode(self, item: Any) -> EncodedWords:
        """Convert a text, or the words of a sentence to tag, to word ids."""
        raise NotImplementedError

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        """Return logits of shape (texts, labels), or of shape (words, labels) for a tagger."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write the network's vocabulary and weights into `folder`."""
        raise NotImplementedError

    def knows_token(self, token: str) -> bool:
        """Return whether all the characters of `token` occurred in a tagger's training data.

        A network that is not a tagger always returns True.
        """
        return True

    def row_count(self, item: EncodedWords) -> int:
        """Return the number of predictions for one input: 1, or for a tagger one per word."""
        return 1

    def summed_loss(self, batch: Sequence[EncodedWords], targets: Tensor, loss: TaskLoss) -> Tensor:
        """Return the training loss of a batch, summed over its texts or words."""
        return loss(self(batch), targets)

    def decision_rule(self, rule: DecisionRule) -> DecisionRule:
        """Return the decoding `rule` with any CRF transition scores that the network learnt."""
        return rule


@dataclass
class NetworkModel:
    """A `NetworkModel` wraps a word-level network, to predict from texts rather than word ids."""

    task: Task
    decision_rule: DecisionRule
    network: Network
    max_length: int | None
    kind: str
    """This is the name of the network's architecture, such as `cnn` or `bilstm`."""
    weights: str | None = None
    """This names the word vectors or the language model that training started from."""

    def punctuation_filter(self, inputs: Sequence[Any]) -> PunctuationFilter:
        """Return a `PunctuationFilter` that hides from a tagger the punctuation unseen in training.

        The filter's `inputs` attribute is a copy of the sentences in `inputs` without those marks.
        """
        return PunctuationFilter(inputs, self.task, self.decision_rule, self.network.knows_token)

    def encode(self, inputs: Sequence[Any]) -> list[EncodedWords]:
        """Convert the inputs to word ids. Truncate any that exceed `max_length`, with a warning."""
        items = [self.network.encode(item) for item in inputs]
        limit = self.max_length
        if not limit:
            return items
        warning = (
            f"are longer than {limit} {self.network.unit}. The model reads only their start "
            "(--max-length)."
        )
        warn_of_share(sum(len(item) > limit for item in items), len(items), warning)
        return [replace(item, ids=item.ids[:limit]) for item in items]

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        punctuation = self.punctuation_filter(inputs)
        return punctuation.restore_predictions(
            self.predict_encoded(self.encode(punctuation.inputs))
        )

    def predict_with_truncation(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        """Return the predictions, and for each input a dict that says whether it was truncated.

        The dict is `{"input_truncated": True}` if the input exceeds `max_length`, and else empty.
        """
        limit = self.max_length
        truncated = [
            limit is not None and len(self.network.encode(item)) > limit for item in inputs
        ]
        return self.predict(inputs), flag_records(INPUT_TRUNCATED, truncated)

    def predict_encoded(self, items: list[EncodedWords]) -> list[Any]:
        """Return a prediction for each input that has already been converted to word ids."""
        return self.task.decode(self._logits(items), self.network.decision_rule(self.decision_rule))

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        punctuation = self.punctuation_filter(inputs)
        return punctuation.restore_logits(self._logits(self.encode(punctuation.inputs)))

    def _logits(self, items: list[EncodedWords]) -> list[np.ndarray]:
        def run(batch: list[EncodedWords]) -> Sequence[Tensor]:
            return self.network(batch).split([self.network.row_count(item) for item in batch])

        logits = [np.empty((0, len(self.decision_rule.labels)), np.float32)] * len(items)
        non_empty = [index for index, item in enumerate(items) if len(item)]
        for index, rows in infer(self.network, [items[i] for i in non_empty], run, "Predicting"):
            logits[non_empty[index]] = rows
        return logits

    def scale_logits(self, factor: float) -> None:
        for parameter in self.network.output.parameters():
            parameter.detach().mul_(factor)

    def describe(self) -> ModelDescription:
        return describe_model(
            self.task,
            self.decision_rule,
            "torch",
            self.network.head_kind,
            kind=self.kind,
            weights=self.weights,
            max_length=self.max_length,
            precision=precision_of(self.network),
        )

    def save(self, folder: Path) -> None:
        self.network.save(folder)


class NetworkMethod:
    """`NetworkMethod` is the base class of the methods that train a word-level network.

    A subclass builds the network, and sets its learning rates, batch size and number of steps.
    """

    def __init__(self, job: Job[NetworkSettings | UlmfitSettings]) -> None:
        self.job = job
        settings = job.settings
        device = pick_device(settings)
        accelerator_for(device)
        torch.manual_seed(settings.seed)
        self.resolved: dict[str, Any] = {"device": device.type}
        self.network = place(self.build(), settings)
        start_at_priors(self.network.output, job)
        self.task_loss = TaskLoss(job, device)
        self.model = NetworkModel(
            job.task, job.decision_rule, self.network, settings.max_length, *self.origin()
        )
        encoded = self.model.encode([example.input for example in job.train])
        pairs = zip(encoded, job.training_targets(), strict=True)
        self.items = [replace(item, targets=targets) for item, targets in pairs]
        self.punctuation = self.model.punctuation_filter(
            [example.input for example in job.selection]
        )
        self.selection = self.model.encode(self.punctuation.inputs)
        batch_size = settings.batch_size or self.default_batch_size()
        self.batches = Shuffled(self.items, batch_size, settings.seed)
        per_epoch = self.batches.per_epoch
        self.length = Length.of(settings, per_epoch, self.default_steps(per_epoch))
        self.resolved |= {"batch_size": batch_size, "steps": self.length.steps}
        self.trainable_parameters = trainable_count(self.network)
        log.info(f"Model    {self.trainable_parameters:,} parameters to train, on {device.type}")

    def build(self) -> Network:
        """Create the network to train, and record its hyperparameters in `resolved`."""
        raise NotImplementedError

    def origin(self) -> tuple[str, str | None]:
        """Return the names of the architecture and of any pretrained weights it starts from."""
        raise NotImplementedError

    def default_batch_size(self) -> int:
        """Return the batch size to use if the user gives none."""
        raise NotImplementedError

    def default_steps(self, per_epoch: int) -> int:
        """Return the default number of training steps, given the number of steps in an epoch."""
        raise NotImplementedError

    def groups(self) -> list[ParameterGroup]:
        """Return the optimiser's parameter groups, with their learning rates and schedules."""
        raise NotImplementedError

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        plan = self._plan()
        sample = self.items[:_TRIAL_INPUTS]
        with Stopwatch() as watch, without_bars():
            self.model.predict_encoded(sample)
        count = len(scored) + plan.checks * len(self.selection)
        return loop.expected_seconds(plan) + watch.seconds * count / len(sample)

    def fit(self, checkpoint: Path | None) -> Fitted:
        state = loop.train(replace(self._plan(), checkpoint=checkpoint))
        facts = state.summary() | {"trainable_parameters": self.trainable_parameters}
        chosen = state.chosen(self.batches.per_epoch) | {
            key: self.resolved[key] for key in ("lr", "batch_size")
        }
        return Fitted(self.model, state.history, facts, chosen, state.best_extra, state.seconds)

    def _plan(self) -> Plan:
        job = self.job
        return Plan(
            network=self.network,
            loss=self._loss,
            batches=self.batches,
            groups=self.groups(),
            length=self.length,
            seed=job.settings.seed,
            score=self._score if job.selection else None,
            watch=job.watch,
            pass_tokens=job.settings.pass_tokens or _WORDS_PER_PASS,
            checkpoint_seconds=job.settings.checkpoint_seconds,
        )

    def _loss(self, part: Sequence[EncodedWords], batch: Sequence[EncodedWords]) -> Tensor:
        """Return the contribution of `part`, a micro-batch, to the mean loss of the whole batch."""
        targets = to_device(np.concatenate([item.targets for item in part]), self.network.device)
        target_count = sum(len(item.targets) for item in batch)
        return self.network.summed_loss(part, targets, self.task_loss) / target_count

    def _score(self) -> tuple[float, list[Any]]:
        """Return the current network's score and predictions on the validation set."""
        predictions = self.punctuation.restore_predictions(
            self.model.predict_encoded(self.selection)
        )
        return self.job.selection_score(predictions), predictions
