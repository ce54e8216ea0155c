"""This module reports rows whose target is empty, or is the same as the input."""

from collections.abc import Iterator

from tmcli.data.checks.findings import Finding, FlaggedRow, Severity, share
from tmcli.data.dataset import Dataset
from tmcli.data.leakage.duplicate_keys import text_key


def empty(dataset: Dataset) -> Iterator[Finding]:
    """Yield a report for each split that lists texts with no labels or questions with no answer."""
    train = dataset.examples("train")
    is_learnt = not train or any(not example.targets for example in train)
    for name, split in dataset.splits.items():
        if items := [
            FlaggedRow.of(split, example) for example in split.examples if not example.targets
        ]:
            summary = f"{share(len(items), len(split), f'{name} rows')} have no label or answer."
            remedy = (
                "A model learns to predict nothing for such rows. Remove any that are unfinished."
                if is_learnt
                else "Train has no such row, so a model will always predict something. Add some."
            )
            severity: Severity = "note" if is_learnt else "warning"
            yield Finding("empty_targets", severity, len(items), summary, remedy, items, name)


def copied(dataset: Dataset) -> Iterator[Finding]:
    """Yield a problem report for each split with rows whose gold output just copies the input."""
    for name, split in dataset.splits.items():
        if items := [
            FlaggedRow.of(split, example)
            for example in split.examples
            if not example.labels and text_key(example.text) in map(text_key, example.targets)
        ]:
            summary = (
                f"In {share(len(items), len(split), f'{name} rows')}, the target is the source."
            )
            remedy = (
                "Correct any that were left unfinished. The others reward a model for copying its "
                "input."
            )
            yield Finding("copied_targets", "note", len(items), summary, remedy, items, name)
