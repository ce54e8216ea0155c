"""Held-out rows that are not really held out."""

from collections.abc import Iterator

from tmcli.data.checks.findings import Finding, Item, by_share, share
from tmcli.data.checks.similar import Match, matches
from tmcli.data.dataset import CUT, Dataset

_PAIRS = (("train", "dev"), ("train", "test"), ("dev", "test"))
# Two pairs that share one text are half alike, and still different tests.
_LEAST_FOR_PAIRS = 0.75


def overlaps(
    dataset: Dataset, tolerance: float, earlier: tuple[str, ...] = ("train", "dev")
) -> Iterator[Finding]:
    """For each pair of splits: equal texts, nearly equal ones, and shared groups."""
    for known in (name for name in earlier if name in dataset.splits):
        later = [asked for first, asked in _PAIRS if first == known and asked in dataset.splits]
        texts = [example.text for name in later for example in dataset.examples(name)]
        found = (
            matches([example.text for example in dataset.examples(known)], texts) if texts else []
        )
        if dataset.task == "pairs":
            found = [match for match in found if match.similarity >= _LEAST_FOR_PAIRS]
        start = 0
        for asked in later:
            stop = start + len(dataset.splits[asked])
            own = [m._replace(asked=m.asked - start) for m in found if start <= m.asked < stop]
            yield from _repeats(dataset, known, asked, own, tolerance)
            yield from _shared_groups(dataset, known, asked, tolerance)
            start = stop


def _repeats(
    dataset: Dataset, known: str, asked: str, found: list[Match], tolerance: float
) -> Iterator[Finding]:
    first, second = dataset.splits[known], dataset.splits[asked]
    equal = {match.asked for match in found if match.is_equal}
    near = {match.asked for match in found} - equal
    # Only a leak from train into the split that is reported makes that score wrong.
    is_reported = known == "train" and (asked == "test" or "test" not in dataset.splits)
    severity = by_share(len(equal | near), len(second), tolerance) if is_reported else "warning"
    remedy = (
        "Remove the repeats, or give them one value in a column that --group-column names."
        if second.origin == CUT
        else f"Remove these rows from {known}."
    )
    for kind, is_equal, touched in (("overlap", True, equal), ("near_overlap", False, near)):
        best: dict[int, Match] = {}
        for match in sorted(found, key=lambda match: -match.similarity):
            if match.is_equal == is_equal:
                best.setdefault(match.known, match)
        if touched:
            items = [
                Item.of(
                    first,
                    first.examples[match.known],
                    f"{'equal to' if is_equal else f'{match.similarity:.0%} like'} "
                    f"{second.places.briefly(second.examples[match.asked].line)}",
                )
                for match in best.values()
            ]
            summary = (
                f"{share(len(touched), len(second), f'{asked} texts')} are "
                f"{'also' if is_equal else 'nearly the same as one'} in {known}, which flatters "
                f"the {asked} score. Rows of {known} concerned: {len(items):,}."
            )
            yield Finding(kind, severity, len(touched), summary, remedy, items, asked)


def _shared_groups(dataset: Dataset, known: str, asked: str, tolerance: float) -> Iterator[Finding]:
    # The documents of a CoNLL file are numbered afresh in each file.
    if not dataset.columns.group_is_named:
        return
    split = dataset.splits[asked]
    groups = {example.group for example in dataset.examples(known)} - {None}
    items = [Item.of(split, e, f"group {e.group}") for e in split.examples if e.group in groups]
    if items:
        yield Finding(
            "shared_groups",
            by_share(len(items), len(split), tolerance) if known == "train" else "warning",
            len(items),
            f"{share(len(items), len(split), f'{asked} rows')} share a group with {known}.",
            "Give all rows in one file: --group-column then keeps each group on one side.",
            items,
            asked,
        )
