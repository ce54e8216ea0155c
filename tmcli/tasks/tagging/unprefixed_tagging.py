"""This module reads entities from a model whose tags lack IOB prefixes, such as `O` and `PER`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from tmcli.data.labels.tag_schemes import Span, spans_of, to_iob2
from tmcli.data.labels.unprefixed_tags import prefixed_names
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.entities import Tagging
from tmcli.tasks.tagging.scored_tags import ScoredTags


class UnprefixedTagging(Tagging):
    """This task is entity tagging for a model whose tags lack prefixes such as `B-` and `I-`.

    A prediction keeps the model's own tags, such as `PER PER O`. For scoring, they are converted to
    IOB2, which here gives `B-PER I-PER O`.
    """

    def __init__(self, labels: Iterable[str]) -> None:
        super().__init__()
        self._prefixed_names = prefixed_names(labels)

    def _prefixed(self, tags: Iterable[str]) -> list[str]:
        return [self._prefixed_names.get(tag, tag) for tag in tags]

    def decode(self, scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[list[str]]:
        labels = self._prefixed(decision_rule.labels)
        bare_names = dict(zip(labels, decision_rule.labels, strict=True))
        decoded = super().decode(scores, replace(decision_rule, labels=labels))
        return [
            ScoredTags((bare_names[tag] for tag in tags), tags.lattice)
            for tags in cast(list[ScoredTags], decoded)
        ]

    def answer(self, prediction: Sequence[str]) -> list[str]:
        return list(to_iob2(self._prefixed(prediction)))

    def spans(self, tags: Sequence[str]) -> list[Span]:
        return spans_of(self._prefixed(tags))

    def classes(self, labels: Sequence[str]) -> set[str]:
        return super().classes(self._prefixed(labels))
