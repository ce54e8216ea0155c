"""Each class's most telling words."""

from collections import defaultdict
from collections.abc import Iterable
from heapq import nlargest

import numpy as np

from tmcli.data.text.private_terms import is_digest
from tmcli.inference.explanations.units import lead
from tmcli.methods.linear.features import OWN_WORD
from tmcli.methods.linear.model import LinearModel

Telling = dict[str, list[tuple[str, float]]]
_DOUBT = 2
"""A mean is taken as if the word had also stood, to no effect, in this many more texts."""


def from_weights(model: LinearModel, most: int) -> Telling:
    """For a tagger, the weight of the word that is tagged, under the best tag of each type.

    The model has only a digest of a word that one training text had, so it cannot list that.
    """
    names, labels = [*model.features.columns], model.decision_rule.labels
    prefix = OWN_WORD if model.task.spec.is_per_word else ""
    rows = [at for at, name in enumerate(names) if name.startswith(prefix) and not is_digest(name)]
    found, weights = {}, model.weights[rows]
    for name in sorted(model.task.classes(labels)):
        own = [at for at, label in enumerate(labels) if model.task.classes([label]) == {name}]
        leads = np.max([lead(weights, at) for at in own], axis=0)
        best = np.argsort(-leads, kind="stable")[:most]
        found[name] = [
            (names[rows[at]].removeprefix(prefix), float(leads[at])) for at in best if leads[at] > 0
        ]
    return found


def from_texts(
    classes: Iterable[str], seen: Iterable[tuple[str, str, float]], most: int
) -> Telling:
    """From the (class, word, weight) of many explanations."""
    weights: dict[str, dict[str, list[float]]] = {
        name: defaultdict(list) for name in sorted(classes)
    }
    for name, word, weight in seen:
        weights[name][word].append(weight)
    found = {}
    for name, words in weights.items():
        means = {word: sum(own) / (len(own) + _DOUBT) for word, own in words.items()}
        found[name] = [
            (w, means[w]) for w in nlargest(most, means, means.__getitem__) if means[w] > 0
        ]
    return found
