"""Stratified draws: held-out cuts that leak nothing, and nested subsamples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

import numpy as np

from tmcli.data.examples import Example

# A class that is one unit may be held out whole if it has at most this share of the examples.
_LARGEST_RARE_CLASS = 0.1


def cut(
    examples: Sequence[Example],
    units: np.ndarray,
    size: int,
    seed: int,
    keep_every_class: bool = False,
) -> tuple[list[Example], list[Example]]:
    """Return the examples that stay, and about `size` that are held out. No unit is parted.

    Each class keeps a unit in the first. A rare class with only one unit is the exception:
    it is held out as often as any other unit, since new texts will have such classes too.
    """
    members = _members(units)
    strata = [_stratum(examples, unit) for unit in members]
    left = Counter(kind for example in examples for kind in example.kinds)
    rare = 0 if keep_every_class else _LARGEST_RARE_CLASS * len(examples)
    totals = left.copy()
    held: set[int] = set()
    for index in _interleaved(strata, Random(f"cut {seed}")):
        if len(held) >= size:
            break
        # A unit may overshoot by half its size, so that groups need not add up exactly.
        if len(held) + len(members[index]) / 2 > size:
            continue
        taken = Counter(kind for i in members[index] for kind in examples[i].kinds)
        if all(
            count < left[kind] or count == totals[kind] <= rare for kind, count in taken.items()
        ):
            held.update(members[index])
            left.subtract(taken)
    kept = [example for index, example in enumerate(examples) if index not in held]
    return kept, [examples[index] for index in sorted(held)]


def draw(examples: Sequence[Example], size: int, seed: int, cover: bool = False) -> list[Example]:
    """`size` examples in their original order; smaller draws lie inside larger ones.

    With `cover`, every class comes once before any comes twice.
    """
    strata = [example.stratum for example in examples]
    order = _interleaved(strata, Random(f"draw {seed}"), cover)
    return [examples[index] for index in sorted(order[:size])]


def folds(examples: Sequence[Example], units: np.ndarray, count: int, seed: int) -> list[int]:
    """Return each example's fold. The folds are of like size and make-up, and part no unit."""
    members = _members(units)
    strata = [_stratum(examples, unit) for unit in members]
    order = _interleaved(strata, Random(f"folds {seed}"))
    sizes, assigned = [0] * count, [0] * len(examples)
    by_stratum: dict[str, list[int]] = defaultdict(lambda: [0] * count)
    for index in sorted(order, key=lambda index: -len(members[index])):
        alike = by_stratum[strata[index]]
        fold = min(range(count), key=lambda fold: (alike[fold], sizes[fold]))
        alike[fold] += len(members[index])
        sizes[fold] += len(members[index])
        for member in members[index]:
            assigned[member] = fold
    return assigned


def _members(units: np.ndarray) -> list[list[int]]:
    members = defaultdict(list)
    for index, unit in enumerate(units.tolist()):
        members[unit].append(index)
    return list(members.values())


def _stratum(examples: Sequence[Example], unit: list[int]) -> str:
    if len(unit) == 1:
        return examples[unit[0]].stratum
    return Counter(examples[index].stratum for index in unit).most_common(1)[0][0]


def _interleaved(strata: Sequence[str], random: Random, cover: bool = False) -> list[int]:
    """Return a random order in which every prefix holds each stratum in proportion.

    With `cover`, the order opens with one item of each stratum.
    """
    # Only `random()` is promised to give the same numbers in every version of Python.
    keys = [random.random() for _ in strata]
    shuffled = sorted(range(len(strata)), key=keys.__getitem__)
    sizes = Counter(strata[index] for index in shuffled)
    # Strata of one size start at evenly spread offsets. If all started half way, a fifth of
    # the data would hold none of the classes that have one or two examples.
    of_size, started = Counter(sizes.values()), Counter[int]()
    offsets = {}
    for stratum, size in sizes.items():
        offsets[stratum] = 0 if cover else (started[size] + 0.5) / of_size[size]
        started[size] += 1
    seen = Counter[str]()
    places = {}
    for index in shuffled:
        stratum = strata[index]
        places[index] = (seen[stratum] + offsets[stratum]) / sizes[stratum]
        seen[stratum] += 1
    return sorted(places, key=places.__getitem__)
