"""This module removes train and dev rows that duplicate a held-out row or share its group id."""

from dataclasses import replace

from tmcli.data.dataset import Dataset, Split, labels_of
from tmcli.data.examples import Example, LabelledText
from tmcli.data.leakage.clusters import group_units
from tmcli.data.leakage.duplicate_keys import copy_key
from tmcli.data.leakage.duplicates import find_duplicates
from tmcli.data.splits.sampling import stratified_split
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

# The first split of each pair stays whole, and the second loses what it shares with it.
_PRECEDENCE = (("test", "train"), ("test", "dev"), ("dev", "train"))
# With less than this share of train left, the score would say little about the data.
_LEAST_SHARE_LEFT = 0.1


class NothingLeft(InputError):
    """This error means that removing the leaking rows from train leaves too little to train on."""


def without_leaks(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Return the data set with no duplicate texts and no groups shared between its splits.

    A group is the rows with one id, such as a customer's. Train loses the rows that duplicate a dev
    or test row or are in the same group as one. Dev loses the rows that overlap with test in that
    way. Test loses rows in only one case: if the groups in dev or test cover nearly all of train,
    that split is first halved, so that train can keep some groups. With --keep-overlap nothing is
    removed, and the overlap is only reported.
    """
    for held_out, other in _PRECEDENCE:
        if held_out not in dataset.splits or other not in dataset.splits:
            continue
        if settings.keep_overlap:
            dataset = _with_leak_reported(dataset, held_out, other)
            continue
        if other == "train" and dataset.group_columns:
            dataset = _with_groups_returned_to_train(dataset, held_out, settings.split_seed)
        dataset = _with_leak_removed(dataset, held_out, other)
    return dataset


def examples_not_leaking(held_out: list[Example], others: list[Example]) -> list[Example]:
    """Return the `others` that neither duplicate a `held_out` example nor share an id with one.

    The two lists may come from different data sets, with different labels or tasks.
    """
    both = [*held_out, *others]
    if any(example.task == "tagging" for example in both):
        keys = [copy_key(example.text) for example in both]
    else:
        # The labels of two data sets are not comparable, so every near-duplicate counts.
        keys = find_duplicates([LabelledText(example.text, "") for example in both]).near.tolist()
    held_out_keys = set(keys[: len(held_out)])
    other_keys = keys[len(held_out) :]
    held_out_ids = _group_ids(held_out)
    return [
        example
        for example, key in zip(others, other_keys, strict=True)
        if key not in held_out_keys and held_out_ids.isdisjoint(example.ids)
    ]


def _with_leak_reported(dataset: Dataset, held_out: str, other: str) -> Dataset:
    """Return the data set with a note on how many rows of one split overlap with another.

    The note counts the rows of the `held_out` split that duplicate a row of the `other` split, or
    share a group id with one. No row is removed.
    """
    whole = dataset.splits[held_out]
    leaking = len(whole) - len(_examples_not_leaking(dataset.splits[other], whole))
    if not leaking:
        return dataset
    return dataset.with_finding(
        f"{held_out}_in_{other}",
        f"{leaking:,} of {len(whole):,} {held_out} rows {_leak_phrase(dataset)} a row of {other}, "
        f"which --keep-overlap keeps. That flatters the {held_out} score.",
    )


def _with_groups_returned_to_train(dataset: Dataset, held_out: str, seed: int) -> Dataset:
    """Halve the dev or test split if its groups, such as customers, cover nearly all of train.

    `held_out` is "dev" or "test". To prevent leakage, train later loses the rows of every customer
    who is also in that split. If that would leave too little to train on, about half of the split's
    customers are dropped from it here, so that train can keep its own rows for them.
    """
    whole = dataset.splits[held_out]
    train = dataset.splits["train"]
    ids = _group_ids(whole.examples)
    left = [example for example in train.examples if ids.isdisjoint(example.ids)]
    if len(left) >= _LEAST_SHARE_LEFT * len(train) and _can_train(left, train):
        return dataset
    _, scored = stratified_split(whole.examples, group_units(whole.examples), len(whole) // 2, seed)
    if not scored:
        return dataset
    splits = dataset.splits | {held_out: replace(whole, examples=scored)}
    return replace(dataset, splits=splits).with_finding(
        f"groups_of_{held_out}",
        f"Nearly every group of train is in {held_out} too. So half of those groups are trained "
        f"on, and only the {len(scored):,} of {len(whole):,} {held_out} rows of the others are "
        "scored. To lose no rows, give them all in one file.",
    )


def _with_leak_removed(dataset: Dataset, held_out: str, other: str) -> Dataset:
    """Return the data set without the `other` split's rows that overlap with the `held_out` split.

    A row overlaps if it duplicates a `held_out` row or shares a group id with one. Raise
    `NothingLeft` if too little of train remains.
    """
    other_split = dataset.splits[other]
    kept = _examples_not_leaking(dataset.splits[held_out], other_split)
    if len(kept) == len(other_split):
        return dataset
    fact = (
        f"{len(other_split) - len(kept):,} of {len(other_split):,} {other} rows "
        f"{_leak_phrase(dataset)} a row of {held_out}"
    )
    if other == "train" and not _can_train(kept, other_split):
        raise NothingLeft(
            f"{dataset.name}: {fact}, which leaves too little to train on. Give all rows in one "
            "file, to have them split without a leak. To accept the leak, add --keep-overlap."
        )
    splits = dataset.splits | {other: replace(other_split, examples=kept)}
    dataset = replace(dataset, splits={name: split for name, split in splits.items() if split})
    summary = f"{fact}, and are left out of {other}. --keep-overlap keeps them."
    return dataset.with_finding(f"{held_out}_in_{other}", summary)


def _can_train(left: list[Example], before: Split) -> bool:
    """Return whether a split still has enough examples to train on after some were removed.

    `before` is the original split, and `left` holds its remaining examples. At least one must
    remain, and at least two different labels must remain if `before` had two or more.
    """
    return bool(left) and len(labels_of(left)) >= min(2, len(labels_of(before.examples)))


def _leak_phrase(dataset: Dataset) -> str:
    return "duplicate, or share a group with," if dataset.group_columns else "duplicate"


def _examples_not_leaking(held_out: Split, split: Split) -> list[Example]:
    """Return the examples of `split` that share no duplicate or group id with `held_out`."""
    clusters = {example.cluster for example in held_out.examples} - {None}
    ids = _group_ids(held_out.examples)
    return [
        example
        for example in split.examples
        if example.cluster not in clusters and ids.isdisjoint(example.ids)
    ]


def _group_ids(examples: list[Example]) -> set[str]:
    return {group_id for example in examples for group_id in example.ids}
