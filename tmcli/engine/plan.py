"""This module defines the `Plan` that the training loop takes, and the `State` that it returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tmcli.engine.batches import Batches
from tmcli.engine.optimiser import ParameterGroup
from tmcli.settings.fields import seconds
from tmcli.settings.run_options import LoopOptions

_MAX_CHECKS = 8


@dataclass(frozen=True)
class Length:
    """A `Length` limits training to a number of steps, a number of seconds, or both.

    Training ends at whichever limit comes first, and the learning rate schedule ends there too.
    """

    steps: int | None
    seconds: float | None = None

    @classmethod
    def of(cls, settings: LoopOptions, per_epoch: int, default_steps: int | None) -> "Length":
        """Return the training length that `--epochs`, `--steps` and `--max-time` ask for.

        `per_epoch` is the number of steps in an epoch. `default_steps` applies if the settings give
        neither epochs nor steps.
        """
        limit = seconds(settings.max_time, "max_time") if settings.max_time else None
        if settings.epochs is not None:
            return cls(math.ceil(settings.epochs * per_epoch), limit)
        return cls(default_steps if settings.steps is None else settings.steps, limit)

    def share(self, steps: float, elapsed: float) -> float:
        """Return the fraction of training that is done after `steps` and `elapsed` seconds."""
        if self.steps == 0:
            return 1.0
        by_steps = 0.0 if self.steps is None else steps / self.steps
        by_time = elapsed / self.seconds if self.seconds else 0.0
        return min(1.0, max(by_steps, by_time))


@dataclass(frozen=True)
class Plan:
    """A `Plan` holds all that the training loop needs, such as the network, loss and batches."""

    network: nn.Module
    loss: Callable[[Sequence[Any], Sequence[Any]], Tensor]
    """`loss(micro_batch, batch)` returns the micro-batch's contribution to the batch's mean loss.

    The contributions add up to that mean, so gradient accumulation and data-parallel training give
    the same gradient as a single pass.
    """
    batches: Batches
    groups: list[ParameterGroup]
    length: Length
    seed: int
    score: Callable[[], tuple[float, Any]] | None = None
    """This function validates the network, and returns a score (higher is better) and any details.

    The details can be any value, such as the validation predictions. Those that came with the best
    score are kept as `State.best_extra`, which is None if that score came before a resumption.
    """
    watch: Callable[[float], None] | None = None
    """This callback receives each intermediate validation score, so a search can prune a trial."""
    pass_tokens: int | None = None
    """A batch with more tokens than this is split into micro-batches for gradient accumulation."""
    checkpoint: Path | None = None
    checkpoint_seconds: float = math.inf
    """A checkpoint is saved whenever this many seconds have passed since the last one."""

    @property
    def checks(self) -> int:
        """Return how many times to score the validation data during training.

        That is the number of epochs, rounded and clamped to between 1 and 8.
        """
        epochs = (self.length.steps or 0) / self.batches.per_epoch
        return max(1, min(round(epochs), _MAX_CHECKS))


@dataclass
class State:
    """A `State` records how far training has come.

    A checkpoint stores it together with the weights and the optimiser's state.
    """

    steps: int = 0
    seconds: float = 0.0
    tokens: int = 0
    checks_done: int = 0
    best_step: int | None = None
    best_score: float | None = None
    best_extra: Any = None
    best_weights: dict[str, Tensor] | None = None
    """This is a copy of the weights with the best validation score so far.

    It is None before the first validation. It is also None if the final weights score best, because
    the network itself already holds those.
    """
    history: list[dict[str, Any]] = field(default_factory=list)
    recent_losses: list[float] = field(default_factory=list)
    """These are the training losses of the steps since a mean loss was last added to `history`."""

    def chosen(self, per_epoch: int) -> dict[str, Any]:
        """Return the number of epochs that gave the best validation score, as training settings.

        For example, a best score at step 150 with `per_epoch=100` steps in an epoch gives
        `{"epochs": 1.5, "steps": None}`. Without validation, all the steps taken are counted. The
        result is empty if no step was taken.
        """
        steps = self.best_step or self.steps
        return {"epochs": steps / per_epoch, "steps": None} if steps else {}

    def summary(self) -> dict[str, Any]:
        """Return the step and token counts that `run.json` stores under `training`."""
        return {"steps": self.steps, "tokens": self.tokens, "best_step": self.best_step}
