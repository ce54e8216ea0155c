"""This module converts between word tags and entities given as character offsets.

Tools such as doccano, Prodigy and spaCy write entities as offsets.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from tmcli.data.examples import TaggedSentence
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.labels.tag_schemes import (
    Span,
    expand_tag,
    is_entity_scheme,
    spans_of,
    spans_to_tags,
)
from tmcli.data.text.tokenization import word_offsets
from tmcli.data.text.unicode_forms import composed, map_spans
from tmcli.data.text.word_splitting import Offsets
from tmcli.errors import listed


def tagged_words(text: str, entities: Iterable[Span], place: str) -> tuple[list[str], list[str]]:
    """Split a text into words, and return the list of words and the list of their IOB2 tags.

    `entities` are in character offsets, and `place` is the row's location for error messages. A
    word is also split where an entity starts or ends inside it. Do not use these words as a model's
    input, because the splits give away the gold entities.
    """
    spans = sorted(set(entities), key=lambda span: span[1:])
    for first, second in pairwise(spans):
        if second.start < first.end:
            shown = (f"{text[start:end]!r} ({start} to {end})" for _, start, end in (first, second))
            raise BadRow(
                f"{place}: the spans {listed(shown)} overlap. A word can have only one tag, so "
                "keep one of them, or add --keep-longest-span."
            )
    words = [part for parts in split_at_edges(word_offsets(text), spans) for part in parts]
    return [text[start:end] for start, end in words], tags_on(words, spans)


def longest_spans(entities: Iterable[Span]) -> list[Span]:
    """Return the entities without those that overlap a longer one, or an earlier one as long."""
    kept: list[Span] = []
    for span in sorted(entities, key=lambda span: span.start - span.end):
        index = bisect_right(kept, span.start, key=lambda other: other.end)
        if index == len(kept) or span.end <= kept[index].start:
            kept.insert(index, span)
    return kept


def offsets_in(text: str, words: Iterable[str]) -> Offsets:
    """Return the start and end offset of each word in a text.

    The words must occur in order, with only whitespace between them.
    """
    offsets = []
    end = 0
    for word in words:
        start = text.index(word, end)
        end = start + len(word)
        offsets.append((start, end))
    return offsets


def in_characters(spans: Iterable[Span], words: Offsets) -> list[Span]:
    """Convert spans of word indices to spans of character offsets, given each word's offsets."""
    return [Span(label, words[first][0], words[after - 1][1]) for label, first, after in spans]


def entities_of(sentence: TaggedSentence) -> list[Span]:
    """Return a sentence's entities as character offsets into its `raw_text`."""
    words = offsets_in(sentence.raw_text or "", sentence.tokens)
    return in_characters(spans_of(sentence.tags), words)


def split_at_edges(words: Offsets, entities: Iterable[Span]) -> list[Offsets]:
    """Split each word wherever an entity begins or ends inside it, and return each word's parts."""
    edges = sorted({edge for entity in entities for edge in (entity.start, entity.end)})
    return [
        list(pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, end)], end]))
        for start, end in words
    ]


def tags_on(words: Offsets, entities: Iterable[Span]) -> list[str]:
    """Return an IOB2 tag for each word, given words and entities as character offsets.

    A word belongs to the first entity that overlaps it.
    """
    starts = [start for start, _ in words]
    ends = [end for _, end in words]
    by_word: list[Span] = []
    for label, start, end in entities:
        first = max(bisect_right(ends, start), by_word[-1].end if by_word else 0)
        after = bisect_left(starts, end)
        if first < after:
            by_word.append(Span(label, first, after))
    return spans_to_tags(by_word, len(words))


def on_shared_words(sentences: Sequence[TaggedSentence]) -> list[TaggedSentence]:
    """Split several annotations of one text into the same words, so that their tags line up.

    For example, if one annotation marks `Turu` in `Turussa`, all get the words `Turu` and `ssa`.
    The words stay unchanged if the texts differ, or if the tags are not entity tags. Each returned
    sentence has `raw_text` set to None, so that later code does not tokenise it again.
    """
    joined_words = ["".join(sentence.tokens) for sentence in sentences]
    if (
        len({sentence.tokens for sentence in sentences}) == 1
        or len(set(map(composed, joined_words))) > 1
        or not is_entity_scheme(tag for sentence in sentences for tag in sentence.tags)
    ):
        return [replace(sentence, raw_text=None) for sentence in sentences]
    text = joined_words[0]
    any_is_pretokenized = any(sentence.raw_text is None for sentence in sentences)
    edges = {0, len(text)}
    offsets_by_sentence = []
    for sentence, joined in zip(sentences, joined_words, strict=True):
        ends = accumulate(map(len, sentence.tokens), initial=0)
        starts = [start for start, _ in map_spans(list(pairwise(ends)), joined, text)]
        words = list(pairwise([*starts, len(text)]))
        offsets_by_sentence.append(words)
        if any_is_pretokenized and sentence.raw_text is not None:
            entities = in_characters(spans_of(sentence.tags), words)
            edges.update(edge for entity in entities for edge in (entity.start, entity.end))
        else:
            edges.update(starts)
    shared = list(pairwise(sorted(edges)))
    tokens = tuple(text[start:end] for start, end in shared)
    return [
        replace(
            sentence, tokens=tokens, tags=_transfer_tags(sentence, words, shared), raw_text=None
        )
        for sentence, words in zip(sentences, offsets_by_sentence, strict=True)
    ]


def _transfer_tags(sentence: TaggedSentence, words: Offsets, shared: Offsets) -> tuple[str, ...]:
    """Convert a sentence's tags to a new tokenisation, and return one tag for each new word.

    `words` holds the character offsets of the old words, and `shared` those of the new words. The
    tags are IOB2 if the sentence was annotated with character offsets. Otherwise they keep their
    tag scheme.
    """
    if sentence.raw_text is not None:
        return tuple(tags_on(shared, in_characters(spans_of(sentence.tags), words)))
    starts = [start for start, _ in shared]
    return tuple(
        part
        for tag, (start, end) in zip(sentence.tags, words, strict=True)
        for part in expand_tag(tag, bisect_left(starts, end) - bisect_left(starts, start))
    )
