"""This module self-trains a tagger: it tags unlabelled sentences, and trains again on them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.labels.tag_schemes import is_entity_scheme, spans_of
from tmcli.methods.base import Model
from tmcli.methods.transformer.semi_supervised.pseudo_labels import UNSURE
from tmcli.methods.transformer.semi_supervised.self_training import SelfTraining
from tmcli.tasks.base import per_input

# Among the sentences with the same number of entities, this most confident share is kept.
_KEPT_SHARE = 0.7


class TaggerSelfTraining(SelfTraining):
    """This class pseudo-labels every word of each sentence that is tagged with confidence."""

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        words = sum(map(len, self.job.unlabeled))
        # Any tags will do to time the second training.
        trial_job = self.with_pseudo_labels([word % len(self.job.labels) for word in range(words)])
        first_stage = self.supervised.expected_seconds(self.job.unlabeled)
        return first_stage + _KEPT_SHARE * self.method_class(trial_job).expected_seconds(scored)

    def guess_labels(self, model: Model) -> np.ndarray:
        """Return a tag's index for each unlabelled word, or `UNSURE` in a sentence left out."""
        job = self.job
        predictions = model.predict(job.unlabeled)
        tags = [list(prediction) for prediction in predictions]
        entity_counts = [0] * len(tags)
        if is_entity_scheme(job.labels):
            tags = with_commonest_types(job.unlabeled, tags, job.labels)
            entity_counts = [len(spans_of(sentence)) for sentence in tags]
        uncertainties = [job.task.uncertainty(one, model.decision_rule) for one in predictions]
        is_kept = most_confident(np.array(uncertainties), np.array(entity_counts), _KEPT_SHARE)
        index = {label: number for number, label in enumerate(job.labels)}
        return np.array(
            [
                index[tag] if keep else UNSURE
                for sentence, keep in zip(tags, is_kept, strict=True)
                for tag in sentence
            ]
        )

    def examples_from(self, guesses: list[int]) -> list[Example]:
        """Return the unlabelled sentences whose words have guesses, as examples."""
        job = self.job
        by_sentence = per_input(np.array(guesses), [len(words) for words in job.unlabeled])
        return [
            TaggedSentence(words, tuple(job.labels[tag] for tag in tags))
            for words, tags in zip(job.unlabeled, by_sentence, strict=True)
            if len(tags) and tags[0] != UNSURE
        ]


def with_commonest_types(
    sentences: Sequence[Sequence[str]], tags: list[list[str]], labels: list[str]
) -> list[list[str]]:
    """Return the tags, giving all mentions of a name the type that more than half of them have.

    A name seldom changes its type within a corpus, so its clear mentions correct the unclear ones.
    """
    mentions = [
        (number, span, " ".join(words[span.start : span.end]).casefold())
        for number, (words, sentence) in enumerate(zip(sentences, tags, strict=True))
        for span in spans_of(sentence)
    ]
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for _, span, name in mentions:
        votes[name][span.label] += 1
    revised = [list(sentence) for sentence in tags]
    for number, span, name in mentions:
        ((winner, count),) = votes[name].most_common(1)
        # Each tag keeps its prefix, such as `B-`.
        renamed = [tag[:2] + winner for tag in tags[number][span.start : span.end]]
        if 2 * count > votes[name].total() and set(renamed) <= set(labels):
            revised[number][span.start : span.end] = renamed
    return revised


def most_confident(
    uncertainties: np.ndarray, entity_counts: np.ndarray, share: float
) -> np.ndarray:
    """Return a mask of the least uncertain `share` of the sentences with each number of entities.

    A tagger is most confident where it finds nothing. One ranking over all sentences would
    therefore teach it to find ever fewer entities.
    """
    is_kept = np.zeros(len(uncertainties), bool)
    for count in np.unique(entity_counts):
        members = np.flatnonzero(entity_counts == count)
        ranked = members[np.argsort(uncertainties[members], kind="stable")]
        is_kept[ranked[: round(share * len(members))]] = True
    return is_kept
