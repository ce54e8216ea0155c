"""This module defines the decision rule, which holds what turns logits into predictions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Thresholds:
    """`Thresholds` holds the probabilities above which a multi-label model predicts each label."""

    shared: float = 0.5
    """This threshold applies to every label that has no entry in `by_label`."""
    by_label: dict[str, float] = field(default_factory=dict)
    at_least_one: bool = False
    """If true, the most probable label is predicted even when it is below its threshold."""


@dataclass(frozen=True)
class DecisionRule:
    """A `DecisionRule` holds the labels, thresholds and so on that turn logits into predictions."""

    labels: list[str]
    """These are the model's labels, in the order of its logits."""
    only_valid: bool = True
    """If true, a tagger predicts only the tag sequences that its tag scheme allows."""
    transitions: np.ndarray | None = None
    """These are a CRF's transition scores: `transitions[a, b]` scores tag b following tag a."""
    thresholds: Thresholds | None = None
    hides_unseen_punctuation: bool = True
    """If true, punctuation that a tagger never saw in training is removed from its input.

    The marks are put back in the output with the tag O. A mark that joins two words of one entity,
    as in "bar & grill", gets that entity's tag instead.
    """
    may_be_iob1: bool = False
    """If true, the tagger may open an entity with I-, as the tag scheme IOB1 does.

    This is set for a model that tmcli did not train, whose tag scheme is unknown.
    """

    @property
    def outputs(self) -> list[str]:
        """Return a name for each output unit of the model's head: by default, the labels."""
        return self.labels

    @cached_property
    def label_index(self) -> dict[str, int]:
        """Return a map from each label to its index in a row of logits."""
        return {label: index for index, label in enumerate(self.labels)}


@dataclass(frozen=True)
class Calibration:
    """A `Calibration` holds the temperature and decision thresholds fitted on validation data."""

    scale: float
    """The model's logits are multiplied by this factor, which is 1 / the temperature."""
    thresholds: Thresholds | None
    predictions: list[Any]
    """These are the predictions for the validation data, after calibration."""
