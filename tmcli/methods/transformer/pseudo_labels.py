"""Guessing the classes of plain texts from their features and those of a few labelled ones."""

import warnings

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from tmcli.progress import track

UNSURE = -1
_NEIGHBOURS, _NEIGHBOURS_SAY = 15, 0.7
_SPREAD = 3.0
"""Of a text's logits. They are scaled to it, since a model of few labels is sure of nothing."""
_BALANCING_STEPS, _SOLVER_STEPS = 50, 30


def pseudo_labels(features: np.ndarray, known: list[int], rounds: int) -> np.ndarray:
    """A class, or `UNSURE`, for each row of `features` past the first, which have `known` ones.

    Each round trusts a larger share of each class. The classes get the shares that they have
    among the known ones, or the commonest would swallow the rest.
    """
    rows = features.astype(np.float32) - features.mean(axis=0, dtype=np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    shares, count = np.bincount(known) / len(known), len(known)
    certain, guesses = np.eye(len(shares))[known], np.full(len(rows) - count, UNSURE)
    with track("Self-training") as show:
        neighbours = _neighbours(rows, count, len(shares))
        for number in range(rounds):
            show(number / rounds, f"round {number + 1}")
            logits = _logits(rows, np.append(known, guesses))[count:]
            own = _with_shares(logits * _SPREAD / (logits.std(axis=1).mean() or 1.0), shares)
            near = neighbours @ np.vstack([certain, own])
            mixed = (1 - _NEIGHBOURS_SAY) * own + _NEIGHBOURS_SAY * near
            probabilities = _with_shares(np.log(mixed + 1e-6), shares)
            guesses = _surest(probabilities, shares * (number + 1) / rounds)
    return guesses


def _logits(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    model = LogisticRegression(class_weight="balanced", max_iter=_SOLVER_STEPS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows[classes != UNSURE], classes[classes != UNSURE])
    scores = model.decision_function(rows)
    return scores if scores.ndim == 2 else np.column_stack([-scores, scores])


def _neighbours(rows: np.ndarray, count: int, classes: int) -> sparse.csr_array:
    """(plain texts, all texts): takes the mean over those near it, and those that it is near."""
    nearest = min(_NEIGHBOURS, 1 + len(rows) // (4 * classes))
    index = NearestNeighbors(n_neighbors=nearest, algorithm="brute").fit(rows)
    links = sparse.csr_array(index.kneighbors_graph(rows[count:]))
    links += sparse.hstack([sparse.csr_array((links.shape[0], count)), links[:, count:].T])
    return sparse.diags_array(1 / links.sum(axis=1)) @ links


def _with_shares(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Probabilities whose mean is `shares`, by a bias for each class."""
    for _ in range(_BALANCING_STEPS):
        logits = logits + np.log(shares / softmax(logits, axis=1).mean(axis=0).clip(1e-12))
    return softmax(logits, axis=1)


def _surest(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    guesses, best = np.full(len(probabilities), UNSURE), probabilities.argmax(axis=1)
    for label, share in enumerate(shares):
        members = np.flatnonzero(best == label)
        order = np.argsort(-probabilities[members, label], kind="stable")
        guesses[members[order[: round(share * len(probabilities))]]] = label
    return guesses
