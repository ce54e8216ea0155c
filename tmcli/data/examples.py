"""One labelled example of each task, as the readers give it."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

from tmcli.settings.tasks import TaskName


class Pair(NamedTuple):
    """Two texts that are read together: a pair, or a question and its passage."""

    first: str
    second: str


class Answer(NamedTuple):
    text: str
    start: int


@dataclass(frozen=True, slots=True, kw_only=True)
class _Example:
    """Each also has its `input`, that input's `text`, its `line` and its `group`."""

    task: ClassVar[TaskName]
    ids: tuple[str, ...] = ()
    """The customer, author or thread that it belongs to, each after its column's name."""
    cluster: int | None = None
    """A number that it shares with its copies, if the data set has any."""

    @property
    def raw(self) -> Any:
        """What a user would give to `predict` for this example."""
        return self.input  # type: ignore[attr-defined]

    @property
    def targets(self) -> tuple[str, ...]:
        """What is right: labels, tags, or every accepted answer."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...]:
        """The targets, where they come from a fixed set."""
        return self.targets

    @property
    def stratum(self) -> str:
        """What a draw spreads evenly."""
        return ""

    @property
    def kinds(self) -> tuple[str, ...]:
        """A cut leaves an example of each of these in train."""
        return (self.stratum,)

    @property
    def is_labelled(self) -> bool:
        """An empty target stands for one that is missing. No target at all is an answer."""
        return all(self.targets)

    @property
    def has_input(self) -> bool:
        raise NotImplementedError

    @property
    def is_complete(self) -> bool:
        return self.has_input and self.is_labelled

    def renamed(self, names: Mapping[str, str]) -> Self:
        return self


@dataclass(frozen=True, slots=True)
class LabelledText(_Example):
    """A text and its class."""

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
    """A text and the labels that apply to it, in sorted order. There may be none."""

    task: ClassVar[TaskName] = "multi-label"
    text: str
    applying: tuple[str, ...]
    line: int = 0
    group: str | None = None

    @property
    def input(self) -> str:
        return self.text

    @property
    def targets(self) -> tuple[str, ...]:
        return self.applying

    @property
    def stratum(self) -> str:
        """One of its labels. By whole sets, a rare mixture could never be held out."""
        labels = self.applying or ("",)
        return labels[zlib.crc32(self.text.encode()) % len(labels)]

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.applying

    @property
    def has_input(self) -> bool:
        return bool(self.text.strip())

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, applying=tuple(sorted({names.get(x, x) for x in self.applying})))


@dataclass(frozen=True, slots=True)
class LabelledPair(_Example):
    """Two texts and their class."""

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
    """Words with a tag each. Its group is its document, where the file marks them."""

    task: ClassVar[TaskName] = "tagging"
    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    line: int = 0
    group: str | None = None
    raw_text: str | None = field(default=None, kw_only=True)
    """The text, where the file gave entities by offsets. Words are then split at their edges."""
    annotated: "TaggedSentence | None" = field(default=None, kw_only=True)
    """The sentence as it was read, where this one has the words that a model reads."""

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
        """The first entity's type, which spreads the types evenly with few strata."""
        return next((tag[2:] for tag in self.tags if tag[1:2] == "-"), "")

    @property
    def has_input(self) -> bool:
        return bool(self.tokens)

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, tags=tuple(names.get(tag, tag) for tag in self.tags))


@dataclass(frozen=True, slots=True)
class Question(_Example):
    """A question and its passage, with every accepted answer there. It may have none."""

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
    """A source text, and one or more texts that it may become."""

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


Example = (
    LabelledText | MultiLabelledText | LabelledPair | TaggedSentence | Question | Seq2SeqExample
)
