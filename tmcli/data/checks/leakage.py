"""Copies within the data, and held-out rows that are not really held out."""

from collections.abc import Iterator

from tmcli.data.checks.findings import Finding, FlaggedRow, Severity, by_share, share
from tmcli.data.dataset import Dataset
from tmcli.data.examples import Example
from tmcli.data.leakage.copies import input_copy_key
from tmcli.data.leakage.keys import text_key

_PAIRS = (("train", "dev"), ("train", "test"), ("dev", "test"))


def overlaps(dataset: Dataset, tolerance: float) -> Iterator[Finding]:
    """Yield the equal texts, near-duplicates and groups that two of the splits share."""
    for known, asked in _PAIRS:
        if known in dataset.splits and asked in dataset.splits:
            # Only a leak from train into the split that is reported makes that score wrong.
            is_reported = known == "train" and (asked == "test" or "test" not in dataset.splits)
            limit = tolerance if is_reported else float("inf")
            yield from _repeats(dataset, known, asked, limit)
            yield from _shared_groups(dataset, known, asked, limit)


def near_duplicates(dataset: Dataset) -> Iterator[Finding]:
    """Yield the rows that are nearly the same as an earlier row of their own file."""
    for name, split in dataset.splits.items():
        first: dict[int, Example] = {}
        items = []
        for example in (example for example in split.examples if example.cluster is not None):
            original = first.setdefault(example.cluster or 0, example)
            if text_key(example.text) != text_key(original.text):
                items.append(
                    FlaggedRow.of(split, example, f"like {split.places.among([original.line])}")
                )
        if items:
            what = f"{name} rows" if len(dataset.splits) > 1 else "rows"
            summary = f"{share(len(items), len(split), what)} nearly repeat an earlier one."
            remedy = "Nothing needs doing: tmcli keeps them in one split."
            yield Finding("near_duplicates", "note", len(items), summary, remedy, items, name)


def boilerplate(dataset: Dataset) -> Iterator[Finding]:
    """Yield a note if many texts consist mostly of wording that they share."""
    if dataset.boilerplate_texts:
        remedy = "If it says nothing about the label, take it out: models then train faster."
        summary = dataset.findings["boilerplate"]
        yield Finding("boilerplate", "note", dataset.boilerplate_texts, summary, remedy)


def _repeats(dataset: Dataset, known: str, asked: str, tolerance: float) -> Iterator[Finding]:
    first, second = dataset.splits[known], dataset.splits[asked]
    clusters = {e.cluster for e in first.examples} & {e.cluster for e in second.examples} - {None}
    ours, theirs = (
        [(input_copy_key(e.input), e) for e in split.examples if e.cluster in clusters]
        for split in (first, second)
    )
    by_key = dict(reversed(theirs))
    by_cluster = {example.cluster: example for _, example in reversed(theirs)}
    equal, near = [], []
    for key, example in ours:
        if key in by_key:
            detail = f"equal to {second.places.briefly(by_key[key].line)}"
            equal.append(FlaggedRow.of(first, example, detail))
        else:
            detail = f"like {second.places.briefly(by_cluster[example.cluster].line)}"
            near.append(FlaggedRow.of(first, example, detail))
    known_keys = {key for key, _ in ours}
    equal_count = sum(key in known_keys for key, _ in theirs)
    near_count = len(theirs) - equal_count
    if near and not near_count:
        # These held-out texts have both an equal and a nearly equal row in the other split.
        equal += near
    severity: Severity = by_share(len(theirs), len(second), tolerance)
    remedy = (
        f"tmcli leaves these rows out of {known}, unless you give --keep-overlap. Remove them "
        "before you train with another tool."
    )
    for kind, count, items, relation in (
        ("overlap", equal_count, equal, "also"),
        ("near_overlap", near_count, near, "nearly the same as one"),
    ):
        if count:
            summary = (
                f"{share(count, len(second), f'{asked} texts')} are {relation} in {known}, which "
                f"would flatter the {asked} score. Rows of {known} concerned: {len(items):,}."
            )
            yield Finding(kind, severity, count, summary, remedy, items, asked)


def _shared_groups(dataset: Dataset, known: str, asked: str, tolerance: float) -> Iterator[Finding]:
    split = dataset.splits[asked]
    ids = {one for example in dataset.examples(known) for one in example.ids}
    items = [
        FlaggedRow.of(split, example, min(shared))
        for example in split.examples
        if (shared := ids.intersection(example.ids))
    ]
    if items:
        yield Finding(
            "shared_groups",
            by_share(len(items), len(split), tolerance),
            len(items),
            f"{share(len(items), len(split), f'{asked} rows')} share a group with {known}.",
            f"tmcli leaves those groups out of {known}. To lose none, give all rows in one file.",
            items,
            asked,
        )
