"""Rows whose right answer is nothing, or the input itself."""

from collections.abc import Iterator

from tmcli.data.checks.findings import Finding, FlaggedRow, Severity, share
from tmcli.data.dataset import Dataset
from tmcli.data.leakage.keys import text_key


def empty(dataset: Dataset) -> Iterator[Finding]:
    """Texts to which no label applies, and questions with no answer."""
    train = dataset.examples("train")
    is_learnt = not train or any(not example.targets for example in train)
    for name, split in dataset.splits.items():
        if items := [
            FlaggedRow.of(split, example) for example in split.examples if not example.targets
        ]:
            summary = f"{share(len(items), len(split), f'{name} rows')} have no label or answer."
            remedy = (
                "A model learns to give nothing for such rows. Take out any that are unfinished."
                if is_learnt
                else "Train has no such row, so a model will always give something. Add some there."
            )
            severity: Severity = "note" if is_learnt else "warning"
            yield Finding("empty_targets", severity, len(items), summary, remedy, items, name)


def copied(dataset: Dataset) -> Iterator[Finding]:
    for name, split in dataset.splits.items():
        if items := [
            FlaggedRow.of(split, example)
            for example in split.examples
            if not example.labels and text_key(example.text) in map(text_key, example.targets)
        ]:
            summary = (
                f"In {share(len(items), len(split), f'{name} rows')}, the target is the source."
            )
            remedy = "Mend any that were left undone. The others make copying look good."
            yield Finding("copied_targets", "note", len(items), summary, remedy, items, name)
