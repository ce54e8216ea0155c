"""This module reports rows that are incomplete, are duplicates, or have conflicting labels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tmcli.data.checks.findings import Finding, FlaggedRow, rows_of, share, target_text
from tmcli.data.dataset import Dataset, Split
from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.labels.tag_schemes import is_entity_scheme, spans_of
from tmcli.data.leakage.duplicate_keys import text_key

_Rows = list[tuple[Split, Example]]

_EXAMPLES_SHOWN = 3


def incomplete(as_written: Dataset) -> Iterator[Finding]:
    """Yield one problem report that lists the rows with no text or no label, if there are any.

    `as_written` is the data set before such rows are dropped.
    """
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
    """Yield a problem report for each split in which rows repeat an earlier text and its label."""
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
            # A single file has not been split yet, so it would be wrong to call its rows "train".
            what = f"{name} rows" if len(dataset.splits) > 1 else "rows"
            summary = f"{share(len(items), len(split), what)} repeat an earlier one."
            remedy = "Remove them, unless they recur in real use too: every repeat adds weight."
            yield Finding("duplicates", "warning", len(items), summary, remedy, items, name)


def conflicts(dataset: Dataset) -> Iterator[Finding]:
    """Yield a problem report that lists rows with the same text but different labels, if any.

    The rows of all splits are compared with each other.
    """
    by_text: dict[tuple[str, int], _Rows] = defaultdict(list)
    for split, example in rows_of(dataset.splits.values()):
        # Tags are comparable only if the text is split into the same number of words.
        length = len(example.targets) if example.task == "tagging" else 0
        by_text[text_key(example.text), length].append((split, example))
    conflicting = [
        rows for rows in by_text.values() if len({example.targets for _, example in rows}) > 1
    ]
    if items := [item for rows in conflicting for item in _flag_conflicting(rows)]:
        summary = f"{len(items):,} rows share their text with one that has another label."
        remedy = "Give each text one label. No model can be right on all of these rows."
        yield Finding("conflicts", "warning", len(conflicting), summary, remedy, items)


def _flag_conflicting(rows: _Rows) -> Iterator[FlaggedRow]:
    """Yield a `FlaggedRow` for each of `rows`, which share a text but differ in label.

    Each result's `detail` names a row that disagrees, as in `spam at train.csv, line 7`.
    """
    first_targets = rows[0][1].targets
    first_different = next(row for row in rows if row[1].targets != first_targets)
    for split, example in rows:
        other_split, other = first_different if example.targets == first_targets else rows[0]
        detail = f"{target_text(other) or 'none'} at {other_split.places.briefly(other.line)}"
        yield FlaggedRow.of(split, example, detail)


def skipped(dataset: Dataset) -> Iterator[Finding]:
    """Yield a `Finding` that lists the rows that --skip-bad-rows left out, if there are any."""
    items = [
        FlaggedRow(
            split.places.name, split.places.position(line), "", "", message.partition(": ")[2]
        )
        for name, split in dataset.splits.items()
        for line, message in dataset.skipped_rows.get(name, {}).items()
    ]
    if items:
        summary = f"--skip-bad-rows left out the rows that could not be read: {len(items):,}."
        yield Finding(
            "bad_rows", "warning", len(items), summary, "Correct them to use them.", items
        )


def first_examples(dataset: Dataset) -> list[FlaggedRow]:
    """Return the first examples of the data, with each entity shown beside its type."""
    split = next(iter(dataset.splits.values()))
    shown = []
    for example in split.examples[:_EXAMPLES_SHOWN]:
        row = FlaggedRow.of(split, example)
        if isinstance(example, TaggedSentence) and is_entity_scheme(example.tags):
            entities = (
                f"{' '.join(example.tokens[start:end])} [{label}]"
                for label, start, end in spans_of(example.tags)
            )
            row = replace(row, label="; ".join(entities))
        shown.append(row)
    return shown
