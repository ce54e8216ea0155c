"""Take out of one split what would leak into another."""

from dataclasses import replace

from tmcli.data.dataset import CUT, Dataset, Split, labels_of
from tmcli.data.examples import Example, LabelledText
from tmcli.data.leaks.copies import find_copies
from tmcli.data.leaks.keys import copy_key
from tmcli.errors import InputError

# The first split of each pair stays whole, and the second loses what it shares with it.
_PRECEDENCE = (("test", "train"), ("test", "dev"), ("dev", "train"))


class NothingLeft(InputError):
    """So many train rows leak into a held-out split that the others cannot be trained on."""


def without_leaks(dataset: Dataset, keep_overlap: bool) -> Dataset:
    """Return the data with no copy of a held-out row, and no row of its group, in train.

    With `keep_overlap` nothing is taken out, and the findings say what leaks.
    """
    for held_out, other in _PRECEDENCE:
        if held_out in dataset.splits and other in dataset.splits:
            dataset = _parted(dataset, held_out, other, keep_overlap)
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


def _parted(dataset: Dataset, held_out: str, other: str, keep_overlap: bool) -> Dataset:
    whole, losing = dataset.splits[held_out], dataset.splits[other]
    kept = _apart_from(whole, losing)
    if len(kept) == len(losing):
        return dataset
    kind = f"{held_out}_in_{other}"
    what = "copy or share a group with" if dataset.group_columns else "copy"
    if keep_overlap:
        leaking = len(whole) - len(_apart_from(losing, whole))
        return dataset.with_finding(
            kind,
            f"{leaking:,} of {len(whole):,} {held_out} rows {what} a row of {other}, which "
            f"--keep-overlap keeps. That flatters the {held_out} score.",
        )
    if other == "train" and (
        not kept or len(labels_of(kept)) == 1 < len(labels_of(losing.examples))
    ):
        source = "" if whole.origin == CUT else f" ({whole.places.name})"
        raise NothingLeft(
            f"{dataset.name}: {len(losing) - len(kept):,} of {len(losing):,} train rows {what} a "
            f"row of {held_out}{source}, which leaves too little to train on. Give all rows in "
            "one file, to have them split without a leak. To accept the leak, add --keep-overlap."
        )
    splits = dataset.splits | {other: replace(losing, examples=kept)}
    return replace(dataset, splits={name: s for name, s in splits.items() if s}).with_finding(
        kind,
        f"{len(losing) - len(kept):,} of {len(losing):,} {other} rows {what} a row of {held_out}, "
        f"and are left out of {other}. --keep-overlap keeps them.",
    )


def _apart_from(held_out: Split, split: Split) -> list[Example]:
    """Return the examples of `split` that share no cluster and no id with `held_out`."""
    clusters = {example.cluster for example in held_out.examples} - {None}
    ids = {one for example in held_out.examples for one in example.ids}
    return [e for e in split.examples if e.cluster not in clusters and ids.isdisjoint(e.ids)]
