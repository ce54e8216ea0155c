"""This module gives a tagger's prediction its probabilities, by the forward-backward algorithm.

A tag sequence's probability is the softmax of its total score among all sequences. The same
transition scores apply as in decoding, so a forbidden sequence has no probability.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmcli.data.labels.tag_schemes import Span, continues

_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class TagLattice:
    """A `TagLattice` holds the scores of all tag sequences of one sentence, and the chosen one."""

    logits: np.ndarray
    """This array has the shape (words, labels)."""
    transitions: np.ndarray
    """`transitions[a, b]` scores label b after label a. The last row and column are the edges."""
    labels: Sequence[str]
    path: Sequence[int]

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the exponentials of the logits and of the transitions, scaled to at most 1."""
        logits = self.logits.astype(np.float64)
        emissions = np.exp(logits - logits.max(axis=1, keepdims=True)).clip(min=_TINY**0.25)
        return emissions, np.exp(self.transitions - self.transitions.max()).clip(min=_TINY**0.25)

    @cached_property
    def _forward(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the forward weights, scaled to sum to 1 for each word, and the scaling divisors.

        The divisors have one more entry, for the end of the sentence.
        """
        emissions, steps = self._factors
        forward = np.empty_like(emissions)
        divisors = np.empty(len(emissions) + 1)
        arriving = steps[-1, :-1]
        for position, emission in enumerate(emissions):
            weights = arriving * emission
            divisors[position] = weights.sum()
            forward[position] = weights / divisors[position]
            arriving = forward[position] @ steps[:-1, :-1]
        divisors[-1] = forward[-1] @ steps[:-1, -1]
        return forward, divisors

    @cached_property
    def _backward(self) -> np.ndarray:
        """Return the backward weights, scaled so that forward times backward is a probability."""
        emissions, steps = self._factors
        _, divisors = self._forward
        backward = np.empty_like(emissions)
        backward[-1] = steps[:-1, -1] / divisors[-1]
        for position in range(len(emissions) - 1, 0, -1):
            leaving = emissions[position] * backward[position]
            backward[position - 1] = steps[:-1, :-1] @ leaving / divisors[position]
        return backward

    def log_probability(self) -> float:
        """Return the log probability of the chosen tag sequence."""
        if not len(self.path):
            return 0.0
        emissions, steps = self._factors
        chosen = np.log(emissions[np.arange(len(emissions)), self.path]).sum()
        chosen += np.log(steps[[-1, *self.path], [*self.path, -1]]).sum()
        return min(0.0, float(chosen - np.log(self._forward[1]).sum()))

    def entity_probability(self, start: int, end: int) -> float:
        """Return the probability that words `start` to `end` are exactly the chosen entity."""
        emissions, steps = self._factors
        forward, divisors = self._forward
        first, last = self.path[start], self.path[end - 1]
        probability = steps[-1, first]
        if start:
            is_apart = [not continues(tag, self.labels[first]) for tag in self.labels]
            probability = forward[start - 1] @ (steps[:-1, first] * is_apart)
        for position in range(start, end):
            probability *= emissions[position, self.path[position]] / divisors[position]
            if position > start:
                probability *= steps[self.path[position - 1], self.path[position]]
        if end == len(emissions):
            return min(1.0, float(probability * self._backward[-1, last]))
        is_apart = [not continues(self.labels[last], tag) for tag in self.labels]
        leaving = emissions[end] * self._backward[end] * is_apart
        return min(1.0, float(probability * (steps[last, :-1] @ leaving) / divisors[end]))


class ScoredTags(list[str]):
    """`ScoredTags` is a sentence's predicted tags, from which probabilities can be computed."""

    def __init__(
        self, tags: Iterable[str], lattice: TagLattice, positions: Sequence[int] | None = None
    ) -> None:
        """`positions` gives the index of each word of the `lattice`, if the model saw only some."""
        super().__init__(tags)
        self.lattice = lattice
        self.positions = range(len(self)) if positions is None else positions

    def entity_score(self, span: Span) -> float:
        """Return the probability of one of the predicted entities, whose offsets count words."""
        start, end = (bisect_left(self.positions, edge) for edge in (span.start, span.end))
        path, labels = self.lattice.path, self.lattice.labels
        # Punctuation that the model did not see may have divided the entity that it predicted.
        while start and continues(labels[path[start - 1]], labels[path[start]]):
            start -= 1
        while end < len(path) and continues(labels[path[end - 1]], labels[path[end]]):
            end += 1
        return self.lattice.entity_probability(start, end)
