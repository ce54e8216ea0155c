"""The loss of every network that gives labels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from tmcli.methods.base import Job


class LabelLoss:
    """Summed over the decisions."""

    def __init__(self, job: Job, device: torch.device) -> None:
        weights, self._one_each = job.class_weights, job.task.one_label_each
        self.weights = (
            None if weights is None else torch.tensor(weights, dtype=torch.float32, device=device)
        )

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self._one_each:
            return cross_entropy(logits, targets, self.weights, reduction="sum")
        return binary_cross_entropy_with_logits(logits, targets.float(), reduction="sum")


@torch.no_grad()
def start_at_priors(output: nn.Linear, job: Job) -> nn.Linear:
    """Most of several labels do not apply, and a network would spend its first steps on that."""
    if not job.task.one_label_each and output.bias is not None:
        output.bias.copy_(torch.from_numpy(job.prior_logits))
    return output
