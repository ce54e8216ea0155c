"""The rules by which a tagger splits raw text into words.

A run stores its rule as text: a name, and then any affixes to split off, as in `words -ssa al-`.
So what a name stands for never changes. A new rule gets a new name.
"""

from functools import lru_cache
from itertools import pairwise

import regex

from tmcli.data.text.tokenization import word_offsets

Offsets = list[tuple[int, int]]

DEFAULT_RULE = "words"
# Chinese and Japanese; and Thai, Lao, Khmer, Myanmar and the other scripts of South East Asia.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}"
# A word keeps at least this many characters beside an affix.
_SHORTEST_STEM = 2


def _runs_except(scripts: str) -> regex.Pattern[str]:
    """Match a run of letters or of digits, or else one grapheme. `scripts` never form runs."""
    return regex.compile(rf"(?:(?![{scripts}])(?=\p{{L}})\X)+|(?:(?=\d)\X)+|\X")


_PARTS_OF_A_WORD = {
    "conll": regex.compile(r"(?s).+"),
    "words": regex.compile(rf"(?:(?![{UNSPACED}])\X)+|\X"),
    "word-parts": _runs_except(UNSPACED),
    "syllables": _runs_except(rf"{UNSPACED}\p{{Hangul}}"),
    "graphemes": regex.compile(r"\X"),
    "code-points": regex.compile(r"(?s)."),
}
RULES = list(_PARTS_OF_A_WORD)
"""The names of the rules. Each splits the words of the one before it further."""


def split_text(text: str, rule: str) -> Offsets:
    """Return the start and end of each word of `text`."""
    words = word_offsets(text)
    if text.isascii() and rule in ("conll", "words"):
        return words
    return [
        (start + first, start + after)
        for start, end in words
        for first, after in _parts(text[start:end], rule)
    ]


def split_word(word: str, rule: str) -> list[str]:
    """Return the parts of a word that the rule tags one by one."""
    return [word[start:end] for start, end in _parts(word, rule)] or [word]


def finer(first: str, second: str) -> str:
    """Return the rule that splits wherever either of two rules does."""
    (name, *affixes), (other, *others) = first.split(), second.split()
    return " ".join([max(name, other, key=RULES.index), *sorted({*affixes, *others})])


@lru_cache(maxsize=2**16)
def _parts(word: str, rule: str) -> tuple[tuple[int, int], ...]:
    name, *affixes = rule.split()
    edges = {len(word)}
    for match in _PARTS_OF_A_WORD[name].finditer(word):
        edges.add(match.start())
        for affix in affixes:
            letters = affix.strip("-")
            if len(match[0]) < len(letters) + _SHORTEST_STEM:
                continue
            if affix.startswith("-") and match[0].endswith(letters):
                edges.add(match.end() - len(letters))
            elif affix.endswith("-") and match[0].startswith(letters):
                edges.add(match.start() + len(letters))
    return tuple(pairwise(sorted(edges)))
