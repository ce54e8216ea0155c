"""From the splits that the files have to those that a run uses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.dataset import CUT, Dataset, Split
from tmcli.data.examples import Example
from tmcli.data.leakage.removal import without_leaks
from tmcli.data.leakage.units import group_units, units_of
from tmcli.data.splits.sampling import cut, draw, folds
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings, fold_numbers

_CUTS = {"test": (0.2, 5000), "dev": (0.1, 1000)}
_SELECTION_CUT = (0.2, 1000)
_FEWEST_FOR_SELECTION = 200


def with_cuts(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Return train, dev and test, with no leak between them. Those missing are cut from train."""
    if "train" not in dataset.splits:
        raise InputError(
            f"{dataset.name} has only {listed(dataset.splits)}. Add a train file, or give the "
            "file to train on."
        )
    dataset = replace(dataset, all_labelled=pooled(dataset))
    if settings.fold:
        if settings.test_size is not None:
            raise InputError("With folds, each is the test split in turn. Leave out --test-size.")
        dataset = replace(dataset, splits=_in_fold(dataset, settings.fold, settings))
    dataset = without_leaks(dataset, settings)
    total, given = len(dataset.splits["train"]), set(dataset.splits)
    for name, wanted in (("test", settings.test_size), ("dev", settings.dev_size)):
        if name in given:
            if wanted is not None:
                log.warning(f"--{name}-size is not used: the data has its own {name} split.")
        elif wanted != 0:
            size = _cut_size(name, wanted, total, len(dataset.splits["train"]))
            dataset = _with_cut(dataset, name, size, settings)
    splits = dataset.splits
    return replace(
        dataset, splits={name: splits[name] for name in ("train", "dev", "test") if name in splits}
    )


def _with_cut(dataset: Dataset, name: str, size: int, settings: ReadSettings) -> Dataset:
    source = dataset.splits["train"]
    units = _units(source.examples, settings)
    train, held = cut(source.examples, units, size, settings.split_seed)
    largest = int(np.bincount(units).max())
    if len(held) < size / 2:
        dataset = dataset.with_finding(
            f"small_{name}",
            f"{name.title()} has {len(held):,} rows in place of {size:,}, since copies and groups "
            f"stay together, and each common class stays in train. Give --{name} FILE.",
        )
    elif largest > max(2 * size, len(source) / 4) and "large_unit" not in dataset.findings:
        dataset = dataset.with_finding(
            "large_unit",
            f"{largest:,} of {len(source):,} rows are copies of one text or rows of one group. "
            "They all stay in train, so the scores are those of the other rows.",
        )
    if not held:
        return dataset
    splits = {"train": Split(train, source.places), name: Split(held, source.places, CUT)}
    # Where recurring texts chain most groups together, the units are the groups alone.
    return without_leaks(replace(dataset, splits=dataset.splits | splits), settings)


def _units(examples: Sequence[Example], settings: ReadSettings) -> np.ndarray:
    return group_units(examples) if settings.keep_overlap else units_of(examples)


def pooled(dataset: Dataset) -> Split:
    """Every labelled example. A file numbers its own documents, so those are told apart."""
    if dataset.all_labelled:
        return dataset.all_labelled
    examples = [
        example
        if example.group is None
        or dataset.columns.group_is_named
        or split.places is dataset.splits["train"].places
        else replace(example, group=f"{name} {example.group}")
        for name, split in dataset.splits.items()
        for example in split.examples
    ]
    return Split(examples, dataset.splits["train"].places)


def _in_fold(dataset: Dataset, fold: str, settings: ReadSettings) -> dict[str, Split]:
    """One fold of all labelled examples as test, and the others as train."""
    pool, (number, count) = pooled(dataset), fold_numbers(fold)
    assigned = folds(pool.examples, _units(pool.examples, settings), count, settings.split_seed)
    if len(set(assigned)) < count:
        raise InputError(
            f"{dataset.name} has too few different texts or groups for {count} folds. Lower it."
        )
    train, test = (
        [e for e, own in zip(pool.examples, assigned, strict=True) if (own == number - 1) == side]
        for side in (False, True)
    )
    origin = f"fold {number} of {count}, over all {len(pool):,} labelled examples"
    return {"train": Split(train, pool.places), "test": Split(test, pool.places, origin)}


def with_budget(dataset: Dataset, size: int | None, seed: int) -> Dataset:
    """Keep `size` training labels in all. The selection set, if any, comes out of them."""
    if size is None:
        return dataset
    pool = dataset.examples("train")
    if size > len(pool):
        log.warning(f"--train-size is {size:,}, but train has {len(pool):,} examples. Using those.")
    places = dataset.splits["train"].places
    drawn = draw(pool, size, seed, cover=True)
    share, most = _SELECTION_CUT
    wanted = min(round(share * len(drawn)), most) if len(drawn) >= _FEWEST_FOR_SELECTION else 0
    train, selection = cut(drawn, units_of(drawn), wanted, seed, keep_every_class=True)
    splits = dataset.splits | {"train": Split(train, places, sampled_from=len(pool))}
    if selection:
        splits["selection"] = Split(selection, places, "out of --train-size")
    return replace(dataset, splits=splits, selection_split="selection" if selection else None)


def with_eval_size(dataset: Dataset, size: int | None, seed: int, scored: Sequence[str]) -> Dataset:
    sampled = {
        name: Split(draw(split.examples, size, seed), split.places, split.origin, len(split))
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
