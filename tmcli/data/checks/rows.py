"""Rows that are incomplete, repeated or at odds with each other."""

from collections import defaultdict
from collections.abc import Iterator

from tmcli.data.checks.findings import Finding, FlaggedRow, rows_of, said, share
from tmcli.data.dataset import Dataset, Split
from tmcli.data.examples import Example
from tmcli.data.leakage.keys import text_key

_Rows = list[tuple[Split, Example]]


def incomplete(as_written: Dataset) -> Iterator[Finding]:
    rows = rows_of(as_written.splits.values())
    if items := [
        FlaggedRow.of(split, example, "no label" if example.has_input else "no text")
        for split, example in rows
        if not example.is_complete
    ]:
        summary = f"{share(len(items), len(rows), 'rows')} have no text or no label."
        remedy = "Fill them in. Until then they are left out of training and of scores."
        yield Finding("incomplete", "warning", len(items), summary, remedy, items)


def duplicates(dataset: Dataset) -> Iterator[Finding]:
    for name, split in dataset.splits.items():
        first: dict[tuple, Example] = {}
        items = []
        for example in split.examples:
            original = first.setdefault((text_key(example.text), example.targets), example)
            if original is not example:
                items.append(
                    FlaggedRow.of(split, example, f"repeats {split.places.among([original.line])}")
                )
        if items:
            # A lone file is yet to be cut, and its train split will be smaller.
            what = f"{name} rows" if len(dataset.splits) > 1 else "rows"
            summary = f"{share(len(items), len(split), what)} repeat an earlier one."
            remedy = "Remove them, unless they recur in real use too: each counts once more."
            yield Finding("duplicates", "warning", len(items), summary, remedy, items, name)


def conflicts(dataset: Dataset) -> Iterator[Finding]:
    by_text: dict[tuple[str, int], _Rows] = defaultdict(list)
    for split, example in rows_of(dataset.splits.values()):
        by_text[text_key(example.text), len(example.targets) * (example.task == "tagging")].append(
            (split, example)
        )
    torn = [rows for rows in by_text.values() if len({e.targets for _, e in rows}) > 1]
    if items := [item for rows in torn for item in _at_odds(rows)]:
        summary = f"{len(items):,} rows share their text with one that has another label."
        remedy = "Give each text one label. No model can be right on all of these rows."
        yield Finding("conflicts", "warning", len(torn), summary, remedy, items)


def _at_odds(rows: _Rows) -> Iterator[FlaggedRow]:
    other = next(row for row in rows if row[1].targets != rows[0][1].targets)
    for split, example in rows:
        where, rival = other if example.targets == rows[0][1].targets else rows[0]
        yield FlaggedRow.of(
            split, example, f"{said(rival) or 'none'} at {where.places.briefly(rival.line)}"
        )
