"""How the labels are spread, and whether the tags are well formed."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tmcli.data.checks.findings import Finding, FlaggedRow, by_share, rows_of, share
from tmcli.data.dataset import Dataset, labels_of
from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import SCHEMES, is_entity_scheme, spans_of, spelt
from tmcli.errors import listed

_RARE, _MOST_IMBALANCE = 10, 10


def has_entities(dataset: Dataset) -> bool:
    examples = [example for _, example in rows_of(dataset.splits.values()) if example.is_complete]
    return dataset.task == "tagging" and is_entity_scheme(labels_of(examples))


def label_counts(dataset: Dataset) -> dict[str, Counter[str]]:
    """By split: the examples of each class, the entities of each type, or the words of each tag."""
    entities = has_entities(dataset)
    return {
        name: Counter(label for example in split.examples for label in _classes(example, entities))
        for name, split in dataset.splits.items()
    }


def balance(dataset: Dataset, tolerance: float) -> Iterator[Finding]:
    counts, entities = label_counts(dataset), has_entities(dataset)
    if not (train := counts.get("train")):
        return

    def items(split: str, labels: Sequence[str]) -> list[FlaggedRow]:
        part, wanted = dataset.splits[split], set(labels)
        return [FlaggedRow.of(part, e) for e in part.examples if wanted & {*_classes(e, entities)}]

    ranked = train.most_common()
    (commonest, most), (rarest, fewest) = ranked[0], ranked[-1]
    if len(train) == 1 and not entities:
        summary = f"Train has one label only, {listed([commonest])}."
        yield Finding(
            "one_label", "serious", most, summary, "Name another --label-column.", split="train"
        )
    if most >= _MOST_IMBALANCE * fewest:
        summary = (
            f"The labels are unbalanced: {listed([commonest])} is {most / train.total():.0%} of "
            f"train, and {most / fewest:,.0f} times as common as {listed([rarest])}."
        )
        remedy = "Judge by macro F1 and the scores for each class: accuracy hides the rare classes."
        yield Finding("imbalance", "warning", fewest, summary, remedy, split="train")
    if rare := [label for label, count in ranked if count < _RARE]:
        summary = f"Labels with under {_RARE} examples in train: {listed(rare)}."
        remedy = "Label more of them, merge them into others, or mend them if they are slips."
        yield Finding(
            "rare_labels", "warning", len(rare), summary, remedy, items("train", rare), "train"
        )
    for name in (name for name in ("dev", "test") if name in counts):
        if unseen := sorted(counts[name].keys() - train.keys()):
            rows, size = items(name, unseen), len(dataset.splits[name])
            touched = share(len(rows), size, f"{name} rows")
            summary = f"{touched} have labels that train lacks: {listed(unseen)}."
            remedy = "Spell them as train does, or add examples there. They count as errors."
            # In our own cut they are rare classes, which the score is meant to count.
            severity = (
                "warning" if dataset.splits[name].origin else by_share(len(rows), size, tolerance)
            )
            yield Finding("unseen_labels", severity, len(rows), summary, remedy, rows, name)
        if absent := sorted(train.keys() - counts[name].keys()):
            summary = f"The {name} split has no example of {listed(absent)}."
            remedy = f"Add some: the {name} score says nothing of these labels."
            yield Finding("unscored_labels", "note", len(absent), summary, remedy, split=name)


def ill_formed(as_written: Dataset, tolerance: float) -> Iterator[Finding]:
    """Sentences that break the scheme which most of their file follows."""
    if not has_entities(as_written):
        return
    for name, split in as_written.splits.items():
        sentences = [example for example in split.examples if example.is_complete]
        faults = {scheme: _faults(sentences, scheme) for scheme in SCHEMES}
        scheme = min(faults, key=lambda scheme: len(faults[scheme]))
        if items := [FlaggedRow.of(split, sentence, detail) for sentence, detail in faults[scheme]]:
            touched = share(len(items), len(sentences), f"{name} sentences")
            summary = f"{touched} break the {scheme} scheme of the others."
            remedy = "Mend the tags. As they are, a stray tag opens an entity of its own."
            severity = by_share(len(items), len(sentences), tolerance)
            yield Finding("ill_formed_tags", severity, len(items), summary, remedy, items, name)


def _faults(sentences: list[Example], scheme: str) -> list[tuple[Example, str]]:
    faults = []
    for sentence in sentences:
        tags = sentence.targets
        for word, tag, due in zip(
            sentence.input, tags, spelt(spans_of(tags), len(tags), scheme), strict=True
        ):
            if tag != due:
                faults.append((sentence, f"{word!r} has {tag}, and is read as {due}"))
                break
    return faults


def _classes(example: Example, entities: bool) -> Sequence[str]:
    return [span.label for span in spans_of(example.targets)] if entities else example.labels
