"""This module joins examples that are not independent into units for splitting and resampling.

A *unit* is a cluster of duplicates and near-duplicates, the rows of one group (such as a customer
or a document), or a single example. A unit is never divided between splits, and the bootstrap
resamples it whole.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.examples import Example
from tmcli.data.leakage.duplicates import connected_components, find_duplicates, numbered

# A unit with more than this share of the examples could never be held out.
_LARGEST_SHARE = 0.25


def with_clusters(examples: Sequence[Example]) -> tuple[list[Example], np.ndarray]:
    """Return the examples with duplicates marked, and a mask of those that are mostly boilerplate.

    Duplicates and near-duplicates get the same number in their `cluster` field. Boilerplate is
    wording that many texts share, such as a footer.
    """
    duplicates = find_duplicates(examples)
    has_duplicate = np.bincount(duplicates.near)[duplicates.near] > 1
    marked = list(examples)
    for index in np.flatnonzero(has_duplicate).tolist():
        marked[index] = replace(marked[index], cluster=int(duplicates.near[index]))
    return marked, duplicates.is_mostly_boilerplate


def units_of(examples: Sequence[Example]) -> np.ndarray:
    """Return an id for each example, shared by examples that must be split or resampled together.

    Duplicates share an id, and so do the rows of one group, such as a customer or document.

    If many customers write "Thanks!", these two rules together give them all one id. When one id
    would cover too much of the data in this way, only one rule is applied: the one that gives fewer
    distinct ids.
    """
    group_keys = [_group_keys(example) for example in examples]
    if not any(group_keys):
        # Clusters count up from 0, so a negative number is free for each example that has none.
        return numbered(
            -1 - index if example.cluster is None else example.cluster
            for index, example in enumerate(examples)
        )
    cluster_keys = [[] if example.cluster is None else [example.cluster] for example in examples]
    joined = units_of_keys(
        [[*cluster, *groups] for cluster, groups in zip(cluster_keys, group_keys, strict=True)]
    )
    # Units are numbered from 0, so the lower maximum belongs to the numbering with fewer units.
    unjoined = min(units_of_keys(group_keys), units_of_keys(cluster_keys), key=np.max)
    largest = np.bincount(joined).max()
    if largest > max(_LARGEST_SHARE * len(examples), 2 * np.bincount(unjoined).max()):
        return unjoined
    return joined


def group_units(examples: Sequence[Example]) -> np.ndarray:
    """Return an id for each example, shared by the rows of one group, such as a customer.

    Unlike in `units_of`, duplicate texts do not share an id.
    """
    return units_of_keys([_group_keys(example) for example in examples])


def units_of_keys(keys: Sequence[Iterable[Hashable]]) -> np.ndarray:
    """Return an id for each item, shared by items that have a key in common.

    `keys` holds the keys of each item. Links are transitive, so the keys [["a"], ["a", "b"], ["b"],
    ["c"]] give the ids [0, 0, 0, 1].
    """
    first_with_key: dict[Hashable, int] = {}
    links = [
        (index, first_with_key.setdefault(key, index))
        for index, item_keys in enumerate(keys)
        for key in item_keys
    ]
    edges = np.array(links, int).reshape(-1, 2).T
    return numbered(connected_components(len(keys), edges).tolist())


def unit_names(units: np.ndarray) -> list[str | None]:
    """Turn ids of related examples into names: [0, 0, 1] gives ["unit 1", "unit 1", None].

    `units` holds an id for each example. Related examples, such as duplicates or the rows of one
    customer, share an id. An example that shares its id with no other gets None.
    """
    sizes = np.bincount(units)
    return [f"unit {unit + 1}" if sizes[unit] > 1 else None for unit in units.tolist()]


def _group_keys(example: Example) -> tuple[str, ...]:
    """Return a string for each group that the example is in, such as its document or customer."""
    return example.ids if example.group is None else (example.group, *example.ids)
