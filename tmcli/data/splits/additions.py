"""This module adds the rows of --add to the train split, without touching dev or test."""

from dataclasses import replace
from difflib import get_close_matches

from tmcli.data.annotation_tools.review_sheets import ACCEPT, NONE, SKIP
from tmcli.data.dataset import Dataset, Split, labels_of
from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import has_prefix
from tmcli.data.leakage.clusters import with_clusters
from tmcli.data.leakage.duplicates import input_duplicate_key
from tmcli.data.leakage.marking import with_note_on_chosen_rows
from tmcli.data.leakage.removal import examples_not_leaking
from tmcli.data.schema.column_names import DECISION
from tmcli.errors import counted, listed
from tmcli.progress import log

# A new label that is at least this similar to a known one may be a slip, as `sport` is for
# `sports`.
_SLIP_SIMILARITY = 0.8


def with_additions(dataset: Dataset, keep_overlap: bool) -> Dataset:
    """Return the data set with the rows of `dataset.additions` in its train split.

    A row replaces the earlier training rows that have its text or its id. It is left out if it
    repeats a dev or test row, unless `keep_overlap` is set.
    """
    if not dataset.additions:
        return dataset
    held_out = [*dataset.examples("dev"), *dataset.examples("test")]
    added = [
        _with_own_group(example, number, dataset)
        for number, split in enumerate(dataset.additions, start=1)
        for example in split.examples
    ]
    usable = added
    if held_out and not keep_overlap:
        held_out_ids = {example.row_id for example in held_out} - {None}
        usable = [
            one for one in examples_not_leaking(held_out, added) if one.row_id not in held_out_ids
        ]
    earlier = dataset.examples("train")
    train = _with_fresh_clusters(_newest(earlier, usable), held_out)
    summary = (
        f"--add gave {len(added):,} rows, and train grew from {len(earlier):,} to {len(train):,}."
    )
    if replaced := len(earlier) + len(usable) - len(train):
        summary += f" That replaced {counted(replaced, 'older label')} of the same texts or ids."
    if left_out := len(added) - len(usable):
        summary += (
            f" {left_out:,} added rows repeat a dev or test row or share its group, and are left "
            "out, so that the scores compare between rounds."
        )
    if "test" not in dataset.splits and any(one.selected_by == "random" for one in added):
        log.warning("--add trains on rows that were drawn at random. To score on them, use --test.")
    result = replace(
        dataset,
        splits=dataset.splits | {"train": replace(dataset.splits["train"], examples=train)},
        all_labelled=Split([*train, *held_out], dataset.splits["train"].places),
        additions=(),
    )
    result = with_note_on_chosen_rows(result.with_finding("added", summary), "train")
    return _with_new_labels_named(result, [*earlier, *held_out], usable)


def _with_own_group(example: Example, file_number: int, dataset: Dataset) -> Example:
    """Return the example with a document id that no other file's document has."""
    if example.group is None or dataset.columns.group_is_named:
        return example
    return replace(example, group=f"added {file_number} {example.group}")


def _newest(earlier: list[Example], added: list[Example]) -> list[Example]:
    """Return the examples in order, without those whose text or id a later added one has."""

    def keys(example: Example) -> set[tuple[str, str]]:
        text = ("text", input_duplicate_key(example.input))
        return {text} if example.row_id is None else {text, ("id", example.row_id)}

    taken: set[tuple[str, str]] = set()
    newest = []
    for example in reversed(added):
        if taken.isdisjoint(keys(example)):
            newest.append(example)
        taken |= keys(example)
    return [example for example in earlier if taken.isdisjoint(keys(example))] + newest[::-1]


def _with_fresh_clusters(train: list[Example], held_out: list[Example]) -> list[Example]:
    """Mark the duplicates among the training examples, with numbers unused in `held_out`."""
    first_free = 1 + max((example.cluster or 0 for example in held_out), default=0)
    marked, _ = with_clusters(
        [replace(one, cluster=None) if one.cluster is not None else one for one in train]
    )
    return [
        one if one.cluster is None else replace(one, cluster=first_free + one.cluster)
        for one in marked
    ]


def _with_new_labels_named(
    dataset: Dataset, earlier: list[Example], added: list[Example]
) -> Dataset:
    """Return the data set with a finding that names the new labels, and warn of likely slips."""
    known = _class_names(earlier, dataset.task)
    used = _class_names(added, dataset.task)
    new = sorted(used - known)
    if not new:
        return dataset
    summary = f"--add brings new labels, which dev and test cannot score: {listed(map(repr, new))}."
    for label in new:
        parts = {part.strip() for part in label.split(",")}
        if label.casefold() in (ACCEPT, SKIP, NONE):
            log.warning(f"{label!r} is read as a new label. Does it belong in {DECISION}?")
        elif parts <= known:
            log.warning(f"{label!r} is read as one new label. Put ; between several labels.")
        others = {other.casefold(): other for other in sorted(known | used) if other != label}
        for match in get_close_matches(label.casefold(), others, 1, _SLIP_SIMILARITY):
            log.warning(
                f"Is the new label {label!r} a slip for {others[match]!r}? It is read as a label "
                "of its own."
            )
    return dataset.with_finding("new_labels", summary)


def _class_names(examples: list[Example], task: str) -> set[str]:
    """Return the examples' labels, or for tags the entity types."""
    labels = labels_of(examples)
    if task != "tagging":
        return set(labels)
    return {label[2:] if has_prefix(label) else label for label in labels} - {"O"}
