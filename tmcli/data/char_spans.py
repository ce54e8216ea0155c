"""Entities given by character offsets, as doccano, Prodigy and spaCy write them."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from tmcli.data.examples import TaggedSentence
from tmcli.data.schemes import Span, is_entity_scheme, spans_of, spelt
from tmcli.data.words import word_offsets
from tmcli.errors import InputError, listed

_KEYS = (("start", "start_offset"), ("end", "end_offset"), ("label", "type", "tag"))


def is_span(item: Any) -> bool:
    if isinstance(item, dict):
        return all(any(key in item for key in keys) for keys in _KEYS)
    return isinstance(item, list) and len(item) == 3


def tagged_words(text: str, items: list[Any], place: str) -> tuple[list[str], list[str], int]:
    """The words, their IOB2 tags, and how many words an entity's edge had to split."""
    spans = sorted({_span(item, text, place) for item in items}, key=lambda span: span[1:])
    for first, second in pairwise(spans):
        if second.start < first.end:
            shown = (f"{text[s.start : s.end]!r} ({s.start} to {s.end})" for s in (first, second))
            raise InputError(
                f"{place}: the spans {listed(shown)} overlap. A word takes one tag: keep one."
            )
    whole = word_offsets(text)
    words = _split_at(whole, sorted({edge for span in spans for edge in span[1:]}))
    tags = _tags(spans, words)
    return [text[start:end] for start, end in words], tags, len(words) - len(whole)


def on_shared_words(sentences: Sequence[TaggedSentence]) -> list[TaggedSentence]:
    """Annotations of one text that split it differently, each split wherever any of them is."""
    letters = {"".join(sentence.tokens) for sentence in sentences}
    alike = len({sentence.tokens for sentence in sentences}) == 1
    if alike or len(letters) > 1 or not is_entity_scheme(t for s in sentences for t in s.tags):
        return list(sentences)
    (text,) = letters
    edges = [[0, *accumulate(map(len, sentence.tokens))] for sentence in sentences]
    words = list(pairwise(sorted({edge for own in edges for edge in own})))
    tokens = tuple(text[start:end] for start, end in words)
    shared = []
    for sentence, own in zip(sentences, edges, strict=True):
        spans = [Span(label, own[start], own[end]) for label, start, end in spans_of(sentence.tags)]
        shared.append(
            TaggedSentence(tokens, tuple(_tags(spans, words)), sentence.line, sentence.group)
        )
    return shared


def _span(item: Any, text: str, place: str) -> Span:
    """In characters, without any space at its edges."""
    parts = item
    if isinstance(item, dict):
        parts = [next((item[key] for key in keys if key in item), None) for keys in _KEYS]
    if not is_span(item) or [*map(type, parts)] != [int, int, str] or not parts[2].strip():
        raise InputError(f'{place}: {listed([item])} is no span. Write [start, end, "TYPE"].')
    start, end, label = parts
    found = text[start:end]
    if not (0 <= start < end <= len(text) and found.strip()):
        raise InputError(
            f"{place}: the span {start} to {end} is empty or lies outside the text, which has "
            f"{len(text)} characters. Count characters from 0, with the end left out."
        )
    quoted = item.get("text") if isinstance(item, dict) else None
    if isinstance(quoted, str) and quoted.strip() != found.strip():
        raise InputError(
            f"{place}: the span {start} to {end} is {listed([found])!r}, not {listed([quoted])!r}. "
            "Count in Unicode characters, not in bytes or UTF-16 units."
        )
    return Span(label.strip(), end - len(found.lstrip()), start + len(found.rstrip()))


def _split_at(words: list[tuple[int, int]], edges: list[int]) -> list[tuple[int, int]]:
    return [
        part
        for start, end in words
        for part in pairwise(
            [start, *edges[bisect_left(edges, start + 1) : bisect_left(edges, end)], end]
        )
    ]


def _tags(spans: Iterable[Span], words: list[tuple[int, int]]) -> list[str]:
    starts = [start for start, _ in words]
    by_word = [
        Span(s.label, bisect_left(starts, s.start), bisect_left(starts, s.end)) for s in spans
    ]
    return spelt([span for span in by_word if span.start < span.end], len(words))
