"""This module hides from a tagger the punctuation that did not occur in its training data.

For example, a tagger trained without punctuation may read "flights to Boston ?" and tag "Boston ?"
as a city. Removing the `?` before tagging prevents that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import regex

from tmcli.tasks.base import Task
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.scored_tags import ScoredTags

_OUTSIDE = "O"
# Emoji count as punctuation. Currency signs do not, since they are often part of an entity.
_PUNCTUATION = regex.compile(r"[\p{P}\p{So}\p{Sk}\p{Sm}][\p{P}\p{So}\p{Sk}\p{Sm}\p{M}\u200d]*")
# These join the words of a name or a number, as in "bar & grill" and "10 : 30".
_JOINER = regex.compile(r"[-\u2010\u2011&'’/:+_]")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…]+")
# A hidden mark gets this logit for O and 0 for every other tag, so O is almost certain.
_OUTSIDE_LOGIT = 10.0


class PunctuationFilter:
    """A `PunctuationFilter` hides from a tagger the punctuation that it never saw in training.

    The tagger reads the `inputs` attribute, which lacks those marks, and the `restore_` methods
    then put the marks back with tags. Nothing is hidden if the model is not a tagger or has no O
    tag.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        task: Task,
        decision_rule: DecisionRule,
        is_known: Callable[[str], bool],
    ) -> None:
        """Copy the sentences in `inputs` to `self.inputs`, without their unseen punctuation.

        `is_known` tells whether a token occurred in the training data. An unseen mark that ends a
        sentence, such as `?`, is replaced by `.` instead if `.` is known. `decision_rule` gives the
        model's tags, and says whether to filter at all.
        """
        self._original_inputs = inputs
        self._labels = decision_rule.labels
        self.inputs = list(inputs)
        self._visible_positions: dict[int, list[int]] = {}
        if not task.spec.is_per_word or _OUTSIDE not in self._labels:
            return
        if not decision_rule.hides_unseen_punctuation:
            return
        knows_full_stop = is_known(".")
        for index, words in enumerate(inputs):
            # A tagger trained on whole sentences has never seen one end in a name, so an unseen
            # final mark becomes a full stop instead of being hidden.
            if (
                knows_full_stop
                and words
                and _SENTENCE_END.fullmatch(words[-1])
                and not is_known(words[-1])
            ):
                words = self.inputs[index] = (*words[:-1], ".")
            positions = [
                position
                for position, word in enumerate(words)
                if word.isalnum() or not _PUNCTUATION.fullmatch(word) or is_known(word)
            ]
            if len(positions) < len(words):
                self._visible_positions[index] = positions
                self.inputs[index] = tuple(words[position] for position in positions)

    def positions(self, index: int) -> Sequence[int]:
        """Return the positions, before filtering, of the words kept in sentence number `index`."""
        return self._visible_positions.get(index, range(len(self._original_inputs[index])))

    def restore_predictions(self, predictions: list[Any]) -> list[Any]:
        """Return each sentence's predicted tags, with tags inserted for the removed punctuation."""
        restored = list(predictions)
        for index, positions in self._visible_positions.items():
            visible = predictions[index]
            tags = self._restore_tags(self._original_inputs[index], positions, visible)
            restored[index] = ScoredTags(tags, visible.lattice, positions)
        return restored

    def restore_logits(self, logits: list[np.ndarray]) -> list[np.ndarray]:
        """Return each sentence's logits, with a row inserted for each hidden punctuation mark.

        An inserted row predicts the tag O (outside any entity).
        """
        restored = list(logits)
        for index, positions in self._visible_positions.items():
            rows = np.zeros(
                (len(self._original_inputs[index]), len(self._labels)), logits[index].dtype
            )
            rows[:, self._labels.index(_OUTSIDE)] = _OUTSIDE_LOGIT
            rows[positions] = logits[index]
            restored[index] = rows
        return restored

    def _restore_tags(
        self, words: Sequence[str], positions: list[int], visible_tags: list[str]
    ) -> list[str]:
        """Return a tag for each of `words`, given `visible_tags` for the words at `positions`.

        The other words are punctuation that the tagger did not see. Each is tagged O, unless it
        joins two words of the same entity.
        """
        tags = [_OUTSIDE] * len(words)
        gap_start = 0
        for position, tag in zip(positions, visible_tags, strict=True):
            hidden = words[gap_start:position]
            tags[position] = tag
            if hidden and tag.startswith("I-"):
                entity_type = tag[2:]
                continues_entity = gap_start > 0 and tags[gap_start - 1][2:] == entity_type
                if continues_entity and all(_JOINER.fullmatch(mark) for mark in hidden):
                    tags[gap_start:position] = [tag] * len(hidden)
                elif f"B-{entity_type}" in self._labels:
                    tags[position] = f"B-{entity_type}"
            gap_start = position + 1
        return tags
