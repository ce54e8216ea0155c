"""Hide from a tagger the punctuation that its training never saw.

To a tagger trained on bare queries, a closing `?` is one more unknown word, which it takes into
the entity before it. Hidden, the mark changes no other word's tag.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import regex

from tmcli.tasks.base import DecisionRule, Task

_OUTSIDE = "O"
# Emoji count as punctuation. Currency signs do not, since they are often part of an entity.
_PUNCTUATION = regex.compile(r"[\p{P}\p{So}\p{Sk}\p{Sm}][\p{P}\p{So}\p{Sk}\p{Sm}\p{M}\u200d]*")
# These join the words of a name or a number, as in "bar & grill" and "10 : 30".
_JOINER = regex.compile(r"[-\u2010\u2011&'’/:+_]")
_STOP = regex.compile(r"[\p{Sentence_Terminal}…]+")
# The logit of O for a hidden mark. Every other tag has 0, so O is all but certain.
_CERTAIN = 10.0


class PunctuationFilter:
    """Remove unseen punctuation before tagging, and restore one tag for each word afterwards.

    It changes nothing for a model that is no tagger, or has no tag O.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        task: Task,
        decision_rule: DecisionRule,
        is_known: Callable[[str], bool],
    ) -> None:
        """`is_known` says whether training saw a token."""
        self._given, self._labels = inputs, decision_rule.labels
        self.inputs = list(inputs)
        self._places: dict[int, list[int]] = {}
        if not task.spec.is_per_word or _OUTSIDE not in self._labels:
            return
        if not decision_rule.hides_unseen_punctuation:
            return
        knows_full_stop = is_known(".")
        for number, words in enumerate(inputs):
            # A tagger that learnt from whole sentences has never seen one end in a name.
            if knows_full_stop and words and _STOP.fullmatch(words[-1]) and not is_known(words[-1]):
                words = self.inputs[number] = (*words[:-1], ".")
            places = [
                at
                for at, word in enumerate(words)
                if word.isalnum() or not _PUNCTUATION.fullmatch(word) or is_known(word)
            ]
            if len(places) < len(words):
                self._places[number] = places
                self.inputs[number] = tuple(words[at] for at in places)

    def places(self, number: int) -> Sequence[int]:
        """Return where each shown word of an input stands among all its words."""
        return self._places.get(number, range(len(self._given[number])))

    def restore_predictions(self, predictions: list[Any]) -> list[Any]:
        """Return the predictions for the shown inputs as those for the given ones."""
        restored = list(predictions)
        for number, places in self._places.items():
            restored[number] = self._tags(self._given[number], places, predictions[number])
        return restored

    def restore_logits(self, logits: list[np.ndarray]) -> list[np.ndarray]:
        """Return the logits for the shown inputs with a row added for each hidden mark."""
        restored = list(logits)
        for number, places in self._places.items():
            rows = np.zeros((len(self._given[number]), len(self._labels)), logits[number].dtype)
            rows[:, self._labels.index(_OUTSIDE)] = _CERTAIN
            rows[places] = logits[number]
            restored[number] = rows
        return restored

    def _tags(self, words: Sequence[str], places: list[int], shown: list[str]) -> list[str]:
        """A hidden mark is outside every entity, unless it joins two words of one."""
        tags, after = [_OUTSIDE] * len(words), 0
        for place, tag in zip(places, shown, strict=True):
            hidden, kind = words[after:place], tag[2:]
            tags[place] = tag
            if hidden and tag.startswith("I-"):
                if after and tags[after - 1][2:] == kind and all(map(_JOINER.fullmatch, hidden)):
                    tags[after:place] = [tag] * len(hidden)
                elif f"B-{kind}" in self._labels:
                    tags[place] = f"B-{kind}"
            after = place + 1
        return tags
