"""This module finds the new texts that are unlike the reference, and groups them by topic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmcli.analysis.clustering import cluster
from tmcli.data.text.tokenization import terms
from tmcli.inference.text_vectors import lsa_vectors

_FOLDS = 5
_REGULARISER = 2.0
# The rank of a text's fit is spread over this range, so that it weighs about as much as one word.
_FIT_RANGE = 0.7
_MOST_CLUSTERS = 10
_TEXTS_PER_CLUSTER = 10
_FEWEST_IN_CLUSTER = 3
_TELLING_WORDS = 6
# Two clusters are one topic if they share this many telling words.
_SHARED_WORDS = 2


def novelty_scores(
    texts: Sequence[str], is_new: np.ndarray, fit: np.ndarray | None, vectors: np.ndarray | None
) -> np.ndarray:
    """Return how much each text looks like a new one, by a cross-validated domain classifier.

    The classifier learns to tell new texts from the reference by their words, by how well they
    `fit` the model, and by the model's own embeddings if it has any.
    """
    from scipy import sparse
    from scipy.stats import rankdata
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    # The empty term is in every text, so that the vocabulary cannot be empty.
    words = TfidfVectorizer(analyzer=lambda text: ["", *terms(text)], sublinear_tf=True, min_df=2)
    features = [words.fit_transform(texts)]
    if fit is not None:
        features.append(sparse.csr_array(_FIT_RANGE * (rankdata(fit)[:, None] / len(fit) - 0.5)))
    if vectors is not None:
        features.append(sparse.csr_array(vectors))
    return cross_val_predict(
        LogisticRegression(C=_REGULARISER, class_weight="balanced", max_iter=1000),
        sparse.hstack(features, format="csr"),
        is_new,
        cv=StratifiedKFold(_FOLDS, shuffle=True, random_state=0),
        method="decision_function",
    )


@dataclass(frozen=True)
class Topic:
    """A `Topic` is a cluster of unfamiliar texts, with the words that set it apart."""

    members: list[int]
    """These are the texts' indices, the most typical first."""
    words: list[str]
    evidence: float
    """This is the G-test statistic of the first word, which grows with size and with novelty."""


def topics(
    texts: Sequence[str], reference: Sequence[str], vectors: np.ndarray | None
) -> list[Topic]:
    """Cluster the unfamiliar `texts` by k-means, and return the most striking cluster first."""
    if len(texts) < _FEWEST_IN_CLUSTER:
        return []
    points = lsa_vectors(texts) if vectors is None else vectors
    word_sets = [_words(text) for text in texts]
    usual = Counter(word for text in reference for word in _words(text))

    def topic_of(members: list[int]) -> Topic:
        counts = Counter(word for index in members for word in word_sets[index])
        evidence = {
            word: _g_statistic(count, len(members), usual[word], len(reference))
            for word, count in sorted(counts.items())
            if count > 1
        }
        telling = sorted(filter(evidence.get, evidence), key=evidence.__getitem__, reverse=True)
        order = np.argsort(-points[members] @ points[members].mean(axis=0), kind="stable")
        typical = [members[position] for position in order]
        return Topic(typical, telling[:_TELLING_WORDS], max(evidence.values(), default=0.0))

    count = min(_MOST_CLUSTERS, max(1, len(texts) // _TEXTS_PER_CLUSTER))
    assignments = cluster(points, count, seed=0).assignments
    found = [topic_of(np.flatnonzero(assignments == number).tolist()) for number in range(count)]
    merged: list[Topic] = []
    for topic in sorted(found, key=lambda one: -one.evidence):
        same = [one for one in merged if len(set(topic.words) & set(one.words)) >= _SHARED_WORDS]
        if same:
            merged[merged.index(same[0])] = topic_of(same[0].members + topic.members)
        else:
            merged.append(topic)
    kept = [topic for topic in merged if len(topic.members) >= _FEWEST_IN_CLUSTER and topic.words]
    return sorted(kept, key=lambda one: -one.evidence)


def _words(text: str) -> set[str]:
    """Return a text's words, without numbers, punctuation, or fragments such as the t of won't."""
    words = (term for term in terms(text) if any(map(str.isalpha, term)))
    return {word for word in words if len(word) > 1 or not word.isascii()}


def _g_statistic(count: int, size: int, usual_count: int, usual_size: int) -> float:
    """Return the evidence that a word is in more of a cluster's texts than of the usual ones."""
    from scipy.special import xlogy

    # A word that is not twice as common as usual tells a reader little, however sure the test is.
    if count / size < 2 * usual_count / usual_size:
        return 0.0
    table = np.array([[count, size - count], [usual_count, usual_size - usual_count]])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(2 * xlogy(table, table / expected).sum())
