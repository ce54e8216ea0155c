"""This module does stratified sampling: held-out splits, nested subsamples and folds.

A *unit* is a set of examples that must stay together, such as a cluster of duplicates or a group.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

import numpy as np

from tmcli.data.examples import Example

# A class with only one unit may be held out whole if it has at most this share of the examples.
_LARGEST_RARE_CLASS = 0.1


def stratified_split(
    examples: Sequence[Example],
    units: np.ndarray,
    size: int,
    seed: int,
    keep_every_class: bool = False,
) -> tuple[list[Example], list[Example]]:
    """Split off a stratified sample of about `size` examples, and return (the rest, the sample).

    `units` holds an id for each example. Examples with the same id, such as duplicates, are never
    separated. With `keep_every_class`, the sample never takes all the examples of a class. Without
    it, the sample may take a whole class if the class is rare and its examples all share one id.
    """
    members = _members_of_units(units)
    strata = [_commonest_stratum(examples, unit) for unit in members]
    left = Counter(kind for example in examples for kind in example.kinds)
    # If most examples are a class of their own, a sample of them could only be scored as wrong.
    are_singletons = sum(count == 1 for count in left.values()) > max(len(examples) / 2, 10)
    largest_rare = 0 if keep_every_class or are_singletons else _LARGEST_RARE_CLASS * len(examples)
    totals = left.copy()
    held: set[int] = set()
    for index in _stratified_order(strata, Random(f"cut {seed}")):
        if len(held) >= size:
            break
        # A unit may overshoot by half its size, so that groups need not add up exactly.
        if len(held) + len(members[index]) / 2 > size:
            continue
        taken = Counter(kind for i in members[index] for kind in examples[i].kinds)
        # Each class must keep an example, unless it is rare and this unit is the whole class.
        if all(
            count < left[kind] or count == totals[kind] <= largest_rare
            for kind, count in taken.items()
        ):
            held.update(members[index])
            left.subtract(taken)
    kept = [example for index, example in enumerate(examples) if index not in held]
    return kept, [examples[index] for index in sorted(held)]


def stratified_sample(
    examples: Sequence[Example], size: int, seed: int, cover: bool = False
) -> list[Example]:
    """Return a stratified subsample of `size` examples, in their original order.

    With the same seed, a smaller subsample is contained in a larger one. With `cover`, every class
    is sampled once before any class is sampled twice.
    """
    strata = [example.stratum for example in examples]
    order = _stratified_order(strata, Random(f"draw {seed}"), cover)
    return [examples[index] for index in sorted(order[:size])]


def folds(examples: Sequence[Example], units: np.ndarray, count: int, seed: int) -> list[int]:
    """Assign each example to one of `count` stratified folds, and return the fold numbers, from 0.

    The folds are of similar size, and examples with the same number in `units` share a fold.
    """
    members = _members_of_units(units)
    strata = [_commonest_stratum(examples, unit) for unit in members]
    order = _stratified_order(strata, Random(f"folds {seed}"))
    sizes = [0] * count
    assigned = [0] * len(examples)
    by_stratum: dict[str, list[int]] = defaultdict(lambda: [0] * count)
    # The largest units go first, each to the fold that has the fewest examples of its stratum.
    for index in sorted(order, key=lambda index: -len(members[index])):
        stratum_sizes = by_stratum[strata[index]]
        fold = min(range(count), key=lambda fold: (stratum_sizes[fold], sizes[fold]))
        stratum_sizes[fold] += len(members[index])
        sizes[fold] += len(members[index])
        for member in members[index]:
            assigned[member] = fold
    return assigned


def _members_of_units(units: np.ndarray) -> list[list[int]]:
    """Return one list of example indices for each distinct id in `units`.

    For example, the ids [7, 3, 7] give [[0, 2], [1]].
    """
    members = defaultdict(list)
    for index, unit in enumerate(units.tolist()):
        members[unit].append(index)
    return list(members.values())


def _commonest_stratum(examples: Sequence[Example], unit: list[int]) -> str:
    """Return the commonest stratum (usually the label) of the examples at the indices in `unit`."""
    if len(unit) == 1:
        return examples[unit[0]].stratum
    return Counter(examples[index].stratum for index in unit).most_common(1)[0][0]


def _stratified_order(strata: Sequence[str], random: Random, cover: bool = False) -> list[int]:
    """Return the items' indices in a random order whose every prefix is a stratified sample.

    `strata` holds each item's stratum. With `cover`, the order starts with one item of each
    stratum.
    """
    # Only `random()` is promised to give the same numbers in every version of Python.
    keys = [random.random() for _ in strata]
    shuffled = sorted(range(len(strata)), key=keys.__getitem__)
    sizes = Counter(strata[index] for index in shuffled)
    # Strata of the same size start at evenly spread offsets. If all started half way, a fifth of
    # the data would hold none of the classes that have one or two examples.
    strata_of_size = Counter(sizes.values())
    started = Counter[int]()
    offsets = {}
    for stratum, size in sizes.items():
        offsets[stratum] = 0 if cover else (started[size] + 0.5) / strata_of_size[size]
        started[size] += 1
    # Each stratum's items are spread evenly over the range from 0 to 1, and then all are merged.
    seen = Counter[str]()
    positions = {}
    for index in shuffled:
        stratum = strata[index]
        positions[index] = (seen[stratum] + offsets[stratum]) / sizes[stratum]
        seen[stratum] += 1
    return sorted(positions, key=positions.__getitem__)
