"""One class for labels that differ only in case or spacing."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tmcli.data.examples import Example
from tmcli.data.schemes import has_prefix
from tmcli.errors import listed
from tmcli.progress import log


def one_spelling(sides: Sequence[Iterable[str]], keep_case: bool = False) -> dict[str, str]:
    """For each label to respell: the commonest spelling on the first side that has the class."""
    counts = [Counter(side) for side in sides]
    chosen: dict[str, str] = {}
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    for side in counts:
        for label, _ in side.most_common():
            name = _parts(label)[1]
            chosen.setdefault(_key(name), name)
            spellings[_key(name)][name] = None
    _warn_of_lookalikes(chosen.values())
    alike = [" = ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]
    if alike and keep_case:
        log.info(f"Kept apart, as asked: {listed(alike).replace(' = ', ' and ')}.")
    if keep_case or not alike:
        return {}
    log.info(f"Read as one class each: {listed(alike)}. --keep-label-case keeps them apart.")
    parts = {label: _parts(label) for side in counts for label in side}
    renamed = {label: prefix + chosen[_key(name)] for label, (prefix, name) in parts.items()}
    return {label: new for label, new in renamed.items() if new != label}


def spelt_as(known: Sequence[str], labels: Iterable[str]) -> dict[str, str]:
    """For each label that a model has under one other spelling: the model's."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for _, name in map(_parts, known):
        spellings[_key(name)].add(name)
    renamed = {}
    for label in sorted(set(labels)):
        prefix, name = _parts(label)
        if len(theirs := spellings[_key(name)]) == 1 and name not in theirs:
            renamed[label] = prefix + min(theirs)
    if renamed:
        pairs = listed(f"{old!r} = {new!r}" for old, new in renamed.items())
        log.info(f"Matched to the model's labels: {pairs}. --keep-label-case keeps them apart.")
    return renamed


def respelt(examples: Sequence[Example], names: dict[str, str]) -> list[Example]:
    return [example.renamed(names) for example in examples] if names else list(examples)


def all_labels(examples: Iterable[Example]) -> Iterable[str]:
    return (label for example in examples for label in example.labels)


def _warn_of_lookalikes(names: Iterable[str]) -> None:
    """A full stop or a letter's width may be a slip, or may be what tells two classes apart."""
    groups = defaultdict(list)
    for name in names:
        groups[_key(unicodedata.normalize("NFKC", name)).rstrip(".") or name].append(name)
    if alike := [" and ".join(group) for group in groups.values() if len(group) > 1]:
        log.warning(
            f"These count as different labels: {listed(alike)}. If they are one, mend them."
        )


def _parts(label: str) -> tuple[str, str]:
    """A tag's prefix and its type, so that B-Per and I-PER end in one type."""
    return (label[:2], label[2:]) if has_prefix(label) else ("", label)


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
