"""This module reports leakage between splits, near-duplicates, and wording many texts share."""

from collections.abc import Iterator

from tmcli.data.checks.findings import Finding, FlaggedRow, severity_by_share, share
from tmcli.data.dataset import Dataset, Split
from tmcli.data.examples import Example
from tmcli.data.leakage.duplicate_keys import text_key
from tmcli.data.leakage.duplicates import input_duplicate_key

_SPLIT_PAIRS = (("train", "dev"), ("train", "test"), ("dev", "test"))


def overlaps(dataset: Dataset, tolerance: float) -> Iterator[Finding]:
    """Yield problem reports on leakage: texts or groups, such as customers, in two splits.

    Near-duplicate texts count too. A problem is serious if at least the fraction `tolerance` of the
    test rows overlap with train. Without a test split, the dev rows count instead.
    """
    for seen, held_out in _SPLIT_PAIRS:
        if seen in dataset.splits and held_out in dataset.splits:
            # Only a leak from train into the split that is reported makes that score wrong.
            is_reported = seen == "train" and (held_out == "test" or "test" not in dataset.splits)
            limit = tolerance if is_reported else float("inf")
            yield from _shared_texts(dataset, seen, held_out, limit)
            yield from _shared_groups(dataset, seen, held_out, limit)


def near_duplicates(dataset: Dataset) -> Iterator[Finding]:
    """Yield a report for each split that lists the near-duplicates of its own earlier rows."""
    for name, split in dataset.splits.items():
        first_in_cluster: dict[int, Example] = {}
        items = []
        for example in split.examples:
            if example.cluster is None:
                continue
            original = first_in_cluster.setdefault(example.cluster, example)
            if text_key(example.text) != text_key(original.text):
                detail = f"like {split.places.among([original.line])}"
                items.append(FlaggedRow.of(split, example, detail))
        if items:
            what = f"{name} rows" if len(dataset.splits) > 1 else "rows"
            summary = f"{share(len(items), len(split), what)} nearly repeat an earlier one."
            remedy = "Nothing needs doing: tmcli keeps them in one split."
            yield Finding("near_duplicates", "note", len(items), summary, remedy, items, name)


def boilerplate(dataset: Dataset) -> Iterator[Finding]:
    """Yield a problem report if many texts are mostly recurring wording, such as a footer."""
    if dataset.boilerplate_texts:
        remedy = "If it says nothing about the label, take it out: models then train faster."
        summary = dataset.findings["boilerplate"]
        yield Finding("boilerplate", "note", dataset.boilerplate_texts, summary, remedy)


def _shared_texts(
    dataset: Dataset, seen: str, held_out: str, tolerance: float
) -> Iterator[Finding]:
    """Yield problem reports on the texts of one split that are duplicated in another.

    `held_out` and `seen` name the splits, such as "test" and "train". Exact duplicates and
    near-duplicates are reported separately. A report counts the `held_out` texts, but lists the
    rows of `seen`, since those are the rows to remove. The problem is serious if at least the
    fraction `tolerance` of the `held_out` texts are duplicated.
    """
    seen_split = dataset.splits[seen]
    held_out_split = dataset.splits[held_out]
    clusters = _clusters(seen_split) & _clusters(held_out_split)
    seen_rows = _keyed_rows(seen_split, clusters)
    held_out_rows = _keyed_rows(held_out_split, clusters)
    # The rows are reversed so that the first row with each key or cluster is the one that is kept.
    by_key = dict(reversed(held_out_rows))
    by_cluster = {example.cluster: example for _, example in reversed(held_out_rows)}
    equal = []
    near = []
    for key, example in seen_rows:
        if key in by_key:
            detail = f"equal to {held_out_split.places.briefly(by_key[key].line)}"
            equal.append(FlaggedRow.of(seen_split, example, detail))
        else:
            detail = f"like {held_out_split.places.briefly(by_cluster[example.cluster].line)}"
            near.append(FlaggedRow.of(seen_split, example, detail))
    seen_keys = {key for key, _ in seen_rows}
    equal_count = sum(key in seen_keys for key, _ in held_out_rows)
    near_count = len(held_out_rows) - equal_count
    if near and not near_count:
        # These held-out texts have both an equal and a nearly equal row in the other split.
        equal += near
    if near_count and not near:
        # Each row that a held-out text resembles is also equal to another held-out text.
        resembled = {row.cluster: row for key, row in held_out_rows if key not in seen_keys}
        for _, example in seen_rows:
            if example.cluster in resembled:
                detail = f"like {held_out_split.places.briefly(resembled[example.cluster].line)}"
                near.append(FlaggedRow.of(seen_split, example, detail))
    severity = severity_by_share(len(held_out_rows), len(held_out_split), tolerance)
    remedy = (
        f"tmcli leaves these rows out of {seen}, unless you give --keep-overlap. Remove them "
        "before you train with another tool."
    )
    for kind, count, items, relation in (
        ("overlap", equal_count, equal, "also"),
        ("near_overlap", near_count, near, "nearly the same as one"),
    ):
        if count:
            affected = share(count, len(held_out_split), f"{held_out} texts")
            summary = (
                f"{affected} are {relation} in {seen}, which would flatter the {held_out} score. "
                f"This concerns {len(items):,} of the rows of {seen}."
            )
            yield Finding(kind, severity, count, summary, remedy, items, held_out)


def _clusters(split: Split) -> set[int]:
    return {example.cluster for example in split.examples if example.cluster is not None}


def _keyed_rows(split: Split, clusters: set[int]) -> list[tuple[str, Example]]:
    """Return (normalised input, example) for each example in the given clusters of duplicates.

    `clusters` holds cluster ids. Exact duplicates have the same normalised input.
    """
    return [
        (input_duplicate_key(example.input), example)
        for example in split.examples
        if example.cluster in clusters
    ]


def _shared_groups(
    dataset: Dataset, seen: str, held_out: str, tolerance: float
) -> Iterator[Finding]:
    """Yield a problem report if rows of one split have a group id that another split also has.

    `held_out` and `seen` name the splits, such as "test" and "train". A group id identifies a
    customer, for example. The problem is serious if at least the fraction `tolerance` of the
    `held_out` rows are affected.
    """
    split = dataset.splits[held_out]
    ids = {group_id for example in dataset.examples(seen) for group_id in example.ids}
    items = [
        FlaggedRow.of(split, example, min(shared))
        for example in split.examples
        if (shared := ids.intersection(example.ids))
    ]
    if items:
        yield Finding(
            "shared_groups",
            severity_by_share(len(items), len(split), tolerance),
            len(items),
            f"{share(len(items), len(split), f'{held_out} rows')} share a group with {seen}.",
            f"tmcli leaves those groups out of {seen}. To lose none, give all rows in one file.",
            items,
            held_out,
        )
