"""Take out of one split what would leak into another."""

from dataclasses import replace

from tmcli.data.dataset import Dataset, Split, labels_of
from tmcli.data.examples import Example, LabelledText
from tmcli.data.leakage.copies import find_copies
from tmcli.data.leakage.keys import copy_key
from tmcli.data.leakage.units import group_units
from tmcli.data.splits.sampling import cut
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

# The first split of each pair stays whole, and the second loses what it shares with it.
_PRECEDENCE = (("test", "train"), ("test", "dev"), ("dev", "train"))
# With less of train left than this, the score would say little about the data.
_LEAST_SHARE_LEFT = 0.1


class NothingLeft(InputError):
    """So many train rows leak into a held-out split that the others cannot be trained on."""


def without_leaks(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Return the data with no copy of a held-out row, and no row of its group, in train.

    With --keep-overlap nothing is taken out, and the findings say what leaks.
    """
    for held_out, other in _PRECEDENCE:
        if held_out not in dataset.splits or other not in dataset.splits:
            continue
        if settings.keep_overlap:
            dataset = _with_leak_told(dataset, held_out, other)
            continue
        if other == "train" and dataset.group_columns:
            dataset = _with_groups_to_train_on(dataset, held_out, settings.split_seed)
        dataset = _parted(dataset, held_out, other)
    return dataset


def unrelated_to(held_out: list[Example], others: list[Example]) -> list[Example]:
    """Return those of another data set's examples that leak no held-out row of this one."""
    both = [*held_out, *others]
    if any(example.task == "tagging" for example in both):
        keys = [copy_key(example.text) for example in both]
    else:
        # The labels of two data sets do not compare, so every near-duplicate counts.
        keys = find_copies([LabelledText(example.text, "") for example in both]).near.tolist()
    known, own = set(keys[: len(held_out)]), keys[len(held_out) :]
    ids = {one for example in held_out for one in example.ids}
    return [
        e for e, key in zip(others, own, strict=True) if key not in known and ids.isdisjoint(e.ids)
    ]


def _with_leak_told(dataset: Dataset, held_out: str, other: str) -> Dataset:
    whole = dataset.splits[held_out]
    leaking = len(whole) - len(_apart_from(dataset.splits[other], whole))
    if not leaking:
        return dataset
    return dataset.with_finding(
        f"{held_out}_in_{other}",
        f"{leaking:,} of {len(whole):,} {held_out} rows {_relation(dataset)} a row of {other}, "
        f"which --keep-overlap keeps. That flatters the {held_out} score.",
    )


def _with_groups_to_train_on(dataset: Dataset, held_out: str, seed: int) -> Dataset:
    """Give half of the held-out groups back to train, if it would be left with next to nothing.

    That happens where the files were split at random, so that nearly every group is in both.
    """
    whole, train = dataset.splits[held_out], dataset.splits["train"]
    ids = {one for example in whole.examples for one in example.ids}
    left = [example for example in train.examples if ids.isdisjoint(example.ids)]
    if len(left) >= _LEAST_SHARE_LEFT * len(train) and _can_train(left, train):
        return dataset
    _, scored = cut(whole.examples, group_units(whole.examples), len(whole) // 2, seed)
    if not scored:
        return dataset
    splits = dataset.splits | {held_out: replace(whole, examples=scored)}
    return replace(dataset, splits=splits).with_finding(
        f"groups_of_{held_out}",
        f"Nearly every group of train is in {held_out} too. So half of those groups are trained "
        f"on, and only the {len(scored):,} of {len(whole):,} {held_out} rows of the others are "
        "scored. To lose no rows, give them all in one file.",
    )


def _parted(dataset: Dataset, held_out: str, other: str) -> Dataset:
    whole, losing = dataset.splits[held_out], dataset.splits[other]
    kept = _apart_from(whole, losing)
    if len(kept) == len(losing):
        return dataset
    fact = (
        f"{len(losing) - len(kept):,} of {len(losing):,} {other} rows {_relation(dataset)} a row "
        f"of {held_out}"
    )
    if other == "train" and not _can_train(kept, losing):
        raise NothingLeft(
            f"{dataset.name}: {fact}, which leaves too little to train on. Give all rows in one "
            "file, to have them split without a leak. To accept the leak, add --keep-overlap."
        )
    splits = dataset.splits | {other: replace(losing, examples=kept)}
    dataset = replace(dataset, splits={name: split for name, split in splits.items() if split})
    summary = f"{fact}, and are left out of {other}. --keep-overlap keeps them."
    return dataset.with_finding(f"{held_out}_in_{other}", summary)


def _can_train(left: list[Example], before: Split) -> bool:
    return bool(left) and len(labels_of(left)) >= min(2, len(labels_of(before.examples)))


def _relation(dataset: Dataset) -> str:
    return "duplicate, or share a group with," if dataset.group_columns else "duplicate"


def _apart_from(held_out: Split, split: Split) -> list[Example]:
    """Return the examples of `split` that share no cluster and no id with `held_out`."""
    clusters = {example.cluster for example in held_out.examples} - {None}
    ids = {one for example in held_out.examples for one in example.ids}
    return [e for e in split.examples if e.cluster not in clusters and ids.isdisjoint(e.ids)]
