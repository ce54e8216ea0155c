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

    It is empty if the user supplied the split.
    """
    sampled_from: int | None = None
    """If the split is a subsample, this is the number of examples before subsampling."""

    def __len__(self) -> int:
        return len(self.examples)

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash that changes if the split's inputs, gold outputs or their order change."""
        return fingerprint(self.examples)

    @cached_property
    def text_fingerprint(self) -> str:
        """Return a hash of the split's texts, ignoring order, case, spacing and punctuation.

        It recognises the same texts in files that are sorted or tokenised differently.
        """
        texts = sorted(_NO_LETTER.sub("", example.text.casefold()) for example in self.examples)
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        sample = f" of {self.sampled_from:,}" if self.sampled_from else ""
        origin = f" ({self.origin})" if self.origin else ""
        return f"{len(self):,}{sample}{origin}"


@dataclass(frozen=True)
class Dataset:
    """A `Dataset` holds the splits of labelled data, its task, and the role of each column.

    Its `findings` are notes on problems in the data, such as class imbalance.
    """

    name: str
    task: TaskName
    columns: Columns
    splits: dict[str, Split]
    source_fingerprint: str | None = None
    """This is a hash of the training examples, taken before any were held out for dev or test."""
    selection_split: str | None = "dev"
    """This names the split that serves as validation data, or is `cross-validation` or None."""
    all_labelled: Split | None = None
    """This holds every labelled example, and is None until the dev and test splits are made.

    It includes the examples that were dropped to prevent leakage between splits.
    """
    group_columns: tuple[str, ...] = ()
    """These are the columns that say which examples belong together, such as a customer id.

    Their values are in each example's `ids`. They come from --group-column, or are detected.
    """
    boilerplate_texts: int = 0
    """This counts the texts that consist mostly of recurring wording, such as a long footer.

    It is 0 if such texts are too rare to report.
    """
    skipped_rows: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each split's file, this maps each line that --skip-bad-rows left out to its fault."""
    additions: tuple[Split, ...] = ()
    """These are the files of --add, which join the train split once dev and test are made."""
    findings: dict[str, str] = field(default_factory=dict)
    """This maps each kind of problem found in the data, such as "skew", to a note for the user.

    The notes are published with the model, so they must not quote the data or any file path.
    """

    @property
    def is_skewed(self) -> bool:
        """Return whether the classes are so imbalanced that macro F1 is the score to judge by."""
        return SKEW in self.findings

    def with_finding(self, kind: str, summary: str) -> "Dataset":
        """Return a copy of the data set with the message `summary` stored in `findings[kind]`.

        `findings` holds notes for the user on the data. `kind` names the topic, such as "skew".
        """
        return replace(self, findings=self.findings | {kind: summary})

    def examples(self, split: str | None) -> list[Example]:
        """Return the examples of `split`, such as "dev", or an empty list if it does not exist."""
        return self.splits[split].examples if split in self.splits else []

    def announce(self) -> None:
        """Log the data set's name, task, columns, labels, split sizes and any problems found."""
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
    """Tell the user that tags with no B- or I- prefix are scored per word, not per entity."""
    log.info("         The tags have no B- or I- prefix, so each word is scored by itself.")
    if all(label.isdecimal() for label in labels):
        log.warning("If these numbers mark entities, write them as O, B-PER and I-PER.")


def labels_of(examples: Sequence[Example]) -> list[str]:
    """Return the distinct labels of the examples, sorted."""
    return sorted({label for example in examples for label in example.labels})


def fingerprint(examples: Sequence[Example]) -> str:
    """Return a hash of the examples' inputs and gold outputs, in order."""
    return digest_of([[example.input, example.targets] for example in examples])


def digest_of(content: list) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 hash of `content` as JSON."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
