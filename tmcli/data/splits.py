"""Stratified draws: held-out cuts that leak nothing, and nested subsamples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from tmcli.data.examples import Example
from tmcli.progress import log


def cut(examples: Sequence[Example], size: int, seed: int) -> tuple[list[Example], list[Example]]:
    """What stays, and about `size` examples held out.

    Equal texts and the members of a group fall on one side, and every class stays in the first.
    """
    units = _linked(examples)
    largest = max(map(len, units), default=0)
    if size and largest > max(2 * size, len(examples) / 4):
        log.warning(
            f"Equal texts and groups tie {largest:,} of {len(examples):,} examples together. These "
            "all stay in train, so what is held out may be unlike it."
        )
    strata = [_stratum(examples, unit) for unit in units]
    left = Counter(kind for example in examples for kind in example.kinds)
    held: set[int] = set()
    for index in _interleaved(strata, Random(f"cut {seed}"), start=0.5):
        taken = Counter(kind for i in units[index] for kind in examples[i].kinds)
        # A unit may overshoot by half its size, so that groups need not add up exactly.
        fits = len(held) + len(units[index]) / 2 <= size
        if fits and all(left[kind] > count for kind, count in taken.items()):
            held.update(units[index])
            left.subtract(taken)
    kept = [example for index, example in enumerate(examples) if index not in held]
    return kept, [examples[index] for index in sorted(held)]


def draw(examples: Sequence[Example], size: int, seed: int, cover: bool = False) -> list[Example]:
    """`size` examples in their original order; smaller draws lie inside larger ones.

    With `cover`, every class comes once before any comes twice.
    """
    strata = [example.stratum for example in examples]
    order = _interleaved(strata, Random(f"draw {seed}"), start=0 if cover else 0.5)
    return [examples[index] for index in sorted(order[:size])]


def folds(examples: Sequence[Example], count: int, seed: int) -> list[int]:
    """Each example's fold: of like size and make-up, with equal texts and groups kept together."""
    units = _linked(examples)
    strata = [_stratum(examples, unit) for unit in units]
    order = _interleaved(strata, Random(f"folds {seed}"), start=0.5)
    sizes, assigned = [0] * count, [0] * len(examples)
    by_stratum: dict[str, list[int]] = defaultdict(lambda: [0] * count)
    for index in sorted(order, key=lambda index: -len(units[index])):
        alike = by_stratum[strata[index]]
        fold = min(range(count), key=lambda fold: (alike[fold], sizes[fold]))
        alike[fold] += len(units[index])
        sizes[fold] += len(units[index])
        for member in units[index]:
            assigned[member] = fold
    return assigned


def _stratum(examples: Sequence[Example], unit: list[int]) -> str:
    return Counter(examples[index].stratum for index in unit).most_common(1)[0][0]


def text_key(text: str) -> str:
    """Texts that differ only in case and spacing count as equal."""
    return " ".join(text.casefold().split())


def input_key(item: str | Sequence[str]) -> str:
    """The same for a text and for its words, in any case."""
    return "".join("".join(item).casefold().split())


def _interleaved(strata: Sequence[str], random: Random, start: float) -> list[int]:
    """A random order in which every prefix holds each stratum in proportion."""
    # Only `random()` is promised to give the same numbers in every version of Python.
    keys = [random.random() for _ in strata]
    sizes, seen = Counter(strata), Counter[str]()
    places = {}
    for index in sorted(range(len(strata)), key=keys.__getitem__):
        stratum = strata[index]
        places[index] = (seen[stratum] + start) / sizes[stratum]
        seen[stratum] += 1
    return sorted(places, key=places.__getitem__)


def _linked(examples: Sequence[Example]) -> list[list[int]]:
    """The sets of examples that a shared text or group ties together."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(range(len(examples)))
    first: dict[tuple[str, str], int] = {}
    for index, example in enumerate(examples):
        sets.merge(index, first.setdefault(("text", text_key(example.text)), index))
        if example.group is not None:
            sets.merge(index, first.setdefault(("group", example.group), index))
    units = defaultdict(list)
    for index in range(len(examples)):
        units[sets[index]].append(index)
    return list(units.values())
