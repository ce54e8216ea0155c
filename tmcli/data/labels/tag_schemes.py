"""Tag schemes: from IOB1, IOB2, BIOES or BILOU tags to spans, and back to IOB2."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

SCHEMES = {"IOB2": "BIIB", "IOB1": "IIII", "BIOES": "BIES", "BILOU": "BILU"}
"""The prefix of an entity's first, inner and last word, and of one that is a single word."""
_TAG = re.compile(r"O|[BIESLU]-\S.*")
_OPENS, _CLOSES = "BSU", "ESLU"


class Span(NamedTuple):
    """An entity over the words `start` up to, and not including, `end`."""

    label: str
    start: int
    end: int


def is_tag(text: str) -> bool:
    return bool(_TAG.fullmatch(text))


def has_prefix(text: str) -> bool:
    return text != "O" and is_tag(text)


def is_entity_scheme(tags: Iterable[str]) -> bool:
    """Whether the tags mark spans. Others, such as parts of speech, each stand for one word."""
    return all(map(is_tag, set(tags)))


def spans_of(tags: Sequence[str], strict: bool = False) -> list[Span]:
    """The entities as `conlleval` reads them: a stray I- tag opens one, unless `strict`."""
    spans: list[Span] = []
    previous = "O"
    for index, tag in enumerate(tags):
        if _continues(previous, tag):
            spans[-1] = spans[-1]._replace(end=index + 1)
        elif tag != "O":
            spans.append(Span(tag[2:], index, index + 1))
        previous = tag
    return [span for span in spans if tags[span.start][0] in _OPENS] if strict else spans


def to_iob2(tags: Sequence[str]) -> tuple[str, ...]:
    return tuple(spelt(spans_of(tags), len(tags)))


def spelt(spans: Iterable[Span], length: int, scheme: str = "IOB2") -> list[str]:
    """The tags of `length` words, in one of the `SCHEMES`."""
    first, inner, last, alone = list(SCHEMES[scheme])
    tags = ["O"] * length
    for label, start, end in spans:
        prefixes = alone if end - start == 1 else first + inner * (end - start - 2) + last
        if scheme == "IOB1" and start and tags[start - 1][2:] == label:
            prefixes = "B" + prefixes[1:]
        tags[start:end] = [f"{prefix}-{label}" for prefix in prefixes]
    return tags


def spread(tag: str, parts: int) -> list[str]:
    """Return the tags for the `parts` of a word, which mark what its own tag marked."""
    if parts < 2 or not has_prefix(tag):
        return [tag] * parts
    first = "B" if tag[0] in _OPENS else "I"
    last = "E" if tag[0] in _CLOSES else "I"
    return [prefix + tag[1:] for prefix in first + "I" * (parts - 2) + last]


def may_follow(previous: str, tag: str, known: Collection[str]) -> bool:
    """Whether a model with the `known` tags may write `tag` after `previous`."""
    if _continues(previous, tag):
        return True
    left_open = previous[0] in "BI" and any(end + previous[1:] in known for end in "EL")
    stray = tag[0] in "IEL" and "B" + tag[1:] in known
    return not (left_open or stray)


def _continues(previous: str, tag: str) -> bool:
    return (
        tag != "O"
        and tag[0] not in _OPENS
        and previous[0] not in _CLOSES
        and tag[2:] == previous[2:]
    )
