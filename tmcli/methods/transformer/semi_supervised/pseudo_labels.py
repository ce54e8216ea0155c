"""This module assigns pseudo-labels to unlabelled texts, from features and a few labelled texts."""

import warnings

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from tmcli.progress import track

UNSURE = -1
"""This value stands in for the pseudo-label of a text that is left unlabelled."""
_NEIGHBOURS = 15
# A text's class probabilities are mixed with those of its neighbours, which get this weight.
_NEIGHBOUR_WEIGHT = 0.7
_LOGIT_STD = 3.0
"""This is the standard deviation to which logits are scaled before choosing pseudo-labels.

It is measured across each text's classes, and averaged over the texts. Without the scaling, a
classifier trained on few examples would give nearly uniform probabilities.
"""
_BALANCING_STEPS = 50
_SOLVER_STEPS = 30


def pseudo_labels(features: np.ndarray, known: list[int], rounds: int) -> np.ndarray:
    """Return a pseudo-label (a class index or `UNSURE`) for each unlabelled row of `features`.

    `features` is an array of shape (texts, embedding size). It starts with the labelled texts,
    whose class indices are in `known`. Each of the `rounds` trains a classifier on the labels so
    far, and labels more texts: with 4 rounds, up to 25%, 50%, 75% and then 100% of them. A class
    with 30% of `known` gets at most 30% of the texts, so that no class takes over.
    """
    rows = features.astype(np.float32) - features.mean(axis=0, dtype=np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    labelled_count = len(known)
    shares = np.bincount(known) / labelled_count
    one_hot = np.eye(len(shares))[known]
    guesses = np.full(len(rows) - labelled_count, UNSURE)
    with track("Self-training") as show:
        neighbours = _neighbour_graph(rows, labelled_count, len(shares))
        for index in range(rounds):
            show(index / rounds, f"round {index + 1}")
            logits = _logits(rows, np.append(known, guesses))[labelled_count:]
            predicted = _match_class_shares(
                logits * _LOGIT_STD / (logits.std(axis=1).mean() or 1.0), shares
            )
            from_neighbours = neighbours @ np.vstack([one_hot, predicted])
            mixed = (1 - _NEIGHBOUR_WEIGHT) * predicted + _NEIGHBOUR_WEIGHT * from_neighbours
            probabilities = _match_class_shares(np.log(mixed + 1e-6), shares)
            guesses = _most_confident(probabilities, shares * (index + 1) / rounds)
    return guesses


def _logits(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Fit logistic regression on the feature vectors in `rows`, and return the logits of each.

    `classes` holds each row's class index, or `UNSURE` to leave that row out of the fit.
    """
    model = LogisticRegression(class_weight="balanced", max_iter=_SOLVER_STEPS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows[classes != UNSURE], classes[classes != UNSURE])
    scores = model.decision_function(rows)
    return scores if scores.ndim == 2 else np.column_stack([-scores, scores])


def _neighbour_graph(rows: np.ndarray, labelled_count: int, classes: int) -> sparse.csr_array:
    """Return a sparse matrix that averages values over each unlabelled text's neighbours.

    `rows` holds a feature vector for each text, and the first `labelled_count` texts are labelled.
    The result has shape (unlabelled texts, all texts). B is a neighbour of A if B is among the
    texts nearest to A, or if B is unlabelled and A is among the texts nearest to B. `classes` is
    the number of classes: with few texts per class, fewer neighbours are used.
    """
    nearest = min(_NEIGHBOURS, 1 + len(rows) // (4 * classes))
    index = NearestNeighbors(n_neighbors=nearest, algorithm="brute").fit(rows)
    links = sparse.csr_array(index.kneighbors_graph(rows[labelled_count:]))
    links += sparse.hstack(
        [sparse.csr_array((links.shape[0], labelled_count)), links[:, labelled_count:].T]
    )
    return sparse.diags_array(1 / links.sum(axis=1)) @ links


def _match_class_shares(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return class probabilities whose mean over the rows is `shares`, by fitting class biases."""
    for _ in range(_BALANCING_STEPS):
        logits = logits + np.log(shares / softmax(logits, axis=1).mean(axis=0).clip(1e-12))
    return softmax(logits, axis=1)


def _most_confident(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return each row's most probable class, or `UNSURE` if too many rows rank above it.

    `shares[c]` is the largest fraction of all the rows that may get class c. With 100 rows and a
    share of 0.2, of the rows that favour c, only the 20 that give c the highest probability get it.
    """
    guesses = np.full(len(probabilities), UNSURE)
    best = probabilities.argmax(axis=1)
    for label, share in enumerate(shares):
        members = np.flatnonzero(best == label)
        order = np.argsort(-probabilities[members, label], kind="stable")
        guesses[members[order[: round(share * len(probabilities))]]] = label
    return guesses
