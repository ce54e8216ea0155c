"""This module chooses the texts to label next: at random, for diversity, or by uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmcli.analysis.clustering import cluster
from tmcli.data.examples import LabelledText
from tmcli.data.leakage.duplicates import find_duplicates
from tmcli.inference.text_vectors import Embed, plain_text
from tmcli.methods.base import Model
from tmcli.progress import summed_shares, track, without_bars
from tmcli.runs.seen_texts import Seen

# A batch is picked from this many times as many of the most uncertain texts. On five data sets,
# factors from 5 to 20 scored within a point of each other.
_SHORTLIST_FACTOR = 10
# A first batch is picked from a random sample of this size, or of this many texts for each pick.
_SAMPLE_SIZE = 20_000
_SAMPLE_FACTOR = 10
# At most this many labelled texts for each pick show which kinds of text are covered already.
_LABELLED_FACTOR = 2
_CHUNK = 2048


@dataclass(frozen=True)
class Choice:
    """A `Choice` is the index of a chosen input, with how and why it was chosen."""

    index: int
    selected_by: str
    reason: str
    prediction: Any = None


@dataclass(frozen=True)
class Pool:
    """A `Pool` holds the inputs to choose from, and those that a choice must not resemble."""

    inputs: Sequence[Any]
    known: Sequence[Any]
    """These inputs are labelled or held out."""
    seen: Seen

    def distinct(self, order: np.ndarray, count: int) -> np.ndarray:
        """Return the first `count` indices in `order` whose inputs are new.

        An input is not new if it nearly duplicates an earlier one, a known one, or one that the
        model was trained on. Only as much of `order` is examined as is needed.
        """
        known = [LabelledText(plain_text(raw), "") for raw in self.known]
        examined = count + count // 2
        while True:
            head = order[:examined]
            examples = [LabelledText(plain_text(self.inputs[index]), "") for index in head]
            clusters = find_duplicates([*known, *examples]).near
            _, firsts = np.unique(clusters, return_index=True)
            is_new = np.isin(np.arange(len(head)) + len(known), firsts)
            kept = head[is_new & ~self.seen.trained_on_duplicates(examples)]
            if len(kept) >= count or examined >= len(order):
                return kept[:count]
            examined *= 4


def choose_at_random(pool: Pool, count: int, seed: int) -> list[Choice]:
    """Choose a uniform random sample."""
    order = np.random.default_rng(seed).permutation(len(pool.inputs))
    reason = "It was drawn at random, so it is fit for testing."
    return [Choice(index, "random", reason) for index in pool.distinct(order, count).tolist()]


def choose_diverse(pool: Pool, count: int, seed: int, embed: Embed) -> list[Choice]:
    """Choose the most central text of each of `count` clusters, the largest cluster first.

    If some texts are labelled, there are more clusters, and those with the fewest labels for their
    size are used.
    """
    random = np.random.default_rng(seed)
    size = max(_SAMPLE_SIZE, _SAMPLE_FACTOR * count)
    sample = pool.distinct(random.permutation(len(pool.inputs)), size)
    if not len(sample):
        return []
    labelled = [
        pool.known[index]
        for index in random.permutation(len(pool.known))[: _LABELLED_FACTOR * count]
    ]
    vectors = embed([*(pool.inputs[index] for index in sample), *labelled])
    candidates = vectors[: len(sample)]
    clusters = cluster(candidates, count + len(labelled), seed)
    nearest = (vectors[len(sample) :] @ candidates[clusters.representatives].T).argmax(axis=1)
    sizes = clusters.sizes
    labelled_per_cluster = np.bincount(nearest, minlength=len(sizes))
    # The square puts even a large cluster that has labels behind most of those that have none.
    priority = sizes / (1 + labelled_per_cluster) ** 2
    return [
        Choice(
            int(sample[clusters.representatives[number]]),
            "diversity",
            "It is typical of a group of similar texts, which is "
            f"{sizes[number] / len(sample):.1%} of the pool.",
        )
        for number in np.argsort(-priority, kind="stable")[:count]
    ]


def choose_uncertain(pool: Pool, count: int, seed: int, model: Model, embed: Embed) -> list[Choice]:
    """Cluster the texts on which the model is least sure, and choose the centre of each cluster.

    The most uncertain texts alone would be much alike, and would each teach the same thing.
    """
    task, rule = model.task, model.decision_rule
    uncertainties = []
    with track("Predicting") as show, summed_shares():
        for start in range(0, len(pool.inputs), _CHUNK):
            with without_bars():
                predictions = model.predict(task.prepare_all(pool.inputs[start : start + _CHUNK]))
            uncertainties += [task.uncertainty(prediction, rule) for prediction in predictions]
            show(len(uncertainties) / len(pool.inputs), "")
    # The shuffle breaks ties, so that the order of the file does not.
    shuffled = np.random.default_rng(seed).permutation(len(pool.inputs))
    order = shuffled[np.argsort(-np.array(uncertainties)[shuffled], kind="stable")]
    shortlist = pool.distinct(order, _SHORTLIST_FACTOR * count)
    if not len(shortlist):
        return []
    with summed_shares(warn=False):
        clusters = cluster(embed([pool.inputs[index] for index in shortlist]), count, seed)
        chosen = shortlist[np.sort(clusters.representatives)].tolist()
        predictions = model.predict(task.prepare_all(pool.inputs[index] for index in chosen))
    return [
        Choice(index, "uncertainty", task.doubt(prediction, rule), prediction)
        for index, prediction in zip(chosen, predictions, strict=True)
    ]
