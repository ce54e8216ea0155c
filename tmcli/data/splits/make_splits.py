"""This module prepares the train, dev and test splits of a data set that has been read.

It holds out missing splits, makes cross-validation folds, and subsamples splits.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.dataset import SPLIT_FROM_TRAIN, Dataset, Split, labels_of
from tmcli.data.examples import Example
from tmcli.data.leakage.clusters import group_units, units_of
from tmcli.data.leakage.removal import without_leaks
from tmcli.data.splits.additions import with_additions
from tmcli.data.splits.by_time import latest_split_off, with_note_on_periods
from tmcli.data.splits.few_labels import CROSS_VALIDATION, are_few
from tmcli.data.splits.sampling import folds, stratified_sample, stratified_split
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings, fold_numbers

NO_TEST = "no_test"
"""This key of `Dataset.findings` says why no test split could be held out."""
# By default, a missing split takes this share of train, up to this number of examples.
_DEFAULT_SHARE = {"test": 0.2, "dev": 0.1}
_LARGEST_DEFAULT_SIZE = {"test": 5000, "dev": 1000}
# The selection set takes this share of a label budget, up to this number of examples.
_SELECTION_SHARE = 0.2
_LARGEST_SELECTION_SIZE = 1000
# Even a task that cannot be cross-validated trains on all of a smaller label budget than this.
_FEWEST_FOR_SELECTION = 200


def with_held_out_splits(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Return the data set with train, dev and test splits that do not leak into each other.

    A missing dev or test split is held out from train, unless --dev-size or --test-size is 0. By
    default, no dev split is held out from few labels, and cross-validation takes its place. For
    cross-validation, all labelled examples are pooled and divided into folds, and the fold that
    `settings.fold` names becomes the test split. The rows of --add join train last.
    """
    if "train" not in dataset.splits:
        raise InputError(
            f"{dataset.name} has only {listed(dataset.splits)}. Add a train file, or give the "
            "file to train on."
        )
    dataset = replace(dataset, all_labelled=all_labelled_examples(dataset))
    if settings.fold:
        if settings.time_column:
            raise InputError(
                "Folds would train on the future. Leave out --time-column or the folds."
            )
        if settings.test_size is not None:
            raise InputError("With folds, each is the test split in turn. Leave out --test-size.")
        dataset = replace(dataset, splits=_splits_of_fold(dataset, settings.fold, settings))
    dataset = without_leaks(dataset, settings)
    total = len(dataset.splits["train"])
    given = set(dataset.splits)
    for name, wanted in (("test", settings.test_size), ("dev", settings.dev_size)):
        if name in given:
            if wanted is not None:
                log.warning(f"--{name}-size is not used: the data has its own {name} split.")
        elif name == "dev" and wanted is None and _has_few_labels(dataset, settings):
            dataset = replace(dataset, selection_split=CROSS_VALIDATION)
        elif (
            name == "test"
            and wanted != 0
            and any(one.is_chosen for one in dataset.examples("train"))
        ):
            dataset = _with_test_of_unchosen_rows(dataset, settings)
        elif wanted != 0:
            size = _split_size(name, wanted, total, len(dataset.splits["train"]))
            dataset = _with_split_off(dataset, name, size, settings)
    splits = dataset.splits
    ordered: dict[str, Split] = {
        name: splits[name] for name in ("train", "dev", "test") if name in splits
    }
    dataset = replace(dataset, splits=ordered)
    if settings.time_column:
        dataset = with_note_on_periods(dataset)
    return with_additions(dataset, settings.keep_overlap)


def _with_test_of_unchosen_rows(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Hold out a test split from those training rows that `tmcli select` did not choose.

    They are split as if they were alone, so test stays the same when chosen rows are appended. If
    all of them were drawn with --random, they were meant for testing, and are the whole test split.
    """
    source = dataset.splits["train"]
    chosen = [example for example in source.examples if example.is_chosen]
    others = [example for example in source.examples if not example.is_chosen]
    if not others:
        remedy = "Label a batch from `tmcli select POOL --random`, and give it with --test."
        if settings.test_size:
            raise InputError(
                f"{dataset.name}: a test split of chosen texts would mislead. {remedy}"
            )
        return dataset.with_finding(
            NO_TEST, f"There is no test split, because every row was chosen. {remedy}"
        )
    train: list[Example] = []
    test = others
    if settings.test_size or not all(example.selected_by for example in others):
        size = _split_size("test", settings.test_size, len(others), len(others))
        train, test = _split(others, size, settings)
    splits = {"train": Split([*train, *chosen], source.places)}
    if test:
        splits["test"] = Split(test, source.places, SPLIT_FROM_TRAIN)
    return without_leaks(replace(dataset, splits=dataset.splits | splits), settings)


def _has_few_labels(dataset: Dataset, settings: ReadSettings) -> bool:
    # The folds of one comparison differ in size, and must all get the same answer.
    split = all_labelled_examples(dataset) if settings.fold else dataset.splits["train"]
    return are_few(dataset.task, len(split), len(labels_of(split.examples)))


def _with_split_off(dataset: Dataset, name: str, size: int, settings: ReadSettings) -> Dataset:
    """Return the data set with about `size` train examples moved to a new split called `name`.

    Duplicates and related rows, such as one customer's, stay in the same split. A warning for the
    user is stored in the data set if the new split gets fewer than `size / 2` examples, or if a
    very large set of such rows has to stay in train.
    """
    source = dataset.splits["train"]
    train, held = _split(source.examples, size, settings)
    largest = (
        0 if settings.time_column else int(np.bincount(_units(source.examples, settings)).max())
    )
    if len(held) < size / 2 and not settings.time_column:
        dataset = dataset.with_finding(
            f"small_{name}",
            f"{name.title()} has {len(held):,} rows instead of {size:,}, because duplicates and "
            "groups stay together, and each common class must stay in train. Give a separate file "
            f"with --{name} FILE.",
        )
    elif largest > max(2 * size, len(source) / 4) and "large_unit" not in dataset.findings:
        dataset = dataset.with_finding(
            "large_unit",
            f"{largest:,} of {len(source):,} rows are duplicates of one text or rows of one group. "
            "They all stay in train, so the scores are those of the other rows.",
        )
    if not held:
        return dataset
    splits = {
        "train": Split(train, source.places),
        name: Split(held, source.places, SPLIT_FROM_TRAIN),
    }
    # Where recurring texts chain most groups together, the units are the groups alone, so
    # duplicates may still cross the new split.
    return without_leaks(replace(dataset, splits=dataset.splits | splits), settings)


def _split(
    examples: Sequence[Example], size: int, settings: ReadSettings
) -> tuple[list[Example], list[Example]]:
    """Return the examples to keep and about `size` to hold out: the latest, or a random sample."""
    if settings.time_column:
        return latest_split_off(examples, size)
    return stratified_split(examples, _units(examples, settings), size, settings.split_seed)


def _units(examples: Sequence[Example], settings: ReadSettings) -> np.ndarray:
    """Return an id for each example, such that examples with the same id must stay in one split.

    Duplicate texts share an id, and so do the rows of one group, such as one customer's rows. With
    --keep-overlap, being a duplicate is not a reason to share an id.
    """
    return group_units(examples) if settings.keep_overlap else units_of(examples)


def all_labelled_examples(dataset: Dataset) -> Split:
    """Return all labelled examples of the data set, from every split, as one `Split`.

    Document 3 of the dev file is not document 3 of the train file, so its id becomes "dev 3", and
    likewise for the test file. Ids that come from --group-column are left unchanged.
    """
    if dataset.all_labelled:
        return dataset.all_labelled
    train_places = dataset.splits["train"].places
    examples = []
    for name, split in dataset.splits.items():
        needs_prefix = not dataset.columns.group_is_named and split.places is not train_places
        for example in split.examples:
            if needs_prefix and example.group is not None:
                example = replace(example, group=f"{name} {example.group}")
            examples.append(example)
    return Split(examples, train_places)


def _splits_of_fold(dataset: Dataset, fold: str, settings: ReadSettings) -> dict[str, Split]:
    """Return the train and test splits for one fold of cross-validation.

    The labelled examples of all splits are pooled and divided into folds. The fold that `fold`
    names becomes the test split, and the other folds together become the train split.
    """
    pool = all_labelled_examples(dataset)
    number, count = fold_numbers(fold)
    # The texts that `tmcli select` chose are never tested on.
    train = [example for example in pool.examples if example.is_chosen]
    eligible = [example for example in pool.examples if not example.is_chosen]
    if not eligible:
        raise InputError(
            f"{dataset.name}: folds of chosen texts would mislead. Label a batch from `tmcli "
            "select POOL --random`, and give it with --test."
        )
    assigned = folds(eligible, _units(eligible, settings), count, settings.split_seed)
    if len(set(assigned)) < count:
        raise InputError(
            f"{dataset.name} has too few different texts or groups for {count} folds. Ask for "
            "fewer folds."
        )
    test = []
    for example, fold_index in zip(eligible, assigned, strict=True):
        if fold_index == number - 1:
            test.append(example)
        else:
            train.append(example)
    origin = f"fold {number} of {count}, over all {len(pool):,} labelled examples"
    return {"train": Split(train, pool.places), "test": Split(test, pool.places, origin)}


def with_budget(dataset: Dataset, size: int | None, seed: int) -> Dataset:
    """Return the data set with train reduced to a stratified subsample of `size` examples.

    A `size` of None changes nothing. Unless the labels are then few, a fifth of the subsample (at
    most 1,000 examples) is moved to a validation split called "selection", for early stopping and
    tuning.
    """
    if size is None:
        return dataset
    pool = dataset.examples("train")
    if size > len(pool):
        log.warning(
            f"--train-size is {size:,}, but train has {len(pool):,} examples. All of them are used."
        )
    places = dataset.splits["train"].places
    sample = stratified_sample(pool, size, seed, cover=True)
    if are_few(dataset.task, len(sample), len(labels_of(sample))):
        splits = dataset.splits | {"train": Split(sample, places, sampled_from=len(pool))}
        return replace(dataset, splits=splits, selection_split=CROSS_VALIDATION)
    selection_size = 0
    if len(sample) >= _FEWEST_FOR_SELECTION:
        selection_size = min(round(_SELECTION_SHARE * len(sample)), _LARGEST_SELECTION_SIZE)
    train, selection = stratified_split(
        sample, units_of(sample), selection_size, seed, keep_every_class=True
    )
    splits = dataset.splits | {"train": Split(train, places, sampled_from=len(pool))}
    if selection:
        splits["selection"] = Split(selection, places, "out of --train-size")
    return replace(dataset, splits=splits, selection_split="selection" if selection else None)


def with_eval_size(dataset: Dataset, size: int | None, seed: int, scored: Sequence[str]) -> Dataset:
    """Return the data set with each split named in `scored` cut down to at most `size` examples.

    The examples are a stratified random sample. A `size` of None leaves the splits whole.
    """
    sampled = {
        name: Split(
            stratified_sample(split.examples, size, seed), split.places, split.origin, len(split)
        )
        for name, split in dataset.splits.items()
        if name in scored and size is not None and size < len(split)
    }
    return replace(dataset, splits=dataset.splits | sampled)


def _split_size(name: str, wanted: float | None, total: int, left: int) -> int:
    """Return the number of examples to split off from train as the dev or test split.

    `wanted` is the user's --dev-size or --test-size: a share of `total` if it is below 1, and
    otherwise a count. `left` is the number of examples that are still in train.
    """
    if wanted is None:
        return max(1, min(round(_DEFAULT_SHARE[name] * total), _LARGEST_DEFAULT_SIZE[name]))
    size = max(1, round(wanted * total)) if wanted < 1 else int(wanted)
    if size >= left:
        raise InputError(f"--{name}-size takes {size:,} of the {left:,} examples left. Lower it.")
    return size
