"""This module converts between entity spans and tags in the schemes IOB2, BIOES and others."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

SCHEMES = {"IOB2": "BIIB", "IOB1": "IIII", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
"""This maps each tag scheme to four tag prefixes, one for each position in an entity.

The positions are the first word, an inner word, the last word, and the word of a one-word entity.
"""
_TAG = re.compile(r"O|[BIMESLU]-\S.*")
# A tag with one of these prefixes always starts an entity.
_OPENS = "BSU"
# A tag with one of these prefixes always ends an entity.
_CLOSES = "ESLU"


class Span(NamedTuple):
    """A `Span` is an entity of type `label`, from `start` up to but not including `end`.

    The offsets count words, or characters where the entity is located in raw text.
    """

    label: str
    start: int
    end: int


def is_tag(text: str) -> bool:
    """Return whether the text is `O` or an entity tag with a prefix, such as `B-PER`."""
    return bool(_TAG.fullmatch(text))


def has_prefix(text: str) -> bool:
    """Return whether the text is an entity tag with a prefix, such as `B-PER`."""
    return text != "O" and is_tag(text)


def is_tag_sequence(text: str) -> bool:
    """Return whether the text is several entity tags between spaces or commas, as in `B-PER O`.

    A longer sequence may end in another label, as ATIS's end in the intent.
    """
    parts = text.replace(",", " ").split()
    return len(parts) > 1 and all(map(is_tag, parts[: max(2, len(parts) - 1)]))


def is_entity_scheme(tags: Iterable[str]) -> bool:
    """Return whether every tag is `O` or has a prefix such as `B-`, so that the tags mark entities.

    Other tags, such as parts of speech, each describe a single word.
    """
    return all(map(is_tag, set(tags)))


def spans_of(tags: Sequence[str], strict: bool = False) -> list[Span]:
    """Return the entities that a sentence's tags mark, with offsets that count words.

    As in the CoNLL scorer `conlleval`, an entity may start with an I- tag, so `O I-PER` marks one
    entity. With `strict`, an entity is left out unless it starts with a B-, S- or U- tag.
    """
    spans: list[Span] = []
    previous = "O"
    for index, tag in enumerate(tags):
        if continues(previous, tag):
            spans[-1] = spans[-1]._replace(end=index + 1)
        elif tag != "O":
            spans.append(Span(tag[2:], index, index + 1))
        previous = tag
    return [span for span in spans if tags[span.start][0] in _OPENS] if strict else spans


def to_iob2(tags: Sequence[str]) -> tuple[str, ...]:
    """Convert a sentence's entity tags from any supported scheme to IOB2."""
    return tuple(spans_to_tags(spans_of(tags), len(tags)))


def spans_to_tags(spans: Iterable[Span], length: int, scheme: str = "IOB2") -> list[str]:
    """Return the tags that mark these entity spans on `length` words, in one of the `SCHEMES`."""
    first, inner, last, alone = list(SCHEMES[scheme])
    tags = ["O"] * length
    for label, start, end in spans:
        prefixes = alone if end - start == 1 else first + inner * (end - start - 2) + last
        if scheme == "IOB1" and start and tags[start - 1][2:] == label:
            prefixes = "B" + prefixes[1:]
        tags[start:end] = [f"{prefix}-{label}" for prefix in prefixes]
    return tags


def expand_tag(tag: str, parts: int) -> list[str]:
    """Expand one word's `tag` into tags for its `parts` parts, which mark the same entity.

    For example, `B-PER` over three parts gives `B-PER`, `I-PER`, `I-PER`.
    """
    if parts < 2 or not has_prefix(tag):
        return [tag] * parts
    first = "B" if tag[0] in _OPENS else "I"
    last = "E" if tag[0] in _CLOSES else "I"
    return [prefix + tag[1:] for prefix in first + "I" * (parts - 2) + last]


def may_follow(previous: str, tag: str, known: Collection[str]) -> bool:
    """Return whether `tag` is valid directly after the tag `previous`.

    `known` holds all the tags that the model can predict, and so shows which tag scheme applies. If
    it has `B-PER`, a PER entity cannot start with `I-PER`. If it has the end tag `E-PER` or
    `L-PER`, a PER entity cannot end with `B-PER` or `I-PER`.
    """
    if continues(previous, tag):
        return True
    left_open = previous[0] in "BIM" and any(end + previous[1:] in known for end in "EL")
    stray = tag[0] in "IMEL" and "B" + tag[1:] in known
    return not (left_open or stray)


def continues(previous: str, tag: str) -> bool:
    """Return whether `tag` continues the entity of the `previous` tag."""
    return (
        tag != "O"
        and tag[0] not in _OPENS
        and previous[0] not in _CLOSES
        and tag[2:] == previous[2:]
    )
