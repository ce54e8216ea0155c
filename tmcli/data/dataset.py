"""Labelled data in its splits."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tmcli.data.examples import Example
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.labels.tag_schemes import is_entity_scheme
from tmcli.data.schema.columns import Columns
from tmcli.errors import listed
from tmcli.progress import log
from tmcli.settings.tasks import TaskName

CUT = "cut from train"
SKEW = "skew"
_NO_LETTER = re.compile(r"\W+")


@dataclass(frozen=True)
class Split:
    examples: list[Example]
    places: SourceLocation
    origin: str = ""
    """How it came to be, where it is not simply a file: "cut from train", say."""
    sampled_from: int | None = None

    def __len__(self) -> int:
        return len(self.examples)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.examples)

    @cached_property
    def text_fingerprint(self) -> str:
        """Of the texts' letters and digits, in any order: the same in any layout of a data set."""
        texts = sorted(_NO_LETTER.sub("", example.text.casefold()) for example in self.examples)
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        sample = f" of {self.sampled_from:,}" if self.sampled_from else ""
        return f"{len(self):,}{sample}" + (f" ({self.origin})" if self.origin else "")


@dataclass(frozen=True)
class Dataset:
    name: str
    task: TaskName
    columns: Columns
    splits: dict[str, Split]
    source_fingerprint: str | None = None
    """Of the train split as it was read, before any cut."""
    selection_split: str | None = "dev"
    all_labelled: Split | None = None
    """Once the data is cut: every labelled example, with those that were left out as leaks."""
    group_columns: tuple[str, ...] = ()
    """The columns that gave the examples their ids, whether named or found."""
    boilerplate_texts: int = 0
    """The number of texts that are mostly boilerplate, where that is notable."""
    findings: dict[str, str] = field(default_factory=dict)
    """What was found about the data, by kind. It gets published, so it quotes no text or path."""

    @property
    def is_skewed(self) -> bool:
        """Whether its classes are so uneven that macro F1 is the score to go by."""
        return SKEW in self.findings

    def with_finding(self, kind: str, summary: str) -> "Dataset":
        """Return the data set with a further finding."""
        return replace(self, findings=self.findings | {kind: summary})

    def examples(self, split: str | None) -> list[Example]:
        return self.splits[split].examples if split in self.splits else []

    def announce(self) -> None:
        """Say what was understood."""
        labels = labels_of(
            [example for split in self.splits.values() for example in split.examples]
        )
        log.info(f"Data     {self.name}")
        log.info(f"Task     {self.task}")
        log.info(f"Columns  {self.columns}")
        if labels:
            log.info(f"Labels   {len(labels)}: {listed(labels)}")
        log.info("Splits   " + ", ".join(f"{name} {split}" for name, split in self.splits.items()))
        for summary in self.findings.values():
            log.info(f"Note     {summary}")
        if self.task == "tagging" and not is_entity_scheme(labels):
            _tell_of_word_tags(labels)


def _tell_of_word_tags(labels: list[str]) -> None:
    log.info("         The tags have no B- or I- prefix, so each word is scored by itself.")
    if all(label.isdecimal() for label in labels):
        log.warning("If these numbers mark entities, write them as O, B-PER and I-PER.")


def labels_of(examples: Sequence[Example]) -> list[str]:
    return sorted({label for example in examples for label in example.labels})


def fingerprint(examples: Sequence[Example]) -> str:
    """A digest of the inputs and labels in order, whatever format they came in."""
    return digest_of([[example.input, example.targets] for example in examples])


def digest_of(content: list) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
