"""This module chooses the word-splitting rule that suits a tagger's training data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from tmcli.data.labels.tag_schemes import Span
from tmcli.data.text.word_splitting import DEFAULT_RULE, UNSPACED, Offsets, split_text, split_word

Annotated = Sequence[tuple[str, Sequence[Span]]]
"""`Annotated` is a list of texts, each with its entities as spans of character offsets."""

# A finer rule must align this further share of the entities with word boundaries. It is about the
# most F1 that a CRF lost by splitting at punctuation, on four data sets that do not need it.
_LEAST_GAIN = 0.03
# On the same data a CRF that tags single letters lost most of its F1, so they are a last resort.
_LEAST_GAIN_OF_GRAPHEMES = 0.5
# Fewer cases than this may be annotation mistakes, whatever their share.
_FEWEST_CASES = 3
# An affix that borders a smaller share of the entities would split many more words than it helps.
_LEAST_SHARE_OF_AFFIX = 0.005
# Case endings and clitics are short. This also keeps a text's own words out of the run's record.
_AFFIX = regex.compile(r"[\p{L}\p{M}]{1,6}")
# Data with a character on each line still has a few longer tokens, such as `...` or `&amp;`.
_LEAST_SHARE_OF_SINGLE = 0.95
_SPACED_LETTER = regex.compile(rf"[[\p{{L}}\d]--[{UNSPACED}]]", regex.VERSION1)
_MARK = regex.compile(r"\p{M}")


def rule_for_entities(annotated: Annotated) -> str:
    """Return the coarsest word-splitting rule that puts word boundaries at nearly all entity edges.

    A finer rule, such as "word-parts" in place of "words", is chosen only if it aligns clearly more
    of the annotated entities.
    """
    annotated = [(text, entities) for text, entities in annotated if entities]
    total = sum(len(entities) for _, entities in annotated)

    def count_missed(rule: str) -> int:
        return sum(
            count_inside_words(entities, split_text(text, rule)) for text, entities in annotated
        )

    chosen = DEFAULT_RULE
    missed = count_missed(chosen)
    for step in ("word-parts", "syllables", "affixes", "graphemes"):
        share = _LEAST_GAIN_OF_GRAPHEMES if step == "graphemes" else _LEAST_GAIN
        least_gain = max(_FEWEST_CASES, share * total)
        if missed < least_gain:
            break
        rule = step
        if step == "affixes":
            rule = " ".join([chosen, *_affixes(annotated, chosen, total)])
        still_missed = count_missed(rule)
        if missed - still_missed >= least_gain:
            chosen = rule
            missed = still_missed
    return chosen


def count_inside_words(entities: Iterable[Span], words: Offsets) -> int:
    """Count the entities that start or end inside a word, which word-level tags cannot mark."""
    starts = {start for start, _ in words}
    ends = {end for _, end in words}
    return sum(entity.start not in starts or entity.end not in ends for entity in entities)


def rule_for_tokens(tokens: Sequence[str]) -> str:
    """Return the word-splitting rule whose output is most like these pre-tokenised words."""
    counts = Counter(tokens)
    if any(map(_MARK.match, counts)) and _leaves_tokens_whole(counts, "code-points"):
        return "code-points"
    # Chinese is split into characters in any case, so only other scripts show a difference.
    spaced = Counter(
        {token: count for token, count in counts.items() if _SPACED_LETTER.search(token)}
    )
    return "graphemes" if _leaves_tokens_whole(spaced, "graphemes") else DEFAULT_RULE


def _leaves_tokens_whole(counts: Counter[str], rule: str) -> bool:
    """Return whether the word-splitting rule would leave nearly all the counted tokens whole.

    The result is False if there are no tokens.
    """
    whole = sum(count for token, count in counts.items() if len(split_word(token, rule)) == 1)
    return whole > _LEAST_SHARE_OF_SINGLE * counts.total()


def _affixes(annotated: Annotated, rule: str, total: int) -> list[str]:
    """Return the prefixes (`al-`) and suffixes (`-ssa`) to split off words to match the entities.

    These are the word parts that annotations regularly leave outside an entity, as when only `Turu`
    is marked in `Turussa`. `rule` splits the texts into words, and `total` is the number of
    entities.
    """
    cases = Counter(
        case for text, entities in annotated for case in _boundary_words(text, entities, rule)
    )
    counts = Counter[str]()
    for (word, side, affix), count in cases.items():
        # If most entities include this word whole, those that split it are annotation mistakes.
        if affix and count > cases[word, side, ""] and _AFFIX.fullmatch(affix):
            counts[f"{affix}-" if side == "start" else f"-{affix}"] += count
    least = max(_FEWEST_CASES, _LEAST_SHARE_OF_AFFIX * total)
    return sorted(affix for affix, count in counts.items() if count >= least)


def _boundary_words(
    text: str, entities: Sequence[Span], rule: str
) -> Iterator[tuple[str, str, str]]:
    """Yield a (word, side, affix) tuple for the first word and for the last word of each entity.

    `rule` splits the text into words. `side` is "start" or "end", and `affix` is the part of the
    word beyond that side of the entity. The entity `Turu` in `Turussa` gives ("Turussa", "start",
    "") and ("Turussa", "end", "ssa").
    """
    word_at = {offset: word for word in split_text(text, rule) for offset in range(*word)}
    for _, start, end in entities:
        if start in word_at and end - 1 in word_at:
            word_start, word_end = word_at[start]
            yield text[word_start:word_end], "start", text[word_start:start]
            word_start, word_end = word_at[end - 1]
            yield text[word_start:word_end], "end", text[end:word_end]
