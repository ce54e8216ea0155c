"""Entities given by character offsets, as doccano, Prodigy and spaCy write them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from tmcli.data.examples import TaggedSentence
from tmcli.data.labels.tag_schemes import Span, is_entity_scheme, spans_of, spelt, spread
from tmcli.data.text.tokenization import word_offsets
from tmcli.data.text.unicode_forms import composed, moved_spans
from tmcli.data.text.word_splitting import Offsets
from tmcli.errors import InputError, listed

_KEYS = (("start", "start_offset"), ("end", "end_offset"), ("label", "type", "tag"))


def is_span(item: Any) -> bool:
    if isinstance(item, dict):
        return all(any(key in item for key in keys) for keys in _KEYS)
    return isinstance(item, list) and len(item) == 3


def tagged_words(text: str, items: list[Any], place: str) -> tuple[list[str], list[str]]:
    """Return the words, split at the entities' edges, and their IOB2 tags.

    These hold the annotation exactly. A model never reads them, since they give its edges away.
    """
    spans = sorted({_span(item, text, place) for item in items}, key=lambda span: span[1:])
    for first, second in pairwise(spans):
        if second.start < first.end:
            shown = (f"{text[s.start : s.end]!r} ({s.start} to {s.end})" for s in (first, second))
            raise InputError(
                f"{place}: the spans {listed(shown)} overlap. A word takes one tag: keep one."
            )
    words = [part for parts in split_at_edges(word_offsets(text), spans) for part in parts]
    return [text[start:end] for start, end in words], tags_on(words, spans)


def offsets_in(text: str, words: Iterable[str]) -> Offsets:
    """Return the start and end of each word of a text that only spaces separate."""
    offsets, end = [], 0
    for word in words:
        start = text.index(word, end)
        end = start + len(word)
        offsets.append((start, end))
    return offsets


def in_characters(spans: Iterable[Span], words: Offsets) -> list[Span]:
    """Turn spans that count words into spans that count characters."""
    return [Span(label, words[first][0], words[after - 1][1]) for label, first, after in spans]


def entities_of(sentence: TaggedSentence) -> list[Span]:
    """Return the entities of a sentence that has a raw text, by their offsets in that."""
    words = offsets_in(sentence.raw_text or "", sentence.tokens)
    return in_characters(spans_of(sentence.tags), words)


def split_at_edges(words: Offsets, entities: Iterable[Span]) -> list[Offsets]:
    """Return the parts of each word. It has several if an entity begins or ends inside it."""
    edges = sorted({edge for entity in entities for edge in (entity.start, entity.end)})
    return [
        list(pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, end)], end]))
        for start, end in words
    ]


def tags_on(words: Offsets, entities: Iterable[Span]) -> list[str]:
    """Return IOB2 tags. A word belongs to the first entity that has any part of it."""
    starts, ends = [start for start, _ in words], [end for _, end in words]
    by_word: list[Span] = []
    for label, start, end in entities:
        first = max(bisect_right(ends, start), by_word[-1].end if by_word else 0)
        if first < (after := bisect_left(starts, end)):
            by_word.append(Span(label, first, after))
    return spelt(by_word, len(words))


def on_shared_words(sentences: Sequence[TaggedSentence]) -> list[TaggedSentence]:
    """Return annotations of one text on the same words, so that their entities can be compared.

    A word is split wherever any of them has an entity's edge, or the edge of a ready token. The
    words that come back count as ready tokens, which no rule splits again.
    """
    letters = ["".join(sentence.tokens) for sentence in sentences]
    if (
        len({sentence.tokens for sentence in sentences}) == 1
        or len(set(map(composed, letters))) > 1
        or not is_entity_scheme(tag for sentence in sentences for tag in sentence.tags)
    ):
        return [replace(sentence, raw_text=None) for sentence in sentences]
    text = letters[0]
    has_ready_tokens = any(sentence.raw_text is None for sentence in sentences)
    edges, each = {0, len(text)}, []
    for sentence, own in zip(sentences, letters, strict=True):
        ends = accumulate(map(len, sentence.tokens), initial=0)
        starts = [start for start, _ in moved_spans(list(pairwise(ends)), own, text)]
        words = list(pairwise([*starts, len(text)]))
        each.append(words)
        if has_ready_tokens and sentence.raw_text is not None:
            entities = in_characters(spans_of(sentence.tags), words)
            edges.update(edge for entity in entities for edge in (entity.start, entity.end))
        else:
            edges.update(starts)
    shared = list(pairwise(sorted(edges)))
    tokens = tuple(text[start:end] for start, end in shared)
    return [
        replace(sentence, tokens=tokens, tags=_moved_tags(sentence, words, shared), raw_text=None)
        for sentence, words in zip(sentences, each, strict=True)
    ]


def _moved_tags(sentence: TaggedSentence, words: Offsets, shared: Offsets) -> tuple[str, ...]:
    """Return its tags on the `shared` words. Tags that were written out keep their scheme."""
    if sentence.raw_text is not None:
        return tuple(tags_on(shared, in_characters(spans_of(sentence.tags), words)))
    starts = [start for start, _ in shared]
    return tuple(
        part
        for tag, (start, end) in zip(sentence.tags, words, strict=True)
        for part in spread(tag, bisect_left(starts, end) - bisect_left(starts, start))
    )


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
