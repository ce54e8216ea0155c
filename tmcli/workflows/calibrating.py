"""Temperature scaling on the selection set, written into the model's last layer."""

from collections.abc import Sequence

import numpy as np

from tmcli.methods.base import Job
from tmcli.scoring.calibration import best_scale
from tmcli.tasks.base import Decoding
from tmcli.tasks.classification import Probabilities


def calibration_scale(job: Job, predictions: Sequence[Probabilities]) -> float | None:
    """None where the selection set has no example of a label that the model knows."""
    gold = np.array([example.targets[0] for example in job.selection], dtype=object)
    right = gold[:, None] == np.array(job.labels, dtype=object)
    known = right.any(axis=1)
    return best_scale(_logits(job, predictions)[known], right[known]) if known.any() else None


def rescaled(job: Job, predictions: Sequence[Probabilities], scale: float) -> list[Probabilities]:
    """What the scaled model would predict, with no second pass over the texts."""
    return job.task.decode([*scale * _logits(job, predictions)[:, None]], Decoding(job.labels))


def _logits(job: Job, predictions: Sequence[Probabilities]) -> np.ndarray:
    shares = np.array([[prediction[label] for label in job.labels] for prediction in predictions])
    return np.log(shares.clip(min=np.finfo(float).tiny))
