"""This module holds the learning rate scheduler, the parameter groups and the AdamW optimiser.

Parameter groups provide weight decay, layer-wise learning rate decay and gradual unfreezing. The
optimiser applies gradient clipping.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import torch
from torch import nn

Schedule = Callable[[float], float]
"""A schedule maps the fraction of training that is done to a fraction of the peak learning rate."""

_MAX_GRADIENT_NORM = 1.0
# This is AdamW's default in torch, and BERT's.
_WEIGHT_DECAY = 0.01
# These are `cut_frac` and `ratio` of ULMFiT's slanted triangular schedule (Howard and Ruder, 2018).
_SLANTED_WARM_UP = 0.1
_SLANTED_RATIO = 32
_UNFROZEN_BY = 0.5
"""Gradual unfreezing reaches the lowest layer after this fraction of training."""


def warm_up_and_decay(warm_up: float) -> Schedule:
    """Return a learning rate schedule with a linear warm-up and then a linear decay to zero.

    `warm_up` is the fraction of training at which the learning rate peaks.
    """
    return lambda done: max(0.0, min(done / warm_up, (1 - done) / (1 - warm_up)))


def slanted_triangle(done: float) -> float:
    """Return ULMFiT's slanted triangular learning rate, as a fraction of the peak learning rate.

    `done` is the fraction of training that is complete. The paper rounds the warm-up down to whole
    steps. This version does not, because a run of under ten steps would have no warm-up.
    """
    return (1 + (_SLANTED_RATIO - 1) * warm_up_and_decay(_SLANTED_WARM_UP)(done)) / _SLANTED_RATIO


def schedule_named(name: str | None, warm_up: float) -> Schedule:
    """Return ULMFiT's slanted triangular learning rate schedule if `name` is `slanted`.

    Otherwise return a linear warm-up over the fraction `warm_up` of training, then a linear decay.
    """
    return slanted_triangle if name == "slanted" else warm_up_and_decay(warm_up)


@dataclass(frozen=True)
class ParameterGroup:
    """A `ParameterGroup` holds parameters that share a learning rate and other AdamW settings."""

    parameters: list[nn.Parameter]
    learning_rate: float
    """This is the peak learning rate, which the schedule scales."""
    schedule: Schedule
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    start: float = 0.0
    """The group stays frozen until this fraction of training is done."""


def decay_groups(
    network: nn.Module,
    learning_rate: float,
    schedule: Schedule,
    betas: tuple[float, float] = (0.9, 0.999),
    among: Collection[nn.Parameter] | None = None,
) -> list[ParameterGroup]:
    """Split the trainable parameters into a group with weight decay and a group without.

    Weight matrices decay, while biases, normalisation weights and embeddings do not. If `among` is
    given, only those parameters of the network are grouped.
    """
    embedding_ids = {
        id(part.weight) for part in network.modules() if isinstance(part, nn.Embedding)
    }
    decaying: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    parameters = network.parameters() if among is None else among
    for parameter in parameters:
        if not parameter.requires_grad:
            continue
        if parameter.ndim > 1 and id(parameter) not in embedding_ids:
            decaying.append(parameter)
        else:
            others.append(parameter)
    return [
        ParameterGroup(decaying, learning_rate, schedule, _WEIGHT_DECAY, betas),
        ParameterGroup(others, learning_rate, schedule, 0.0, betas),
    ]


def layered_groups(
    network: nn.Module,
    levels: list[list[nn.Parameter]],
    learning_rate: float,
    decay: float,
    gradual: bool,
    schedule: Schedule,
) -> list[ParameterGroup]:
    """Return parameter groups with layer-wise learning rate decay (discriminative fine-tuning).

    `levels` holds each layer's parameters, from the lowest layer up. The top trainable layer gets
    `learning_rate`, and each layer below gets `decay` times that of the layer above. With
    `gradual`, the layers are unfrozen one by one from the top.
    """
    trained = [level for level in levels[::-1] if any(p.requires_grad for p in level)]
    groups = []
    for levels_above, level in enumerate(trained):
        start = _UNFROZEN_BY * (levels_above + 1) / len(trained) if gradual else 0.0
        level_learning_rate = learning_rate * decay**levels_above
        for group in decay_groups(network, level_learning_rate, schedule, among=level):
            groups.append(replace(group, start=start))
    return groups


class Optimiser:
    """An `Optimiser` is AdamW with learning rate scheduling, gradient clipping and unfreezing."""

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
        """Apply gradual unfreezing, given that the fraction `done` of training is complete.

        A parameter group is frozen until `done` reaches the group's `start`. Frozen groups get no
        gradients, which shortens the backward pass.
        """
        for group in self._groups:
            if group.start:
                for parameter in group.parameters:
                    parameter.requires_grad_(done >= group.start)

    def step(self, done: float) -> torch.Tensor:
        """Clip the gradients, update the weights, and return the gradient norm before clipping.

        `done` is the fraction of training that is complete, which sets the learning rates.
        """
        for group, options in zip(self._groups, self.adamw.param_groups, strict=True):
            options["lr"] = group.learning_rate * group.schedule(done)
        parameters = [parameter for group in self._groups for parameter in group.parameters]
        norm = torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        self.adamw.step()
        self.adamw.zero_grad()
        return norm
