"""What the loop is handed, and what it hands back."""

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

_MOST_CHECKS = 8


@dataclass(frozen=True)
class Length:
    """Training ends at whichever comes first, and the schedule is fitted to that."""

    steps: int | None
    seconds: float | None = None

    @classmethod
    def of(cls, settings: LoopOptions, per_epoch: int, default_steps: int | None) -> "Length":
        limit = seconds(settings.max_time, "max_time") if settings.max_time else None
        if settings.epochs is not None:
            return cls(math.ceil(settings.epochs * per_epoch), limit)
        return cls(default_steps if settings.steps is None else settings.steps, limit)

    def share(self, steps: float, elapsed: float) -> float:
        by_steps = 0.0 if self.steps is None else steps / self.steps if self.steps else 1.0
        return min(1.0, max(by_steps, elapsed / self.seconds if self.seconds else 0.0))


@dataclass(frozen=True)
class Plan:
    network: nn.Module
    loss: Callable[[Sequence[Any], Sequence[Any]], Tensor]
    """Given a part of a batch and the whole: the part's share of the whole's mean loss.

    The shares add up, so accumulation and several processes give the same gradient.
    """
    batches: Batches
    groups: list[ParameterGroup]
    length: Length
    seed: int
    score: Callable[[], tuple[float, Any]] | None = None
    """On the selection set, higher being better, with anything to keep from the best check."""
    watch: Callable[[float], None] | None = None
    """Is told each score but the last."""
    pass_tokens: int | None = None
    checkpoint: Path | None = None
    checkpoint_seconds: float = math.inf
    log_to: str | None = None

    @property
    def checks(self) -> int:
        """How often to score: about once an epoch."""
        epochs = (self.length.steps or 0) / self.batches.per_epoch
        return max(1, min(round(epochs), _MOST_CHECKS))


@dataclass
class State:
    """How far a run has come. With the weights and the optimiser, this is a checkpoint."""

    steps: int = 0
    seconds: float = 0.0
    tokens: int = 0
    checks_done: int = 0
    best_step: int | None = None
    best_score: float | None = None
    best_extra: Any = None
    best_weights: dict[str, Tensor] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    recent_losses: list[float] = field(default_factory=list)
    """Since the last entry of the history."""

    def chosen(self, per_epoch: int) -> dict[str, Any]:
        """Settings for as many passes over other data as led to the weights that were kept."""
        steps = self.best_step or self.steps
        return {"epochs": steps / per_epoch, "steps": None} if steps else {}

    def summary(self) -> dict[str, Any]:
        return {"steps": self.steps, "tokens": self.tokens, "best_step": self.best_step}
