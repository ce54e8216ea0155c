"""Choose the rule for splitting raw text that suits a tagger's training data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from tmcli.data.labels.tag_schemes import Span
from tmcli.data.text.word_splitting import DEFAULT_RULE, UNSPACED, Offsets, split_text, split_word

Annotated = Sequence[tuple[str, Sequence[Span]]]
"""Texts, each with its entities by character offsets."""

# A finer rule must bring this share of the entities within reach. It is about the most F1 that a
# CRF lost by splitting at marks, on four data sets that do not need it.
_LEAST_GAIN = 0.03
# On the same data a CRF that tags single letters lost most of its F1, so they are a last resort.
_LEAST_GAIN_OF_GRAPHEMES = 0.5
# Fewer cases than this may be slips of the mouse, whatever their share.
_FEWEST_CASES = 3
# A rarer affix would split many more words than it helps.
_LEAST_SHARE_OF_AFFIX = 0.005
# Case endings and clitics are short. This also keeps a text's own words out of the run's record.
_AFFIX = regex.compile(r"[\p{L}\p{M}]{1,6}")
# Data with a character on each line still has the odd longer token, such as `...` or `&amp;`.
_LEAST_SHARE_OF_SINGLE = 0.95
_SPACED_LETTER = regex.compile(rf"[[\p{{L}}\d]--[{UNSPACED}]]", regex.VERSION1)
_MARK = regex.compile(r"\p{M}")


def rule_for_entities(annotated: Annotated) -> str:
    """Return the coarsest rule under which nearly all entities begin and end with a word."""
    annotated = [(text, entities) for text, entities in annotated if entities]
    total = sum(len(entities) for _, entities in annotated)

    def count_missed(rule: str) -> int:
        return sum(count_inside_words(own, split_text(text, rule)) for text, own in annotated)

    chosen, missed = DEFAULT_RULE, count_missed(DEFAULT_RULE)
    for step in ("word-parts", "syllables", "affixes", "graphemes"):
        share = _LEAST_GAIN_OF_GRAPHEMES if step == "graphemes" else _LEAST_GAIN
        least_gain = max(_FEWEST_CASES, share * total)
        if missed < least_gain:
            break
        rule = (
            " ".join([chosen, *_affixes(annotated, chosen, total)]) if step == "affixes" else step
        )
        left = count_missed(rule)
        if missed - left >= least_gain:
            chosen, missed = rule, left
    return chosen


def count_inside_words(entities: Iterable[Span], words: Offsets) -> int:
    """Count the entities that no tags on these words can mark, because an edge is inside one."""
    starts, ends = {start for start, _ in words}, {end for _, end in words}
    return sum(entity.start not in starts or entity.end not in ends for entity in entities)


def rule_for_tokens(tokens: Sequence[str]) -> str:
    """Return the rule that splits raw text most like these ready tokens."""
    counts = Counter(tokens)
    if any(map(_MARK.match, counts)) and _are_single(counts, "code-points"):
        return "code-points"
    # Chinese is split into characters in any case, so only other scripts show a difference.
    spaced = Counter({token: n for token, n in counts.items() if _SPACED_LETTER.search(token)})
    return "graphemes" if _are_single(spaced, "graphemes") else DEFAULT_RULE


def _are_single(counts: Counter[str], rule: str) -> bool:
    """Return whether there are tokens, and the rule would leave nearly all of them whole."""
    whole = sum(count for token, count in counts.items() if len(split_word(token, rule)) == 1)
    return whole > _LEAST_SHARE_OF_SINGLE * counts.total()


def _affixes(annotated: Annotated, rule: str, total: int) -> list[str]:
    """Return the prefixes (`al-`) and suffixes (`-ssa`) that entities regularly leave out."""
    cases = Counter(
        case for text, entities in annotated for case in _edge_words(text, entities, rule)
    )
    counts = Counter[str]()
    for (word, side, affix), count in cases.items():
        # Where most entities take this word whole, those that cut it are slips.
        if affix and count > cases[word, side, ""] and _AFFIX.fullmatch(affix):
            counts[f"{affix}-" if side == "start" else f"-{affix}"] += count
    least = max(_FEWEST_CASES, _LEAST_SHARE_OF_AFFIX * total)
    return sorted(affix for affix, count in counts.items() if count >= least)


def _edge_words(text: str, entities: Sequence[Span], rule: str) -> Iterator[tuple[str, str, str]]:
    """Yield each entity's first and last word, with the side and the part that lies outside."""
    word_at = {at: word for word in split_text(text, rule) for at in range(*word)}
    for _, start, end in entities:
        if start in word_at and end - 1 in word_at:
            first, last = word_at[start], word_at[end - 1]
            yield text[slice(*first)], "start", text[first[0] : start]
            yield text[slice(*last)], "end", text[end : last[1]]
