"""Parameter groups, their schedule, and AdamW with gradient clipping."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import torch
from torch import nn

Schedule = Callable[[float], float]
"""From the share of training that is done to the share of the peak rate."""

_MAX_GRADIENT_NORM = 1.0
_SLANT_CUT, _SLANT_RATIO = 0.1, 32
_UNFROZEN_BY = 0.5
"""The share of training by which gradual unfreezing has reached the lowest level."""


def warm_up_and_decay(warm_up: float) -> Schedule:
    return lambda done: max(0.0, min(done / warm_up, (1 - done) / (1 - warm_up)))


def slanted_triangle(done: float) -> float:
    """ULMFiT's. The paper rounds the cut down to whole steps, which is zero under ten of them."""
    return (1 + (_SLANT_RATIO - 1) * warm_up_and_decay(_SLANT_CUT)(done)) / _SLANT_RATIO


def schedule_named(name: str | None, warm_up: float) -> Schedule:
    return slanted_triangle if name == "slanted" else warm_up_and_decay(warm_up)


@dataclass(frozen=True)
class ParameterGroup:
    parameters: list[nn.Parameter]
    rate: float
    schedule: Schedule
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    start: float = 0.0
    """The share of training for which it stays frozen."""


def decay_groups(
    network: nn.Module,
    rate: float,
    schedule: Schedule,
    weight_decay: float = 0.01,
    betas: tuple[float, float] = (0.9, 0.999),
    among: Collection[nn.Parameter] | None = None,
) -> list[ParameterGroup]:
    """Matrices decay. Biases, norms and embeddings do not."""
    tables = {id(part.weight) for part in network.modules() if isinstance(part, nn.Embedding)}
    decaying: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for parameter in network.parameters() if among is None else among:
        if parameter.requires_grad:
            (decaying if parameter.ndim > 1 and id(parameter) not in tables else others).append(
                parameter
            )
    return [
        ParameterGroup(decaying, rate, schedule, weight_decay, betas),
        ParameterGroup(others, rate, schedule, 0.0, betas),
    ]


def layered_groups(
    network: nn.Module,
    levels: list[list[nn.Parameter]],
    rate: float,
    decay: float,
    gradual: bool,
    schedule: Schedule,
) -> list[ParameterGroup]:
    """`levels` go from the lowest up, and `rate` is the top one's."""
    trained = [level for level in levels[::-1] if any(p.requires_grad for p in level)]
    return [
        replace(group, start=gradual * _UNFROZEN_BY * (above + 1) / len(trained))
        for above, level in enumerate(trained)
        for group in decay_groups(network, rate * decay**above, schedule, among=level)
    ]


class Optimiser:
    def __init__(self, groups: list[ParameterGroup]) -> None:
        self._groups = groups
        self.adamw = torch.optim.AdamW(
            [
                {
                    "params": group.parameters,
                    "weight_decay": group.weight_decay,
                    "betas": group.betas,
                }
                for group in groups
            ],
            fused=True,
        )

    def unfreeze(self, done: float) -> None:
        """Only the groups that have started get gradients, which shortens the backward pass."""
        for group in self._groups:
            for parameter in group.parameters if group.start else ():
                parameter.requires_grad_(done >= group.start)

    def step(self, done: float) -> torch.Tensor:
        """Update the weights at this point of the schedule. Gives the gradient's norm."""
        for group, options in zip(self._groups, self.adamw.param_groups, strict=True):
            options["lr"] = group.rate * group.schedule(done)
        parameters = [parameter for group in self._groups for parameter in group.parameters]
        norm = torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        self.adamw.step()
        self.adamw.zero_grad()
        return norm
