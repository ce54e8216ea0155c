"""This module defines the training losses: cross-entropy, binary cross-entropy, squared error."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tmcli.methods.base import Job


def _cross_entropy(logits: Tensor, targets: Tensor, class_weights: Tensor | None) -> Tensor:
    return functional.cross_entropy(logits, targets, class_weights, reduction="sum")


def _binary_cross_entropy(logits: Tensor, targets: Tensor, class_weights: Tensor | None) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits, targets.float(), pos_weight=class_weights, reduction="sum"
    )


def _squared_error(logits: Tensor, targets: Tensor, class_weights: Tensor | None) -> Tensor:
    return functional.mse_loss(logits[:, 0].float(), targets, reduction="sum")


_LOSSES = {
    "class": _cross_entropy,
    "tags": _cross_entropy,
    "label-set": _binary_cross_entropy,
    "number": _squared_error,
}


class TaskLoss:
    """A `TaskLoss` computes the training loss that suits a task, summed over texts or words."""

    def __init__(self, job: Job, device: torch.device) -> None:
        self._loss = _LOSSES[job.task.spec.target]
        self.weights = None
        weights = job.positive_weights if job.class_weights is None else job.class_weights
        if weights is not None:
            self.weights = torch.tensor(weights, dtype=torch.float32, device=device)

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self._loss(logits, targets, self.weights)


@torch.no_grad()
def start_at_priors(output: nn.Linear, job: Job) -> nn.Linear:
    """Set the biases of a multi-label output layer to the labels' log odds, and return the layer.

    The odds come from the training set, weighted as in the loss, so training need not spend steps
    on learning how frequent each label is. If the task is not multi-label, `output` is returned
    unchanged.
    """
    if job.task.spec.target == "label-set" and output.bias is not None:
        output.bias.copy_(torch.from_numpy(job.prior_logits))
        if job.positive_weights is not None:
            output.bias.add_(torch.from_numpy(job.positive_weights).log().to(output.bias))
    return output
