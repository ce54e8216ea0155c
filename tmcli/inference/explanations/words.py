"""This module defines the predictions to explain, and the input words that get attributions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmcli.data.document_context import InDocument, in_documents
from tmcli.data.text.tokenization import display_lowercase, term_offsets, terms
from tmcli.data.text.unicode_forms import composed, in_form, map_spans
from tmcli.tasks.base import RawInput, Task
from tmcli.tasks.tagging.entities import Tagging

# A zero-width space is in no word vocabulary, and a WordPiece tokenizer gives no token for it.
_UNKNOWN_WORD = "\u200b"


@dataclass(frozen=True)
class Target:
    """A `Target` is one prediction to explain: a text's label, an entity, or a word's tag."""

    decisions: dict[int, int]
    """This maps a position to the index of the label to explain at that position.

    The position is 0 for a classified text, and a word's index for a tagged sentence.
    """

    def margin(self, logits: np.ndarray) -> float:
        """Return the explained label's logit minus the mean of the other labels' logits.

        `logits` is an array of shape (1, labels) for a classifier, or (words, labels) for a tagger.
        For an entity, the result is summed over the entity's words.
        """
        return sum(float(label_margin(logits[row], label)) for row, label in self.decisions.items())


def label_margin(scores: np.ndarray, label: int) -> np.ndarray:
    """Return one label's score minus the mean score of the other labels, along the last axis.

    Only the differences between labels' scores affect a prediction.
    """
    return scores[..., label] - np.delete(scores, label, axis=-1).mean(axis=-1)


class TextUnits:
    """This class holds the distinct words of a text, to explain a classifier's prediction.

    `spans` has the character offsets of every occurrence of each word. Occlusion removes all
    occurrences at once, since otherwise a remaining one would hide the word's effect.
    """

    def __init__(self, task: Task, raw: RawInput) -> None:
        self.input: Any = task.prepare(raw)
        self.text = task.as_given(raw)
        self._unicode_form = task.unicode_form
        offsets = map_spans(term_offsets(self.input), self.input, self.text)
        spans_by_term = defaultdict(list)
        for term, span in zip(terms(self.input), offsets, strict=True):
            spans_by_term[term].append(span)
        self.spans = list(spans_by_term.values())
        self.words: list[str] = []
        for term, spans in spans_by_term.items():
            start, end = spans[0]
            spelling = display_lowercase(composed(self.text[start:end]))
            # A word is shown as the text spells it, unless that spelling holds other terms too.
            self.words.append(spelling if terms(spelling) == [term] else term)

    def without(self, index: int) -> Any:
        """Return the model's input with every occurrence of the word at `index` removed."""
        edges = [0, *(edge for span in self.spans[index] for edge in span), len(self.text)]
        kept = zip(edges[::2], edges[1::2], strict=True)
        rest = " ".join(self.text[start:end] for start, end in kept)
        return in_form(" ".join(rest.split()), self._unicode_form)


class WordUnits:
    """This class holds the words of a sentence, to explain a tagger's prediction.

    Occlusion replaces a word with an unknown one instead of removing it, since each word has a tag.
    """

    def __init__(self, task: Tagging, raw: RawInput) -> None:
        self.text, offsets = task.located(raw)
        self.input: Any = task.prepare(raw)
        self.words: Sequence[str] = list(self.input)
        self.spans = [[span] for span in offsets]

    def without(self, index: int) -> Any:
        """Return the sentence as a model input, with word `index` replaced by a placeholder."""
        words = (*self.words[:index], _UNKNOWN_WORD, *self.words[index + 1 :])
        if not isinstance(self.input, InDocument):
            return words
        document = self.input.document
        position = self.input.place
        changed = (*document[:position], words, *document[position + 1 :])
        return list(in_documents((0, sentence) for sentence in changed))[position]


Units = TextUnits | WordUnits
