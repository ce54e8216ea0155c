"""This module computes a vector for each class, from embeddings of examples and of class names.

A text is then classified by the cosine between its centred embedding and each class vector. All
embeddings here are the unit-length rows of an array of shape (texts, width).
"""

import math

import numpy as np
from scipy.special import softmax

from tmcli.methods.transformer.long_texts.window_pooling import unit_length

# A class's name counts as this many of its labelled examples.
_NAME_WEIGHT = 2.5
# Meaningful names have an `agreement` of 0.3 to 5, and arbitrary ones about 0.
_LEAST_NAME_AGREEMENT = 0.2
# These are the settings of the soft k-means that moves the class vectors towards unlabelled texts.
# More rounds help with many intents, but let the clusters of sentiment drift towards topics.
_ROUNDS = 3
_TEMPERATURE = 0.03
_NAME_ANCHOR = 0.4
# A cluster of fewer texts than this moves its vector less.
_FULL_CLUSTER = 10


def logit_scale(class_count: int) -> float:
    """Return the factor that turns cosines into logits at the start of fine-tuning.

    The more classes there are, the larger the lead that one needs for a high probability. With few
    classes, a large factor would bring the loss to zero before the encoder has learnt anything.
    """
    return 2 + 2 * math.log(class_count)


def from_examples(
    embeddings: np.ndarray, members: np.ndarray, names: np.ndarray | None = None
) -> np.ndarray:
    """Return a unit vector for each class: the centred mean of its examples and of its name.

    `members` has the shape (texts, classes). `names` is a result of `centred_names`.
    """
    sums = members.T @ unit_length(embeddings - embeddings.mean(axis=0))
    return unit_length(sums if names is None else sums + _NAME_WEIGHT * names)


def centred_names(names: np.ndarray, is_named: np.ndarray) -> np.ndarray:
    """Return the direction in which each class's name differs from the other names.

    `names` has a row for each class that `is_named`. In the result, any other class has zeros.
    """
    centred = np.zeros((len(is_named), names.shape[1]), np.float32)
    centred[is_named] = unit_length(names - names.mean(axis=0))
    return centred


def agreement(embeddings: np.ndarray, members: np.ndarray, vectors: np.ndarray) -> float:
    """Return how much closer the examples lie to their own class's vector than to any vector.

    The result is in standard deviations of all the similarities, and is about 0 for vectors that
    have nothing to do with the classes. A class whose vector is zero is left out.
    """
    has_vector = vectors.any(axis=1)
    similarities = (embeddings - embeddings.mean(axis=0)) @ vectors[has_vector].T
    own = similarities[members[:, has_vector] > 0]
    return float(own.mean() / similarities.std()) if own.any() else 0.0


def names_fit_examples(embeddings: np.ndarray, members: np.ndarray, names: np.ndarray) -> bool:
    """Return whether the names match their classes, as arbitrary or shuffled names would not."""
    return agreement(embeddings, members, names) > _LEAST_NAME_AGREEMENT


def from_unlabeled(embeddings: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Return a unit vector for each class, found by soft k-means that starts from the class names.

    Each round averages a cluster's centre with its name, which keeps the cluster from drifting to
    a topic that is no class. The vectors apply to embeddings that are centred on their mean.
    """
    centre = embeddings.mean(axis=0)
    texts = unit_length(embeddings - centre)
    # Names differ from texts in style. Centring halfway between the two removes part of that.
    anchors = unit_length(names - (centre + names.mean(axis=0)) / 2)
    vectors = anchors
    for _ in range(_ROUNDS):
        members = softmax(texts @ vectors.T / _TEMPERATURE, axis=1)
        trust = np.minimum(members.sum(axis=0) / _FULL_CLUSTER, 1)[:, None]
        vectors = unit_length(trust * unit_length(members.T @ texts) + _NAME_ANCHOR * anchors)
    return vectors
