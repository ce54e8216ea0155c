"""This module picks typical members of a set of vectors, by k-means clustering."""

import warnings
from typing import NamedTuple

import numpy as np


class Clusters(NamedTuple):
    """`Clusters` gives each vector's cluster, and each cluster's most central vector."""

    assignments: np.ndarray
    representatives: np.ndarray
    """This holds the index of a vector for each cluster."""

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.assignments, minlength=len(self.representatives))


def cluster(
    vectors: np.ndarray, count: int, seed: int, weights: np.ndarray | None = None
) -> Clusters:
    """Divide the vectors into exactly `count` clusters, of which none is empty."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if count >= len(vectors):
        return Clusters(np.arange(len(vectors)), np.arange(len(vectors)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(count, n_init=1, max_iter=50, random_state=seed).fit(
            vectors, sample_weight=weights
        )
    assignments = means.labels_.copy()
    distances = np.square(vectors - means.cluster_centers_[assignments]).sum(axis=1)
    # Equal vectors can leave a cluster empty. It then takes a member from the largest one.
    for empty in np.setdiff1d(np.arange(count), assignments):
        largest = np.bincount(assignments).argmax()
        assignments[np.flatnonzero(assignments == largest)[-1]] = empty
    order = np.lexsort((distances, assignments))
    firsts = np.searchsorted(assignments[order], np.arange(count))
    return Clusters(assignments, order[firsts])
