"""What these networks share: the model around one, and its training on the one loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine import loop
from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import accelerator_for, in_bf16, pick_device, to_device
from tmcli.engine.hf.layers import trainable_count
from tmcli.engine.inference import infer
from tmcli.engine.optimiser import ParameterGroup
from tmcli.engine.plan import Length, Plan
from tmcli.methods.base import Fitted, Job
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.truncation import INPUT_TRUNCATED, marked
from tmcli.methods.unseen_punctuation import PunctuationFilter
from tmcli.progress import Stopwatch, log, warn_of_share, without_bars
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.settings.methods import NetworkSettings, UlmfitSettings
from tmcli.tasks.base import DecisionRule, Record, Task

_PASS_WORDS, _TRIAL_INPUTS = 50_000, 256


@dataclass(frozen=True)
class EncodedWords:
    ids: np.ndarray
    spellings: Sequence[str] = ()
    targets: Sequence[int] | np.ndarray = ()

    def __len__(self) -> int:
        return len(self.ids)


class Network(nn.Module):
    output: nn.Linear
    head_kind = "linear"

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def encode(self, item: Any) -> EncodedWords:
        raise NotImplementedError

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        """(decisions, labels)"""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        raise NotImplementedError

    def knows_token(self, token: str) -> bool:
        """Return whether a tagger's training saw the token."""
        return True

    def decisions(self, item: EncodedWords) -> int:
        return 1

    def summed_loss(self, batch: Sequence[EncodedWords], targets: Tensor, loss: TaskLoss) -> Tensor:
        return loss(self(batch), targets)

    def decision_rule(self, plain: DecisionRule) -> DecisionRule:
        return plain


@dataclass
class NetworkModel:
    task: Task
    decision_rule: DecisionRule
    network: Network
    max_length: int | None
    kind: str
    """This names the network in the model's description."""
    weights: str | None = None
    """Training began with these word vectors or this language model."""

    def shown(self, inputs: Sequence[Any]) -> PunctuationFilter:
        return PunctuationFilter(inputs, self.task, self.decision_rule, self.network.knows_token)

    def encode(self, inputs: Sequence[Any]) -> list[EncodedWords]:
        items = [*map(self.network.encode, inputs)]
        if not (most := self.max_length):
            return items
        outcome = f"are longer than {most} words. The model reads only their start (--max-length)."
        warn_of_share(sum(len(item) > most for item in items), len(items), outcome)
        return [replace(item, ids=item.ids[:most]) for item in items]

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        shown = self.shown(inputs)
        return shown.restore_predictions(self.decoded(self.encode(shown.inputs)))

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        """Return the predictions, and mark the inputs that a given --max-length cut."""
        limit = self.max_length
        cut = [limit is not None and len(self.network.encode(item)) > limit for item in inputs]
        return self.predict(inputs), marked(INPUT_TRUNCATED, cut)

    def decoded(self, items: list[EncodedWords]) -> list[Any]:
        return self.task.decode(self._logits(items), self.network.decision_rule(self.decision_rule))

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        shown = self.shown(inputs)
        return shown.restore_logits(self._logits(self.encode(shown.inputs)))

    def _logits(self, items: list[EncodedWords]) -> list[np.ndarray]:
        def run(batch: list[EncodedWords]) -> Sequence[Tensor]:
            return self.network(batch).split([*map(self.network.decisions, batch)])

        found = [np.empty((0, len(self.decision_rule.labels)), np.float32)] * len(items)
        places = [at for at, item in enumerate(items) if len(item)]
        for index, rows in infer(self.network, [items[at] for at in places], run, "Predicting"):
            found[places[index]] = rows
        return found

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
            precision="bf16" if in_bf16() else "fp32",
        )

    def save(self, folder: Path) -> None:
        self.network.save(folder)


class NetworkMethod:
    """A subclass makes the network, and says how fast and how long it learns."""

    def __init__(self, job: Job[NetworkSettings | UlmfitSettings]) -> None:
        self.job, settings = job, job.settings
        device = pick_device(settings)
        accelerator_for(device)
        torch.manual_seed(settings.seed)
        self.resolved: dict[str, Any] = {"device": device.type}
        self.network = self.build().to(device)
        start_at_priors(self.network.output, job)
        self.task_loss = TaskLoss(job, device)
        self.model = NetworkModel(
            job.task, job.decision_rule, self.network, settings.max_length, *self.origin()
        )
        encoded = self.model.encode([example.input for example in job.train])
        pairs = zip(encoded, job.training_targets(), strict=True)
        self.items = [replace(item, targets=targets) for item, targets in pairs]
        self.shown = self.model.shown([example.input for example in job.selection])
        self.selection = self.model.encode(self.shown.inputs)
        size = settings.batch_size or self.usual_batch_size()
        self.batches = Shuffled(self.items, size, settings.seed)
        per_epoch = self.batches.per_epoch
        self.length = Length.of(settings, per_epoch, self.usual_steps(per_epoch))
        self.resolved |= {"batch_size": size, "steps": self.length.steps}
        self.trained = trainable_count(self.network)
        log.info(f"Model    {self.trained:,} parameters to train, on {device.type}")

    def build(self) -> Network:
        raise NotImplementedError

    def origin(self) -> tuple[str, str | None]:
        """Return the kind of the network, and the pretrained weights that it starts from."""
        raise NotImplementedError

    def usual_batch_size(self) -> int:
        raise NotImplementedError

    def usual_steps(self, per_epoch: int) -> int:
        raise NotImplementedError

    def groups(self) -> list[ParameterGroup]:
        raise NotImplementedError

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        plan, sample = self._plan(), self.items[:_TRIAL_INPUTS]
        with Stopwatch() as watch, without_bars():
            self.model.decoded(sample)
        count = len(scored) + plan.checks * len(self.selection)
        return loop.expected_seconds(plan) + watch.seconds * count / len(sample)

    def fit(self, checkpoint: Path | None) -> Fitted:
        state = loop.train(replace(self._plan(), checkpoint=checkpoint))
        facts = state.summary() | {"trainable_parameters": self.trained}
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
            pass_tokens=job.settings.pass_tokens or _PASS_WORDS,
            checkpoint_seconds=job.settings.checkpoint_seconds,
            log_to=job.settings.log_to,
        )

    def _loss(self, part: Sequence[EncodedWords], batch: Sequence[EncodedWords]) -> Tensor:
        targets = to_device(np.concatenate([item.targets for item in part]), self.network.device)
        return self.network.summed_loss(part, targets, self.task_loss) / sum(
            len(item.targets) for item in batch
        )

    def _score(self) -> tuple[float, list[Any]]:
        predictions = self.shown.restore_predictions(self.model.decoded(self.selection))
        return self.job.selection_score(predictions), predictions
