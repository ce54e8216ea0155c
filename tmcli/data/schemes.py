"""Tag schemes: from IOB1, IOB2, BIOES or BILOU tags to spans, and back to IOB2."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tmcli.errors import InputError

_TAG = re.compile(r"O|[BIESLU]-\S.*")
_OPENS, _CLOSES = "BSU", "ESLU"


class Span(NamedTuple):
    """An entity over the words `start` up to, and not including, `end`."""

    label: str
    start: int
    end: int


def is_tag(text: str) -> bool:
    return bool(_TAG.fullmatch(text))


def checked_tag(tag: str, place: str) -> str:
    if not is_tag(tag):
        raise InputError(
            f"{place}: {tag!r} is not a tag. Expected O, or a prefix and a type as in B-PER. "
            "Mend it, delete the line if it is a header, or pick a column with --label-column."
        )
    return tag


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
    converted = ["O"] * len(tags)
    for label, start, end in spans_of(tags):
        converted[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return tuple(converted)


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
