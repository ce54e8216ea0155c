"""This module defines a labelled data set and its train, dev and test splits."""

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

SPLIT_FROM_TRAIN = "cut from train"
"""This is the `origin` of a split that was split off from the training data."""
SKEW = "skew"
"""This is the key in `Dataset.findings` under which class imbalance is recorded."""
_NO_LETTER = re.compile(r"\W+")


@dataclass(frozen=True)
class Split:
    """A `Split` holds the examples of the train, dev or test split, and where they were read."""

    examples: list[Example]
    places: SourceLocation
    origin: str = ""
    """This says how the split was made, such as "cut from train".

    It is empty if the split is simply a file.
    """
    sampled_from: int | None = None
    """If the split is a subsample, this is the number of examples before subsampling."""

    def __len__(self) -> int:
        return len(self.examples)

    @cached_property
    def fingerprint(self) -> str:
        """Return a digest of the split's inputs and targets, in order."""
        return fingerprint(self.examples)

    @cached_property
    def text_fingerprint(self) -> str:
        """Return a digest of the texts that ignores their order, case, spacing and punctuation.

        The digest is therefore the same in any file layout of one data set.
        """
        texts = sorted(_NO_LETTER.sub("", example.text.casefold()) for example in self.examples)
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        sample = f" of {self.sampled_from:,}" if self.sampled_from else ""
        origin = f" ({self.origin})" if self.origin else ""
        return f"{len(self):,}{sample}{origin}"


@dataclass(frozen=True)
class Dataset:
    """A `Dataset` holds the splits of labelled data, with its task, columns and findings."""

    name: str
    task: TaskName
    columns: Columns
    splits: dict[str, Split]
    source_fingerprint: str | None = None
    """This is the fingerprint of the train split before any dev or test data was split off from it.
    """
    selection_split: str | None = "dev"
    """This names the split that serves as the selection set, on which choices are made."""
    all_labelled: Split | None = None
    """Once the splits are made, this holds every labelled example.

    That includes the examples that were left out because they would leak between splits.
    """
    group_columns: tuple[str, ...] = ()
    """These columns gave the examples their `ids`. The user named them, or they were detected."""
    boilerplate_texts: int = 0
    """This counts the texts that are mostly boilerplate, or is 0 if too few are to deserve a note.
    """
    findings: dict[str, str] = field(default_factory=dict)
    """This maps each kind of finding about the data to a short summary.

    The summaries are published with the model, so they must quote no text and no path.
    """

    @property
    def is_skewed(self) -> bool:
        """Return whether the classes are so imbalanced that macro F1 is the score to judge by."""
        return SKEW in self.findings

    def with_finding(self, kind: str, summary: str) -> "Dataset":
        """Return a copy of the data set that also has `summary` as its finding of this `kind`."""
        return replace(self, findings=self.findings | {kind: summary})

    def examples(self, split: str | None) -> list[Example]:
        """Return the examples of the named split, or an empty list if there is no such split."""
        return self.splits[split].examples if split in self.splits else []

    def announce(self) -> None:
        """Log the data set's name, task, columns, labels, split sizes and findings."""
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
            _log_word_level_scoring(labels)


def _log_word_level_scoring(labels: list[str]) -> None:
    """Tell the user that these tags are scored word by word, and not as entities."""
    log.info("         The tags have no B- or I- prefix, so each word is scored by itself.")
    if all(label.isdecimal() for label in labels):
        log.warning("If these numbers mark entities, write them as O, B-PER and I-PER.")


def labels_of(examples: Sequence[Example]) -> list[str]:
    """Return the distinct labels of the examples, sorted."""
    return sorted({label for example in examples for label in example.labels})


def fingerprint(examples: Sequence[Example]) -> str:
    """Return a digest of the examples' inputs and targets in order, whatever their file format."""
    return digest_of([[example.input, example.targets] for example in examples])


def digest_of(content: list) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 hash of `content` as JSON."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
