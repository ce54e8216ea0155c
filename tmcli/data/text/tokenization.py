"""Split raw text into words the way CoNLL-2003 is split, keeping each word's place."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import islice

import regex

from tmcli.data.text.unicode_forms import grapheme_offsets

_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Gen|Gov|Sen|Rep|Rev|Lt|Col|Sgt|Capt|Mt"
_SHORT_FORMS = "Inc|Corp|Co|Ltd|Bros|vs|Jan|Feb|Aug|Sept|Oct|Nov|Dec"
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\u200d\ufe0f]]"
_CLITIC = r"(?i:['’](?:s|re|ve|ll|d|m))\b"
_NOT = r"(?i:n['’]t)\b"
_WORD = regex.compile(
    rf"""
    (?:https?://|www\.)\S*[\w/]
    | \w[\w.+-]{{0,63}}@[\w-]+(?:\.[\w-]+)+
    | (?:\p{{L}}\.){{2,}}(?:-{_LETTER}+)*              # U.S., U.S.-led
    | (?:{_TITLES}|{_SHORT_FORMS})\.
    | \p{{Lu}}\.(?=\ \p{{Lu}})                         # an initial
    | {_CLITIC} | {_NOT}
    | [@\#]?(?:(?!{_NOT}){_LETTER})+
      (?: (?:[-&/] | (?!{_CLITIC})['’] | (?<=\d)[.,:](?=\d) | \.(?=(?:com|org|net)\b))
          (?:(?!{_NOT}){_LETTER})+ )*                  # well-known, O'Neill, 1,200.50
    | (?<!\S)\.\d+\b                                  # .596
    | \.{{2,}} | -{{2,}}
    | (?=\S)\X
    """,
    regex.VERBOSE | regex.VERSION1,
)
# Unicode's sentence terminators, and the Tibetan shad, which Unicode files with the commas.
SENTENCE_TERMINATOR = r"[\p{Sentence_Terminal}\u0f0d\u0f0e]"
_TERMINATOR = regex.compile(SENTENCE_TERMINATOR)
_OPENING_MARK = regex.compile(r"[\p{Open_Punctuation}\p{Initial_Punctuation}]")
_CLOSING_MARK = regex.compile(r"[\p{Close_Punctuation}\p{Final_Punctuation}]")
# Scripts written without spaces go by the character, so that word pairs are character pairs.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TERM = regex.compile(rf"[\w--[{_UNSPACED}]]+|[{_UNSPACED}\p{{So}}\p{{Sc}}!?]", regex.VERSION1)
_LETTER_OR_SPACED_RUN = regex.compile(rf"[{_UNSPACED}]|[^{_UNSPACED}]+")
# Marks that come and go with capitals: the dot of an i, and the accents of Greek letters.
_MARKS_LOST_IN_CAPITALS = regex.compile(
    r"(?<=[ij]\p{Mn}?)\u0307+|(?<=\p{Greek})\p{Mn}+", regex.VERSION1
)
# Few texts have any such mark, and this search is far quicker than that one.
_DOT_OR_GREEK = re.compile(r"[\u0307\u0370-\u03ff]")


def fold_case(text: str) -> str:
    """Return the composed, lower-case form that a text shares with its copy in capitals.

    The language is unknown, so this goes further than `str.casefold`. The Turkish dotted and
    dotless i are one letter, and Greek loses its accents, as it does in capitals.
    """
    if text.isascii():
        return text.lower()
    folded = (
        unicodedata.normalize("NFD", text)
        .casefold()
        .replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    )
    if _DOT_OR_GREEK.search(folded):
        folded = _MARKS_LOST_IN_CAPITALS.sub("", folded)
    return unicodedata.normalize("NFC", folded)


CaseFolding = Callable[[str], str]
CASE_FOLDINGS: dict[str, CaseFolding] = {"any-language": fold_case, "casefold": str.casefold}
"""The rules for ignoring capitals, under the names that `run.json` gives them."""


def small_letters(text: str) -> str:
    """Return the text without capitals, for display. Unlike `fold_case`, it keeps the spelling."""
    return text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i").lower()


def terms(text: str, fold: CaseFolding = fold_case) -> list[str]:
    """The words that count for a text's content. Stored runs depend on these."""
    return _TERM.findall(fold(text))


def split_unspaced(word: str) -> list[str]:
    """Split a word into single characters wherever its script is written without spaces."""
    return [word] if word.isascii() else _LETTER_OR_SPACED_RUN.findall(word)


def unspaced_share(text: str) -> float:
    """The share of its letters that are of a script written without spaces."""
    return len(regex.findall(f"[{_UNSPACED}]", text)) / max(1, sum(map(str.isalpha, text)))


def term_offsets(text: str) -> list[tuple[int, int]]:
    """Return where each of `terms(text)` is. Folding can change a word's length: ß becomes ss."""
    places, parts = [], []
    for start, end in grapheme_offsets(text):
        parts.append(folded := fold_case(text[start:end]))
        if len(folded) == end - start:
            places += [(at, at + 1) for at in range(start, end)]
        else:
            places += [(start, end)] * len(folded)
    found = _TERM.finditer("".join(parts))
    return [(places[match.start()][0], places[match.end() - 1][1]) for match in found]


def running_words(text: str) -> list[str]:
    """Words and punctuation, as a language model reads them. Stored runs depend on these."""
    return [word for chunk in text.split() for word in _words_between_spaces(chunk)]


@lru_cache(maxsize=2**17)
def _words_between_spaces(chunk: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(chunk))


def word_offsets(text: str) -> list[tuple[int, int]]:
    """The start and end of each word in `text`."""
    return [match.span() for match in _WORD.finditer(text)]


def sentence_offsets(text: str) -> list[tuple[int, int]]:
    """The start and end of each of `sentences(text)`."""
    words = iter(word_offsets(text))
    runs = ([*islice(words, len(sentence))] for sentence in sentences(text))
    return [(run[0][0], run[-1][1]) for run in runs]


def sentences(line: str) -> list[tuple[str, ...]]:
    """The words of each. A full stop that belongs to a word, as in `Dr.`, ends none."""
    found: list[list[str]] = [[]]
    for word in _WORD.findall(line):
        if found[-1] and _starts_sentence(word, found[-1]):
            found.append([])
        found[-1].append(word)
    return [tuple(words) for words in found if words]


def _starts_sentence(word: str, before: list[str]) -> bool:
    if before[-1] in (".", "!", "?"):
        return word[0].isalnum()
    # The terminators of other scripts never mark an abbreviation, so quotes may lie between.
    last = next((mark for mark in before[:-4:-1] if not _CLOSING_MARK.fullmatch(mark)), "")
    if last.isascii() or not _TERMINATOR.fullmatch(last):
        return False
    return word[0].isalnum() or bool(_OPENING_MARK.fullmatch(word))
