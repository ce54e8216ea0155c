"""One labelled example of each task, as the readers give it."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class LabelledText:
    """A text and its class."""

    task: ClassVar[str] = "classification"
    text: str
    label: str
    line: int = 0
    group: str | None = None

    @property
    def input(self) -> str:
        return self.text

    @property
    def targets(self) -> tuple[str, ...]:
        """One label for each decision that a model makes."""
        return (self.label,)

    @property
    def stratum(self) -> str:
        return self.label

    @property
    def is_complete(self) -> bool:
        return bool(self.text.strip() and self.label)


@dataclass(frozen=True, slots=True)
class TaggedSentence:
    """Words with a tag each. Its group is its document, where the file marks them."""

    task: ClassVar[str] = "tagging"
    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    line: int = 0
    group: str | None = None

    @property
    def input(self) -> tuple[str, ...]:
        return self.tokens

    @property
    def text(self) -> str:
        return " ".join(self.tokens)

    @property
    def targets(self) -> tuple[str, ...]:
        return self.tags

    @property
    def stratum(self) -> str:
        """The first entity's type, which spreads the types evenly with few strata."""
        return next((tag[2:] for tag in self.tags if tag[1:2] == "-"), "")

    @property
    def is_complete(self) -> bool:
        return bool(self.tokens) and all(self.tags)


Example = LabelledText | TaggedSentence
