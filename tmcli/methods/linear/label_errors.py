"""The labels that a linear model, trained on the other examples, disputes most."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmcli.data.dataset import labels_of
from tmcli.data.examples import Example
from tmcli.data.leakage.units import units_of
from tmcli.data.splits.sampling import folds
from tmcli.errors import InputError, listed
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures
from tmcli.progress import track
from tmcli.tasks import task_for

_FOLDS = 5
# Strong, so that the wrong labels in the other folds are not learnt.
_C = {"classification": 0.2, "pairs": 0.1, "tagging": 0.1}


class Suspect(NamedTuple):
    example: int
    decision: int
    suggested: str
    margin: float
    """By how much the suggested label beats the given one, plus how ill the given one fits."""


def suspects(examples: Sequence[Example], seed: int) -> list[Suspect]:
    """Each disputed example at its most disputed decision, the likeliest slip first."""
    if examples[0].task not in _C:
        raise InputError(f"--labels is for {listed(_C)}; not for {examples[0].task}. Drop it.")
    labels = labels_of(examples)
    numbers = {label: number for number, label in enumerate(labels)}
    given = np.array([numbers[label] for example in examples for label in example.targets])
    sizes = np.array([len(example.targets) for example in examples])
    fold_of = folds(examples, units_of(examples), _FOLDS, seed)
    best, margins = _disputes(examples, given, np.repeat(fold_of, sizes))
    found = []
    for index, (start, size) in enumerate(zip(np.cumsum(sizes) - sizes, sizes, strict=True)):
        at = int(margins[start : start + size].argmax())
        if margins[start + at] > 0:
            found.append(Suspect(index, at, labels[best[start + at]], float(margins[start + at])))
    return sorted(found, key=lambda suspect: -suspect.margin)


def _disputes(
    examples: Sequence[Example], given: np.ndarray, fold_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each decision: the best label out of fold, and the doubt that falls on the given one."""
    from sklearn.svm import LinearSVC

    task = examples[0].task
    _, matrix = SparseFeatures.learn(
        EXTRACTORS[task_for(task).input_shape], [example.input for example in examples]
    )
    best, margins = given.copy(), np.zeros(len(given))
    with track("Cross-validating") as show, warnings.catch_warnings(action="ignore"):
        for fold in range(_FOLDS):
            show(fold / _FOLDS, "")
            held = fold_of == fold
            if not held.any() or len(np.unique(given[~held])) < 2 or not matrix.shape[1]:
                continue
            svm = LinearSVC(C=_C[task], tol=1e-2, random_state=0).fit(matrix[~held], given[~held])
            # A label that no other fold has cannot be judged.
            held &= np.isin(given, svm.classes_)
            if held.any():
                scores = svm.decision_function(matrix[held])
                scores = scores if scores.ndim == 2 else np.stack([-scores, scores], axis=1)
                own = scores[np.arange(len(scores)), np.searchsorted(svm.classes_, given[held])]
                best[held], lead = svm.classes_[scores.argmax(axis=1)], scores.max(axis=1) - own
                # In a hard case the given label comes second. In a slip it does not fit at all.
                margins[held] = np.where(lead > 0, lead - np.minimum(own, 0), 0)
    return best, margins
