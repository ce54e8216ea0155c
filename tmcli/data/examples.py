"""This module defines the class that holds one labelled example, for each task."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Self

from tmcli.settings.tasks import TaskName


class Pair(NamedTuple):
    """A `Pair` holds two texts that a model reads together, such as a question and its passage."""

    first: str
    second: str


class Answer(NamedTuple):
    """An `Answer` holds the text of an answer and its character offset in the passage."""

    text: str
    start: int


@dataclass(frozen=True, slots=True, kw_only=True)
class _Example:
    """This is the base class of the labelled examples of every task.

    Each subclass also has `input` (what a model reads), `text` (that input as one string), `line`
    (the example's position in its file) and `group` (its document or other group, if any).
    """

    task: ClassVar[TaskName]
    ids: tuple[str, ...] = ()
    """These ids say which customer, author, thread or other group the example belongs to.

    Each id is a column name followed by that column's value, as in "customer 17".
    """
    cluster: int | None = None
    """This is the id of the example's cluster of duplicates and near-duplicates, if it has any."""
    selected_by: str = ""
    """This says how `tmcli select` drew the text: by `uncertainty`, `diversity` or at `random`."""
    row_id: str | None = None
    """This is the example's value in the --id-column."""
    time: datetime | None = None
    """This is the example's value in the --time-column."""

    @property
    def is_chosen(self) -> bool:
        """Return whether the text was chosen for labelling, and so is no random sample."""
        return self.selected_by not in ("", "random")

    @property
    def raw(self) -> Any:
        """Return the example's input as a user would give it to `predict`.

        It equals `input`, except that a tagged sentence gives its untokenised text if that is
        known.
        """
        return self.input  # type: ignore[attr-defined]

    @property
    def targets(self) -> tuple[str, ...]:
        """Return the example's gold output: its labels, its tags, or every accepted answer."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the example's classes or tags, or `()` if its gold output is text or a number."""
        return self.targets

    @property
    def stratum(self) -> str:
        """Return the category, such as the class, whose share should be similar in every split."""
        return ""

    @property
    def kinds(self) -> tuple[str, ...]:
        """Return the classes that the example belongs to, such as `("spam",)`.

        They are counted when dev or test data is held out, so that every class keeps some training
        examples. A multi-label text gives all its labels. A tagged sentence gives the type of its
        first entity, and a question gives "answerable" or "unanswerable".
        """
        return (self.stratum,)

    @property
    def is_labelled(self) -> bool:
        """Return whether the example has its gold output, with no label, tag or answer left blank.

        An unanswerable question, or a multi-label text to which no label applies, counts as
        labelled.
        """
        return all(self.targets)

    @property
    def has_input(self) -> bool:
        """Return whether the example has an input that is not blank. A pair needs both texts."""
        raise NotImplementedError

    @property
    def is_complete(self) -> bool:
        """Return whether the example has both an input and its gold output."""
        return self.has_input and self.is_labelled

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the example with its labels renamed. `names` maps old labels to new ones."""
        return self


@dataclass(frozen=True, slots=True)
class LabelledText(_Example):
    """A `LabelledText` is a classification example: one text and its class."""

    task: ClassVar[TaskName] = "classification"
    text: str
    label: str
    line: int = 0
    group: str | None = None

    @property
    def input(self) -> str:
        return self.text

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.label,)

    @property
    def stratum(self) -> str:
        return self.label

    @property
    def has_input(self) -> bool:
        return bool(self.text.strip())

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, label=names.get(self.label, self.label))


@dataclass(frozen=True, slots=True)
class MultiLabelledText(_Example):
    """A `MultiLabelledText` holds a text and the sorted labels that apply to it, possibly none."""

    task: ClassVar[TaskName] = "multi-label"
    text: str
    label_set: tuple[str, ...]
    line: int = 0
    group: str | None = None

    @property
    def input(self) -> str:
        return self.text

    @property
    def targets(self) -> tuple[str, ...]:
        return self.label_set

    @property
    def stratum(self) -> str:
        """Return the one label that stands for this example when the data is split by class.

        The label is picked from the example's labels by a hash of its text. If each combination of
        labels were a class instead, rare combinations would never reach the dev and test splits.
        """
        labels = self.label_set or ("",)
        return labels[zlib.crc32(self.text.encode()) % len(labels)]

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.label_set

    @property
    def has_input(self) -> bool:
        return bool(self.text.strip())

    def renamed(self, names: Mapping[str, str]) -> Self:
        labels = {names.get(label, label) for label in self.label_set}
        return replace(self, label_set=tuple(sorted(labels)))


@dataclass(frozen=True, slots=True)
class LabelledPair(_Example):
    """A `LabelledPair` is a pair classification example: two texts and their class."""

    task: ClassVar[TaskName] = "pairs"
    input: Pair
    label: str
    line: int = 0
    group: str | None = None

    @property
    def text(self) -> str:
        return "\n".join(self.input)

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.label,)

    @property
    def stratum(self) -> str:
        return self.label

    @property
    def has_input(self) -> bool:
        return all(map(str.strip, self.input))

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, label=names.get(self.label, self.label))


@dataclass(frozen=True, slots=True)
class TaggedSentence(_Example):
    """A `TaggedSentence` is a tagging example: a sentence's words, with one tag for each.

    Its `group` is its document, if the file marks documents.
    """

    task: ClassVar[TaskName] = "tagging"
    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    line: int = 0
    group: str | None = None
    raw_text: str | None = field(default=None, kw_only=True)
    """This is the untokenised text if the file gave entities as character offsets, or else None.

    When it is set, `tokens` has a word boundary at the start and end of each entity.
    """
    annotated: "TaggedSentence | None" = field(default=None, kw_only=True)
    """This is the sentence as it was annotated, before its words were re-tokenised for a model.

    It is None if the sentence was not re-tokenised.
    """

    @property
    def input(self) -> tuple[str, ...]:
        return self.tokens

    @property
    def raw(self) -> str | tuple[str, ...]:
        return self.tokens if self.raw_text is None else self.raw_text

    @property
    def text(self) -> str:
        return " ".join((self.annotated or self).tokens)

    @property
    def targets(self) -> tuple[str, ...]:
        return self.tags

    @property
    def stratum(self) -> str:
        """Return the type of the sentence's first entity, or "" if it has no entity.

        Stratified sampling uses this value to give each split a similar mix of entity types.
        """
        return next((tag[2:] for tag in self.tags if tag[1:2] == "-"), "")

    @property
    def has_input(self) -> bool:
        return bool(self.tokens)

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, tags=tuple(names.get(tag, tag) for tag in self.tags))


@dataclass(frozen=True, slots=True)
class Question(_Example):
    """A `Question` holds a question, its passage, and every accepted answer in that passage.

    An unanswerable question has no answers.
    """

    task: ClassVar[TaskName] = "questions"
    input: Pair
    answers: tuple[Answer, ...]
    line: int = 0
    group: str | None = None

    @property
    def text(self) -> str:
        return "\n".join(self.input)

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(answer.text for answer in self.answers)

    @property
    def labels(self) -> tuple[str, ...]:
        return ()

    @property
    def stratum(self) -> str:
        return "answerable" if self.answers else "unanswerable"

    @property
    def has_input(self) -> bool:
        return all(map(str.strip, self.input))


@dataclass(frozen=True, slots=True)
class Seq2SeqExample(_Example):
    """A `Seq2SeqExample` holds a source text and one or more reference outputs for it."""

    task: ClassVar[TaskName] = "text-to-text"
    text: str
    references: tuple[str, ...]
    line: int = 0
    group: str | None = None

    @property
    def input(self) -> str:
        return self.text

    @property
    def targets(self) -> tuple[str, ...]:
        return self.references

    @property
    def labels(self) -> tuple[str, ...]:
        return ()

    @property
    def has_input(self) -> bool:
        return bool(self.text.strip())


@dataclass(frozen=True, slots=True)
class RegressionExample(_Example):
    """A `RegressionExample` holds a text, or a pair of texts, and the number to predict for it.

    That number, `value`, is None if the row is unlabelled.
    """

    task: ClassVar[TaskName] = "regression"
    input: str | Pair
    value: float | None
    line: int = 0
    group: str | None = None

    @property
    def text(self) -> str:
        return self.input if isinstance(self.input, str) else "\n".join(self.input)

    @property
    def targets(self) -> tuple[str, ...]:
        return ("" if self.value is None else repr(self.value).removesuffix(".0"),)

    @property
    def labels(self) -> tuple[str, ...]:
        return ()

    @property
    def has_input(self) -> bool:
        texts = [self.input] if isinstance(self.input, str) else self.input
        return all(text.strip() for text in texts)


Example = (
    LabelledText
    | MultiLabelledText
    | LabelledPair
    | TaggedSentence
    | Question
    | Seq2SeqExample
    | RegressionExample
)
