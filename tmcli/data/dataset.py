"""The one way in for labelled data: read, cut what is missing, draw the budget, describe."""

import hashlib
import json
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tmcli.data import names
from tmcli.data.columns import ColumnError, Columns, named
from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.formats import Source
from tmcli.data.reading import name_of, read_examples
from tmcli.data.schemes import to_iob2
from tmcli.data.sources import open_splits
from tmcli.data.splits import cut, draw
from tmcli.data.tables import Table
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.groups import SplitSettings

CUT = "cut from train"
_CUTS = {"test": (0.2, 5000), "dev": (0.1, 1000)}
_SELECTION_CUT = (0.2, 1000)
_FEWEST_FOR_SELECTION = 200


@dataclass(frozen=True)
class Split:
    examples: list[Example]
    origin: str = ""
    """How it came to be, where it is not simply a file: "cut from train", say."""
    sampled_from: int | None = None

    def __len__(self) -> int:
        return len(self.examples)

    def __str__(self) -> str:
        sample = f" of {self.sampled_from:,}" if self.sampled_from else ""
        return f"{len(self):,}{sample}" + (f" ({self.origin})" if self.origin else "")


@dataclass(frozen=True)
class Dataset:
    name: str
    task: str
    columns: Columns
    splits: dict[str, Split]
    source_fingerprint: str | None = None
    """Of the train split as it was read, before any cut."""
    selection_split: str | None = "dev"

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
        log.info(f"Labels   {len(labels)}: {listed(labels)}")
        log.info("Splits   " + ", ".join(f"{name} {split}" for name, split in self.splits.items()))
        _warn_of_lookalikes(labels)


def _warn_of_lookalikes(labels: list[str]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    if alike := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        log.warning(
            f"These count as different labels: {listed(alike)}. If they are one, mend them."
        )


def labels_of(examples: Sequence[Example]) -> list[str]:
    return sorted({label for example in examples for label in example.targets})


def fingerprint(examples: Sequence[Example]) -> str:
    """A digest of the inputs and labels in order, whatever format they came in."""
    content = json.dumps([[example.input, example.targets] for example in examples])
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def load_dataset(data: str, settings: SplitSettings) -> Dataset:
    """Train, dev and test. Those missing are cut from train."""
    return with_cuts(read_dataset(data, open_splits(data, settings), settings), settings)


def read_dataset(name: str, sources: dict[str, Source], settings: SplitSettings) -> Dataset:
    """The splits as their files have them."""
    splits: dict[str, Split] = {}
    columns: list[Columns] = []
    for split in (split for split in ("train", "dev", "test") if split in sources):
        source = sources[split]
        examples, chosen = (
            _read_like(source, columns[0], settings) if columns else read_examples(source, settings)
        )
        if columns and examples and not any(any(example.targets) for example in examples):
            log.warning(f"{name_of(source)} has no labels, so it is not used as the {split} split.")
            continue
        splits[split] = Split(_complete(examples, name_of(source)))
        columns.append(chosen)
    tasks = {split: part.examples[0].task for split, part in splits.items()}
    if len(set(tasks.values())) > 1:
        found = listed(f"{split} is {task}" for split, task in tasks.items())
        raise InputError(f"{name}: the splits are of different tasks: {found}. Give one kind.")
    digest = fingerprint(splits["train"].examples) if "train" in splits else None
    return Dataset(name, next(iter(tasks.values())), columns[0], splits, digest)


def _read_like(
    source: Source, first: Columns, settings: SplitSettings
) -> tuple[list[Example], Columns]:
    """A further split, with the first one's columns. Others must be plain to see, and are told."""
    if not isinstance(source, Table) or not source.has_header:
        return read_examples(source, settings)
    if {*first.text, first.label} <= set(source.columns):
        return read_examples(
            source, replace(settings, text_column=first.text, label_column=first.label)
        )
    if not (settings.label_column or named(source.columns, names.LABEL | names.TAGS)):
        raise ColumnError(
            f"{source.name} lacks the columns of the train data ({first}). Give it the same "
            "header. If it has no labels, give the train file alone, and this one to `predict`."
        )
    examples, columns = read_examples(source, settings)
    log.info(f"Columns  {source.name}: {columns}")
    return examples, columns


def with_cuts(dataset: Dataset, settings: SplitSettings) -> Dataset:
    if "train" not in dataset.splits:
        raise InputError(
            f"{dataset.name} has only {listed(dataset.splits)}. Add a train file, or give the "
            "file to train on."
        )
    splits = dict(dataset.splits)
    train = dataset.examples("train")
    total = len(train)
    for name, wanted in (("test", settings.test_size), ("dev", settings.dev_size)):
        if name in splits:
            if wanted is not None:
                log.warning(f"--{name}-size is not used: the data has its own {name} split.")
        elif wanted != 0:
            size = _cut_size(name, wanted, total, len(train))
            train, held = cut(train, size, settings.split_seed)
            if len(held) < size / 2:
                log.warning(
                    f"Only {len(held)} examples could be cut as {name}, not {size}: every class "
                    f"stays in train, and equal texts and groups stay together. Give --{name} FILE."
                )
            splits[name] = Split(held, CUT)
    splits["train"] = Split(train)
    return replace(
        dataset,
        splits={name: splits[name] for name in ("train", "dev", "test") if splits.get(name)},
    )


def with_budget(dataset: Dataset, size: int | None, seed: int) -> Dataset:
    """Keep `size` training labels in all. The selection set, if any, comes out of them."""
    if size is None:
        return dataset
    pool = dataset.examples("train")
    if size > len(pool):
        log.warning(f"--train-size is {size:,}, but train has {len(pool):,} examples. Using those.")
    drawn = draw(pool, size, seed, cover=True)
    share, most = _SELECTION_CUT
    wanted = min(round(share * len(drawn)), most) if len(drawn) >= _FEWEST_FOR_SELECTION else 0
    train, selection = cut(drawn, wanted, seed)
    splits = dataset.splits | {"train": Split(train, sampled_from=len(pool))}
    if selection:
        splits["selection"] = Split(selection, "out of --train-size")
    return replace(dataset, splits=splits, selection_split="selection" if selection else None)


def with_eval_size(dataset: Dataset, size: int | None, seed: int, scored: Sequence[str]) -> Dataset:
    sampled = {
        name: Split(draw(split.examples, size, seed), split.origin, len(split))
        for name, split in dataset.splits.items()
        if name in scored and size is not None and size < len(split)
    }
    return replace(dataset, splits=dataset.splits | sampled)


def _cut_size(name: str, wanted: float | None, total: int, left: int) -> int:
    share, most = _CUTS[name]
    if wanted is None:
        return max(1, min(round(share * total), most))
    size = max(1, round(wanted * total)) if wanted < 1 else int(wanted)
    if size >= left:
        raise InputError(f"--{name}-size takes {size:,} of the {left:,} examples left. Lower it.")
    return size


def _complete(examples: list[Example], name: str) -> list[Example]:
    """The examples that have a text and a label, with their tags as IOB2."""
    lines = [example.line for example in examples if not example.is_complete]
    if len(lines) == len(examples):
        raise InputError(
            f"{name} has no row with both a text and a label. Check --text-column and "
            "--label-column, or leave this file out."
        )
    if lines:
        log.warning(
            f"{name}: left out {len(lines):,} with no text or no label, at line {listed(lines)}."
        )
    return [
        replace(example, tags=to_iob2(example.tags))
        if isinstance(example, TaggedSentence)
        else example
        for example in examples
        if example.is_complete
    ]
