"""This module finds likely label errors: examples where a cross-validated SVM disagrees."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmcli.data.dataset import labels_of
from tmcli.data.examples import Example
from tmcli.data.leakage.clusters import units_of
from tmcli.data.splits.sampling import folds
from tmcli.errors import InputError, listed
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures
from tmcli.progress import track
from tmcli.tasks import task_for

_FOLDS = 5
# The regularisation is strong, so that the SVM does not learn the wrong labels in the other folds.
_SVM_C = {"classification": 0.2, "pairs": 0.1, "tagging": 0.1}


class Suspect(NamedTuple):
    """A `Suspect` is an example whose label may be wrong, with the label that the SVM prefers."""

    example: int
    decision: int
    """This is the index of the word whose tag may be wrong, or 0 if a whole text is labelled."""
    suggested: str
    margin: float
    """This measures how strongly the SVM rejects the example's label. Higher is more suspicious.

    It is the SVM's top score minus its score for the example's label, plus the amount by which that
    label's score is below 0. For example, a top score of 1 and a label score of -0.5 give
    1.5 + 0.5 = 2.
    """


def find_label_errors(examples: Sequence[Example], seed: int) -> list[Suspect]:
    """Return the examples whose label a cross-validated SVM disputes, most suspicious first.

    In a tagging task, a sentence with several disputed tags is listed once, with the position of
    its most suspicious tag.
    """
    if examples[0].task not in _SVM_C:
        raise InputError(
            f"--labels is for {listed(_SVM_C)}, and this task is {examples[0].task}. Drop it."
        )
    labels = labels_of(examples)
    label_ids = {label: index for index, label in enumerate(labels)}
    given = np.array([label_ids[label] for example in examples for label in example.targets])
    sizes = np.array([len(example.targets) for example in examples])
    fold_of = folds(examples, units_of(examples), _FOLDS, seed)
    best, margins = _cross_validate(examples, given, np.repeat(fold_of, sizes))
    disputed = []
    for index, (start, size) in enumerate(zip(np.cumsum(sizes) - sizes, sizes, strict=True)):
        position = int(margins[start : start + size].argmax())
        row = start + position
        if margins[row] > 0:
            disputed.append(Suspect(index, position, labels[best[row]], float(margins[row])))
    return sorted(disputed, key=lambda suspect: -suspect.margin)


def _cross_validate(
    examples: Sequence[Example], given: np.ndarray, fold_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cross-validate an SVM, and return arrays of its predicted label indices and its margins.

    `given` holds the dataset's label indices, and `fold_of` the fold numbers. All four arrays have
    an entry for each text, or each word to tag. A margin (see `Suspect.margin`) measures how
    strongly the SVM rejects the dataset's label.
    """
    from sklearn.svm import LinearSVC

    task = examples[0].task
    _, matrix = SparseFeatures.learn(
        EXTRACTORS[task_for(task).input_shape], [example.input for example in examples]
    )
    best = given.copy()
    margins = np.zeros(len(given))
    with track("Cross-validating") as show, warnings.catch_warnings(action="ignore"):
        for fold in range(_FOLDS):
            show(fold / _FOLDS, "")
            held_out = fold_of == fold
            if not held_out.any() or len(np.unique(given[~held_out])) < 2 or not matrix.shape[1]:
                continue
            svm = LinearSVC(C=_SVM_C[task], tol=1e-2, random_state=0).fit(
                matrix[~held_out], given[~held_out]
            )
            # A label that no other fold has cannot be judged.
            held_out &= np.isin(given, svm.classes_)
            if held_out.any():
                scores = svm.decision_function(matrix[held_out])
                if scores.ndim == 1:
                    scores = np.stack([-scores, scores], axis=1)
                given_columns = np.searchsorted(svm.classes_, given[held_out])
                given_scores = scores[np.arange(len(scores)), given_columns]
                best[held_out] = svm.classes_[scores.argmax(axis=1)]
                lead = scores.max(axis=1) - given_scores
                # In a hard example the given label comes second. A wrong label does not fit at all.
                margins[held_out] = np.where(lead > 0, lead - np.minimum(given_scores, 0), 0)
    return best, margins
