"""This module measures inter-annotator agreement, corrected for chance."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import Any


def agreement(annotations: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Return the observed agreement, chance agreement and kappa of the annotators' label lists.

    Kappa is Cohen's for two annotators and Fleiss's for more. It is None if every annotation has
    the same label.
    """
    pairs = list(combinations(annotations, 2))
    observed = fmean(a == b for first, second in pairs for a, b in zip(first, second, strict=True))
    if len(annotations) == 2:
        first, second = map(Counter, annotations)
    else:
        first = second = Counter(label for labels in annotations for label in labels)
    chance = sum(first[label] * second[label] for label in first) / (first.total() * second.total())
    return {
        "observed": observed,
        "chance": chance,
        "kappa": (observed - chance) / (1 - chance) if chance < 1 else None,
        "kappa_kind": "cohen" if len(annotations) == 2 else "fleiss",
    }
