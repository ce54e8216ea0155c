"""Units: the sets of examples that are not independent, and are split and resampled whole."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.examples import Example
from tmcli.data.leakage.copies import connected, find_copies, numbered

# A unit with more of the examples than this could never be held out.
_LARGEST_SHARE = 0.25


def with_clusters(examples: Sequence[Example]) -> tuple[list[Example], np.ndarray]:
    """Give each example that has copies their `cluster`. Also tell which are mostly boilerplate."""
    copies = find_copies(examples)
    has_copies = np.bincount(copies.near)[copies.near] > 1
    marked = list(examples)
    for index in np.flatnonzero(has_copies).tolist():
        marked[index] = replace(marked[index], cluster=int(copies.near[index]))
    return marked, copies.is_mostly_boilerplate


def units_of(examples: Sequence[Example]) -> np.ndarray:
    """Return the number of each example's unit. Copies share one, and so do the rows of a group.

    A recurring sentence such as "Thanks!" can chain most groups into one unit. The units are
    then the groups alone, or the copies alone if those are fewer.
    """
    by_groups = [_group_keys(example) for example in examples]
    if not any(by_groups):
        # Clusters count up from 0, so a negative number is free for each example that has none.
        return numbered(
            -1 - at if e.cluster is None else e.cluster for at, e in enumerate(examples)
        )
    by_copies = [[] if example.cluster is None else [example.cluster] for example in examples]
    joined = units_of_keys(
        [[*one, *other] for one, other in zip(by_copies, by_groups, strict=True)]
    )
    apart = min(units_of_keys(by_groups), units_of_keys(by_copies), key=np.max)
    largest = np.bincount(joined).max()
    if largest > max(_LARGEST_SHARE * len(examples), 2 * np.bincount(apart).max()):
        return apart
    return joined


def group_units(examples: Sequence[Example]) -> np.ndarray:
    """Return units that keep groups together, and part copies."""
    return units_of_keys([_group_keys(example) for example in examples])


def units_of_keys(keys: Sequence[Iterable[Hashable]]) -> np.ndarray:
    """Return a number for each item, which it shares with all that have one of its keys."""
    first: dict[Hashable, int] = {}
    links = [(index, first.setdefault(key, index)) for index, own in enumerate(keys) for key in own]
    return numbered(connected(len(keys), np.array(links, int).reshape(-1, 2).T).tolist())


def unit_names(units: np.ndarray) -> list[str | None]:
    """Return a name for each example's unit, or None where the example is a unit by itself."""
    sizes = np.bincount(units)
    return [f"unit {unit + 1}" if sizes[unit] > 1 else None for unit in units.tolist()]


def _group_keys(example: Example) -> tuple[str, ...]:
    return example.ids if example.group is None else (example.group, *example.ids)
