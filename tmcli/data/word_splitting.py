"""The rules by which a tagger splits raw text into words, and how training data picks one.

Each rule splits the words of the one before it further. A run stores the name of its rule, so a
rule never changes: a new one gets a new name.
"""

from collections.abc import Iterable, Sequence

import regex

from tmcli.data.schemes import Span
from tmcli.data.words import word_offsets

Offsets = list[tuple[int, int]]

DEFAULT_RULE = "words"
# Chinese and Japanese; and Thai, Lao, Khmer, Myanmar and the other scripts of South East Asia.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}"


def _runs_except(scripts: str) -> regex.Pattern[str]:
    """Match a run of letters or of digits, or else one grapheme. `scripts` never form runs."""
    return regex.compile(rf"(?:(?![{scripts}])(?=\p{{L}})\X)+|(?:(?=\d)\X)+|\X")


_PARTS_OF_A_WORD = {
    "conll": regex.compile(r"(?s).+"),
    "words": regex.compile(rf"(?:(?![{_UNSPACED}])\X)+|\X"),
    "word-parts": _runs_except(_UNSPACED),
    "syllables": _runs_except(rf"{_UNSPACED}\p{{Hangul}}"),
    "graphemes": regex.compile(r"\X"),
    "code-points": regex.compile(r"(?s)."),
}
RULES = list(_PARTS_OF_A_WORD)
"""The names of the rules, from the coarsest to the finest."""

# A finer rule is taken if it lets the model find at least this share of the entities more.
_LEAST_GAINS = {
    # These two leave nearly all words whole, and so cost a model next to nothing.
    "word-parts": 0.01,
    "syllables": 0.01,
    # A CRF that tags single letters loses about this share of its F1 on English.
    "graphemes": 0.2,
}
# Fewer entities than this may be slips of the mouse, whatever their share.
_FEWEST_GAINED = 3
# Data with a character on each line still has the odd longer token, such as `...` or `&amp;`.
_LEAST_SHARE_OF_SINGLE = 0.95
_SPACED_LETTER = regex.compile(rf"[[\p{{L}}\d]--[{_UNSPACED}]]", regex.VERSION1)
_MARK = regex.compile(r"\p{M}")


def split_text(text: str, rule: str) -> Offsets:
    """Return the start and end of each word of `text`."""
    words = word_offsets(text)
    if text.isascii() and rule in ("conll", "words"):
        return words
    parts = _PARTS_OF_A_WORD[rule].finditer
    return [part.span() for start, end in words for part in parts(text, start, end)]


def split_word(word: str, rule: str) -> list[str]:
    """Return the parts of a word that the rule tags one by one."""
    return _PARTS_OF_A_WORD[rule].findall(word) or [word]


def finer(first: str, second: str) -> str:
    """Return whichever of two rules makes the shorter words."""
    return max(first, second, key=RULES.index)


def rule_for_entities(annotated: Sequence[tuple[str, Sequence[Span]]]) -> str:
    """Choose the rule for texts whose entities are given by character offsets."""
    total = sum(len(entities) for _, entities in annotated)

    def missed_under(rule: str) -> int:
        return sum(
            count_inside_words(entities, split_text(text, rule))
            for text, entities in annotated
            if entities
        )

    chosen, missed = DEFAULT_RULE, missed_under(DEFAULT_RULE)
    for rule, least_share in _LEAST_GAINS.items():
        least_gain = max(_FEWEST_GAINED, least_share * total)
        if missed >= least_gain and missed - (left := missed_under(rule)) >= least_gain:
            chosen, missed = rule, left
    return chosen


def count_inside_words(entities: Iterable[Span], words: Offsets) -> int:
    """Count the entities that no tags on these words can mark, because an edge is inside one."""
    starts, ends = {start for start, _ in words}, {end for _, end in words}
    return sum(entity.start not in starts or entity.end not in ends for entity in entities)


def rule_for_tokens(tokens: Sequence[str]) -> str:
    """Choose the rule that splits raw text most like these ready tokens."""
    if any(map(_MARK.match, set(tokens))) and _are_single(tokens, "code-points"):
        return "code-points"
    # Chinese is split into characters in any case, so only other scripts show a difference.
    if _are_single([token for token in tokens if _SPACED_LETTER.search(token)], "graphemes"):
        return "graphemes"
    return DEFAULT_RULE


def _are_single(tokens: Sequence[str], rule: str) -> bool:
    """Return whether there are tokens, and the rule would leave nearly all of them whole."""
    whole = {token for token in set(tokens) if len(split_word(token, rule)) == 1}
    return sum(token in whole for token in tokens) > _LEAST_SHARE_OF_SINGLE * len(tokens)
