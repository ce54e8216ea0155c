"""This module finds the words that are most indicative of each class."""

from collections import defaultdict
from collections.abc import Iterable
from heapq import nlargest

import numpy as np

from tmcli.data.text.private_terms import is_digest
from tmcli.inference.explanations.words import label_margin
from tmcli.methods.linear.features import WORD_FEATURE_PREFIX
from tmcli.methods.linear.model import LinearModel

WordsByClass = dict[str, list[tuple[str, float]]]
"""This maps each class to its (word, weight) pairs, with the largest weight first."""

_SMOOTHING_COUNT = 2
"""This is added to a word's count when averaging its attributions, to rank rare words lower."""


def from_weights(model: LinearModel, top_k: int) -> WordsByClass:
    """Return each class's `top_k` most indicative words, from a linear model's weights.

    For a tagger, features such as suffixes and neighbouring words are ignored, and a word's weight
    for PER is the larger of its weights for B-PER and I-PER. A word that occurred in only one
    training text is left out, because the model stores its hash and not its spelling.
    """
    features = list(model.features.columns)
    labels = model.decision_rule.labels
    prefix = WORD_FEATURE_PREFIX if model.task.spec.is_per_word else ""
    rows = [
        row
        for row, feature in enumerate(features)
        if feature.startswith(prefix) and not is_digest(feature)
    ]
    weights = model.weights[rows]
    words_by_class = {}
    for name in sorted(model.task.classes(labels)):
        label_indices = [
            index for index, label in enumerate(labels) if model.task.classes([label]) == {name}
        ]
        margins = np.max([label_margin(weights, index) for index in label_indices], axis=0)
        best = np.argsort(-margins, kind="stable")[:top_k]
        words_by_class[name] = [
            (features[rows[index]].removeprefix(prefix), float(margins[index]))
            for index in best
            if margins[index] > 0
        ]
    return words_by_class


def from_texts(
    classes: Iterable[str], attributions: Iterable[tuple[str, str, float]], top_k: int
) -> WordsByClass:
    """Return each class's `top_k` words with the highest mean weight over many explained texts.

    `attributions` holds a (class, word, weight) triple for each word of each explanation.
    """
    weights: dict[str, dict[str, list[float]]] = {
        name: defaultdict(list) for name in sorted(classes)
    }
    for name, word, weight in attributions:
        weights[name][word].append(weight)
    words_by_class = {}
    for name, by_word in weights.items():
        means = {
            word: sum(values) / (len(values) + _SMOOTHING_COUNT) for word, values in by_word.items()
        }
        best = nlargest(top_k, means, key=means.__getitem__)
        words_by_class[name] = [(word, means[word]) for word in best if means[word] > 0]
    return words_by_class
