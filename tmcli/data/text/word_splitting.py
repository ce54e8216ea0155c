"""This module defines the word-splitting rules by which a tagger tokenises raw text.

A trained model's files store its rule as text: a name, and then any affixes to split off, as in
`words -ssa al-`. So the meaning of a name must never change, and a new rule gets a new name.
"""

from functools import lru_cache
from itertools import pairwise

import regex

from tmcli.data.text.tokenization import word_offsets

Offsets = list[tuple[int, int]]

DEFAULT_RULE = "words"
# These scripts have no spaces: those of Chinese and Japanese, and Thai, Lao, Khmer, Myanmar and the
# other scripts of South East Asia.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}"
# A word keeps at least this many characters beside an affix.
_SHORTEST_STEM = 2


def _word_part_pattern(scripts: str) -> regex.Pattern[str]:
    """Return a pattern that matches a sequence of letters, a sequence of digits or one grapheme.

    Letters of the given `scripts` are always matched one grapheme at a time.
    """
    return regex.compile(rf"(?:(?![{scripts}])(?=\p{{L}})\X)+|(?:(?=\d)\X)+|\X")


_PARTS_OF_A_WORD = {
    "conll": regex.compile(r"(?s).+"),
    "words": regex.compile(rf"(?:(?![{UNSPACED}])\X)+|\X"),
    "word-parts": _word_part_pattern(UNSPACED),
    "syllables": _word_part_pattern(rf"{UNSPACED}\p{{Hangul}}"),
    "graphemes": regex.compile(r"\X"),
    "code-points": regex.compile(r"(?s)."),
}
RULES = list(_PARTS_OF_A_WORD)
"""These are the names of the word-splitting rules, from the coarsest to the finest."""


def split_text(text: str, rule: str) -> Offsets:
    """Split the text into words, and return the start and end character offsets of each word.

    `rule` says how finely to split. It is a name from `RULES`, followed by any affixes to split
    off. For example, "words -ssa" makes the suffix `ssa` a word of its own.
    """
    words = word_offsets(text)
    if text.isascii() and rule in ("conll", "words"):
        return words
    return [
        (start + part_start, start + part_end)
        for start, end in words
        for part_start, part_end in _parts(text[start:end], rule)
    ]


def split_word(word: str, rule: str) -> list[str]:
    """Split one word into the parts that a tagger tags separately.

    `rule` is a name from `RULES`, followed by any affixes to split off. For example, the rule
    "words -ssa" splits `Turussa` into `Turu` and `ssa`.
    """
    return [word[start:end] for start, end in _parts(word, rule)] or [word]


def finer_rule(first: str, second: str) -> str:
    """Return the word-splitting rule that splits wherever either of the two given rules does.

    A rule is a name followed by any affixes to split off. For example, "words -ssa" and
    "word-parts" give "word-parts -ssa".
    """
    first_name, *first_affixes = first.split()
    second_name, *second_affixes = second.split()
    name = max(first_name, second_name, key=RULES.index)
    return " ".join([name, *sorted(set(first_affixes + second_affixes))])


@lru_cache(maxsize=2**16)
def _parts(word: str, rule: str) -> tuple[tuple[int, int], ...]:
    """Return the start and end, within the word, of each part that the rule splits it into."""
    name, *affixes = rule.split()
    boundaries = {len(word)}
    for match in _PARTS_OF_A_WORD[name].finditer(word):
        boundaries.add(match.start())
        for affix in affixes:
            letters = affix.strip("-")
            if len(match[0]) < len(letters) + _SHORTEST_STEM:
                continue
            if affix.startswith("-") and match[0].endswith(letters):
                boundaries.add(match.end() - len(letters))
            elif affix.endswith("-") and match[0].startswith(letters):
                boundaries.add(match.start() + len(letters))
    return tuple(pairwise(sorted(boundaries)))
