"""This module tokenises raw text into words and sentences, and folds its case.

Words are split as in CoNLL-2003, and their character offsets are available too.
"""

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
# This matches Unicode's sentence terminators, and the Tibetan shad, which Unicode lists as a comma.
SENTENCE_TERMINATOR = r"[\p{Sentence_Terminal}\u0f0d\u0f0e]"
_TERMINATOR = regex.compile(SENTENCE_TERMINATOR)
_OPENING_MARK = regex.compile(r"[\p{Open_Punctuation}\p{Initial_Punctuation}]")
_CLOSING_MARK = regex.compile(r"[\p{Close_Punctuation}\p{Final_Punctuation}]")
# Scripts without spaces are split into characters, so that word bigrams are character bigrams.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TERM = regex.compile(rf"[\w--[{_UNSPACED}]]+|[{_UNSPACED}\p{{So}}\p{{Sc}}!?]", regex.VERSION1)
_UNSPACED_LETTER = regex.compile(rf"[{_UNSPACED}]")
_LETTER_OR_SPACED_RUN = regex.compile(rf"[{_UNSPACED}]|[^{_UNSPACED}]+")
# Capitalisation adds or removes these marks: the dot of an i, and the accents of Greek letters.
_MARKS_LOST_IN_CAPITALS = regex.compile(
    r"(?<=[ij]\p{Mn}?)\u0307+|(?<=\p{Greek})\p{Mn}+", regex.VERSION1
)
# Few texts have any such mark, and this test is far quicker than the search for the marks.
_DOT_OR_GREEK = re.compile(r"[\u0307\u0370-\u03ff]")


def fold_case(text: str) -> str:
    """Return the text case-folded and in Unicode NFC, for comparing texts regardless of case.

    This goes further than `str.casefold`, so as to suit any language. The Turkish dotted and
    dotless i become one letter, and Greek loses its accents, as it does in capitals.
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
"""This maps the name of each way to fold case to the function that does it.

A saved model stores one of these names, so that it folds case as it did in training.
"""


def display_lowercase(text: str) -> str:
    """Return the text in lower case for display. Unlike `fold_case`, it keeps ß and accents."""
    return text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i").lower()


def terms(text: str, fold: CaseFolding = fold_case) -> list[str]:
    """Return the text's case-folded terms: its words, symbols such as emoji, `!` and `?`.

    Other punctuation is dropped, and scripts without spaces are split into characters. Stored
    models depend on this tokenisation, so it must not change.
    """
    return _TERM.findall(fold(text))


def split_unspaced(word: str) -> list[str]:
    """Split off each character of a script that is written without spaces, such as Chinese.

    For example, `iPhone手机` gives `iPhone`, `手` and `机`.
    """
    return [word] if word.isascii() else _LETTER_OR_SPACED_RUN.findall(word)


def word_count(text: str) -> int:
    """Count the words between spaces. In a script without spaces, each character counts as one."""
    chunks = text.split()
    if text.isascii() or not _UNSPACED_LETTER.search(text):
        return len(chunks)
    return sum(len(split_unspaced(chunk)) for chunk in chunks)


def unspaced_share(text: str) -> float:
    """Return the share of the text's letters that are in a script without spaces, such as Thai."""
    return len(regex.findall(f"[{_UNSPACED}]", text)) / max(1, sum(map(str.isalpha, text)))


def term_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end in the original text of each term that `terms(text)` gives.

    Case folding can change a word's length, as when ß becomes ss, so offsets are mapped back.
    """
    # `origins` holds the span of the original text behind each character of the folded text.
    origins = []
    folded_graphemes = []
    for start, end in grapheme_offsets(text):
        folded = fold_case(text[start:end])
        folded_graphemes.append(folded)
        if len(folded) == end - start:
            origins += [(index, index + 1) for index in range(start, end)]
        else:
            origins += [(start, end)] * len(folded)
    matches = _TERM.finditer("".join(folded_graphemes))
    return [(origins[match.start()][0], origins[match.end() - 1][1]) for match in matches]


def running_words(text: str) -> list[str]:
    """Split the text into words and punctuation marks, keeping their case.

    Saved word-level language models depend on this tokenisation, so it must not change.
    """
    return [word for chunk in text.split() for word in _words_between_spaces(chunk)]


@lru_cache(maxsize=2**17)
def _words_between_spaces(chunk: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(chunk))


def word_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end character offsets of each word and punctuation mark in the text."""
    return [match.span() for match in _WORD.finditer(text)]


def sentence_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end character offsets of each sentence in the text."""
    words = iter(word_offsets(text))
    offsets = []
    for sentence in sentences(text):
        sentence_words = list(islice(words, len(sentence)))
        offsets.append((sentence_words[0][0], sentence_words[-1][1]))
    return offsets


def sentences(line: str) -> list[tuple[str, ...]]:
    """Split a line of text into sentences, and return the words of each sentence.

    A full stop that belongs to a word, as in `Dr.`, does not end a sentence.
    """
    words_by_sentence: list[list[str]] = [[]]
    for word in _WORD.findall(line):
        if words_by_sentence[-1] and _starts_sentence(word, words_by_sentence[-1]):
            words_by_sentence.append([])
        words_by_sentence[-1].append(word)
    return [tuple(words) for words in words_by_sentence if words]


def _starts_sentence(word: str, before: list[str]) -> bool:
    """Return whether `word` starts a new sentence. `before` holds the current sentence's words."""
    if before[-1] in (".", "!", "?"):
        return word[0].isalnum()
    # The terminators of other scripts never mark an abbreviation, so they also end a sentence if
    # closing quotes or brackets follow them.
    last = next((mark for mark in reversed(before[-3:]) if not _CLOSING_MARK.fullmatch(mark)), "")
    if last.isascii() or not _TERMINATOR.fullmatch(last):
        return False
    return word[0].isalnum() or bool(_OPENING_MARK.fullmatch(word))
