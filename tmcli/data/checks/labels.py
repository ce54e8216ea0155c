"""This module checks the distribution of the labels, and whether entity tags are well formed."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tmcli.data.checks.findings import Finding, FlaggedRow, rows_of, severity_by_share, share
from tmcli.data.dataset import Dataset, Split, labels_of
from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import SCHEMES, is_entity_scheme, spans_of, spans_to_tags
from tmcli.errors import listed

# A label with fewer training examples than this is reported as rare.
_RARE = 10
# The labels are reported as unbalanced if the commonest is this many times as common as the rarest.
_MOST_IMBALANCE = 10


def has_entities(dataset: Dataset) -> bool:
    """Return whether the data set is tagging data whose tags mark entities."""
    examples = [example for _, example in rows_of(dataset.splits.values()) if example.is_complete]
    return dataset.task == "tagging" and is_entity_scheme(labels_of(examples))


def label_counts(dataset: Dataset) -> dict[str, Counter[str]]:
    """Count the labels in each split: examples by class, entities by type, or words by tag."""
    entities = has_entities(dataset)
    return {
        name: Counter(label for example in split.examples for label in _classes(example, entities))
        for name, split in dataset.splits.items()
    }


def balance(dataset: Dataset, tolerance: float) -> Iterator[Finding]:
    """Yield problem reports on class imbalance, rare labels, and labels that some split lacks.

    A label that train lacks is a serious problem if at least the fraction `tolerance` of the rows
    in the user's dev or test file have such a label.
    """
    counts = label_counts(dataset)
    entities = has_entities(dataset)
    train = counts.get("train")
    if not train:
        return
    ranked = train.most_common()
    commonest, largest = ranked[0]
    rarest, smallest = ranked[-1]
    if len(train) == 1 and not entities:
        summary = f"Train has one label only, {listed([commonest])}."
        remedy = "Name another --label-column."
        yield Finding("one_label", "serious", largest, summary, remedy, split="train")
    if largest >= _MOST_IMBALANCE * smallest:
        summary = (
            f"The labels are unbalanced: {listed([commonest])} is {largest / train.total():.0%} of "
            f"train, and {largest / smallest:,.0f} times as common as {listed([rarest])}."
        )
        remedy = "Judge by macro F1 and the scores for each class: accuracy hides the rare classes."
        yield Finding("imbalance", "warning", smallest, summary, remedy, split="train")
    if rare := [label for label, count in ranked if count < _RARE]:
        summary = f"These labels have under {_RARE} examples in train: {listed(rare)}."
        remedy = "Label more examples, merge these labels into others, or correct any typos."
        rows = _rows_with_labels(dataset.splits["train"], rare, entities)
        yield Finding("rare_labels", "warning", len(rare), summary, remedy, rows, "train")
    for name in ("dev", "test"):
        if name not in counts:
            continue
        split = dataset.splits[name]
        if unseen := sorted(counts[name].keys() - train.keys()):
            rows = _rows_with_labels(split, unseen, entities)
            affected = share(len(rows), len(split), f"{name} rows")
            summary = f"{affected} have labels that train lacks: {listed(unseen)}."
            remedy = "Spell them as train does, or add examples there. They count as errors."
            # In a split that tmcli made, these are rare classes, which the score is meant to count.
            severity = (
                "warning" if split.origin else severity_by_share(len(rows), len(split), tolerance)
            )
            yield Finding("unseen_labels", severity, len(rows), summary, remedy, rows, name)
        if absent := sorted(train.keys() - counts[name].keys()):
            summary = f"The {name} split has no example of {listed(absent)}."
            remedy = f"Add some examples: the {name} score says nothing about these labels."
            yield Finding("unscored_labels", "note", len(absent), summary, remedy, split=name)


def ill_formed(as_written: Dataset, tolerance: float) -> Iterator[Finding]:
    """Yield a problem report for each split that has invalid entity tag sequences.

    Each split is checked against the tag scheme, such as IOB2, that fits most of its sentences. The
    problem is serious if at least the fraction `tolerance` of the sentences break that scheme.
    `as_written` is the data set before its tags are converted to IOB2.
    """
    if not has_entities(as_written):
        return
    for name, split in as_written.splits.items():
        sentences = [example for example in split.examples if example.is_complete]
        faults = {scheme: _scheme_violations(sentences, scheme) for scheme in SCHEMES}
        scheme = min(faults, key=lambda scheme: len(faults[scheme]))
        if items := [FlaggedRow.of(split, sentence, detail) for sentence, detail in faults[scheme]]:
            affected = share(len(items), len(sentences), f"{name} sentences")
            summary = f"{affected} break the {scheme} scheme of the others."
            remedy = "Correct the tags. Until then, a stray tag is read as opening a new entity."
            severity = severity_by_share(len(items), len(sentences), tolerance)
            yield Finding("ill_formed_tags", severity, len(items), summary, remedy, items, name)


def _scheme_violations(sentences: list[Example], scheme: str) -> list[tuple[Example, str]]:
    """Return each sentence that breaks the tag scheme, with a note on its first wrong tag."""
    violations = []
    for sentence in sentences:
        tags = sentence.targets
        well_formed = spans_to_tags(spans_of(tags), len(tags), scheme)
        for word, tag, expected in zip(sentence.input, tags, well_formed, strict=True):
            if tag != expected:
                violations.append((sentence, f"{word!r} has {tag}, and is read as {expected}"))
                break
    return violations


def _rows_with_labels(split: Split, labels: Sequence[str], entities: bool) -> list[FlaggedRow]:
    wanted = set(labels)
    return [
        FlaggedRow.of(split, example)
        for example in split.examples
        if not wanted.isdisjoint(_classes(example, entities))
    ]


def _classes(example: Example, entities: bool) -> Sequence[str]:
    """Return the example's labels, or with `entities` the type of each entity, such as PER."""
    return [span.label for span in spans_of(example.targets)] if entities else example.labels
