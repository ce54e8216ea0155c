"""What is explained, and the words among which it is shared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmcli.data.document_context import InDocument, in_documents
from tmcli.data.text.tokenization import small_letters, term_offsets, terms
from tmcli.data.text.unicode_forms import composed, in_form, moved_spans
from tmcli.tasks.base import RawInput, Task
from tmcli.tasks.tagging import Tagging

# It has no piece in a WordPiece vocabulary, and no entry in one of words.
_UNKNOWN_WORD = "\u200b"


@dataclass(frozen=True)
class Target:
    """A text's label, an entity or a word's tag."""

    decisions: dict[int, int]
    """For each decision that makes it up, the index of its label."""

    def margin(self, logits: np.ndarray) -> float:
        return sum(float(lead(logits[at], label)) for at, label in self.decisions.items())


def lead(scores: np.ndarray, label: int) -> np.ndarray:
    """A label's score less the mean of the others, along the last axis. Only that gap decides."""
    return scores[..., label] - np.delete(scores, label, axis=-1).mean(axis=-1)


class TextUnits:
    """A text's different words. One that repeats goes all at once, or its twin would stand in."""

    def __init__(self, task: Task, raw: RawInput) -> None:
        self.input: Any = task.prepare(raw)
        self.text, places = task.as_given(raw), defaultdict(list)
        self._form = task.unicode_form
        offsets = moved_spans(term_offsets(self.input), self.input, self.text)
        for word, span in zip(terms(self.input), offsets, strict=True):
            places[word].append(span)
        self.spans = [*places.values()]
        spellings = (small_letters(composed(self.text[slice(*spans[0])])) for spans in self.spans)
        # A word is shown as the text spells it, unless it is only a part of what is spelt there.
        self.words = [
            spelling if terms(spelling) == [word] else word
            for word, spelling in zip(places, spellings, strict=True)
        ]

    def without(self, unit: int) -> Any:
        edges = [0, *(edge for span in self.spans[unit] for edge in span), len(self.text)]
        kept = zip(edges[::2], edges[1::2], strict=True)
        rest = " ".join(self.text[start:end] for start, end in kept)
        return in_form(" ".join(rest.split()), self._form)


class WordUnits:
    """A sentence's words. One is hidden and not removed, since each has a tag."""

    def __init__(self, task: Tagging, raw: RawInput) -> None:
        self.text, offsets = task.located(raw)
        self.input: Any = task.prepare(raw)
        self.words: Sequence[str] = list(self.input)
        self.spans = [[span] for span in offsets]

    def without(self, unit: int) -> Any:
        words = (*self.words[:unit], _UNKNOWN_WORD, *self.words[unit + 1 :])
        if not isinstance(self.input, InDocument):
            return words
        document, place = self.input.document, self.input.place
        changed = (*document[:place], words, *document[place + 1 :])
        return [*in_documents((0, sentence) for sentence in changed)][place]


Units = TextUnits | WordUnits
