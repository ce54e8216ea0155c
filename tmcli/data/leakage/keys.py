"""Keys that are equal for texts which differ only in ways that carry no meaning.

Runs store digests of these keys, so a change here needs a migration.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from tmcli.data.text.tokenization import fold_case

_PUNCTUATION = regex.compile(r"[\p{P}\p{Cf}]+")
# A minus sign, a decimal point, the sharp of C# and the mouth of a smiley do carry meaning.
# Each match starts at the sign itself, which lets the search skip all other characters quickly.
_MEANINGFUL = re.compile(
    r"([-.,:;/#](?:(?<=\d[-.,:/])(?=\d)|(?<=-)(?<!\w-)(?=\d)|(?<=[^\W\d]#)|(?<=[:;])-?[()]))"
)
_ASCII_PUNCTUATION = bytes(code for code in range(128) if _PUNCTUATION.match(chr(code)))
# Years and small numbers can decide a label. So a plain number is an identifier only from five
# digits, and a code such as #1234 or B12-X345 from four.
_IDENTIFIER = re.compile(r"@|://|\d{5}|^(?=.*[^\W\d]|#)(?:\D*\d){4}")
_FOUR_DIGITS = re.compile(r"[0-9](?:[^ 0-9]*[0-9]){3}")
# Mail programs put these before a subject, and RT marks a retweet.
_REPLY_MARKS = re.compile(r"\s*(?:(?:re|fwd?|aw|wg|sv|tr|rv)\s*:\s*|rt\b:?\s*)+", re.IGNORECASE)
# With fewer words, the identifier is most of what the text says.
_FEWEST_WORDS_BESIDE_IDENTIFIERS = 2


def folded(text: str) -> str:
    """Return the text without its differences of case, letter width and Unicode form."""
    return fold_case(unicodedata.normalize("NFKC", text))


def copy_key(text: str) -> str:
    """Return a key that ignores case, spacing, punctuation and Unicode form."""
    joined = "".join(folded(text).split())
    parts = _MEANINGFUL.split(joined)
    parts[::2] = map(_without_punctuation, parts[::2])
    return "".join(parts) or joined


def key_without_identifiers(text: str) -> str | None:
    """Return the copy key of the text without reference numbers, links, addresses and `Re:`.

    It is None if the text has none, or if too little is left to tell texts apart.
    """
    marks = _REPLY_MARKS.match(text)
    if not (marks or "@" in text or "://" in text or _FOUR_DIGITS.search(text)):
        return None
    words = [
        word for word in text[marks.end() if marks else 0 :].split() if not _is_identifier(word)
    ]
    return copy_key(" ".join(words)) if len(words) >= _FEWEST_WORDS_BESIDE_IDENTIFIERS else None


def _is_identifier(word: str) -> bool:
    # In a script without spaces, a whole sentence with a number in it would be one word.
    return word.isascii() and not word.isalpha() and bool(_IDENTIFIER.search(word))


def _without_punctuation(text: str) -> str:
    if text.isascii():
        # This is ten times as fast, which counts with a million texts.
        return text.encode().translate(None, _ASCII_PUNCTUATION).decode()
    return _PUNCTUATION.sub("", text)


def text_key(text: str) -> str:
    """Return a stricter key, which ignores only case and the amount of spacing."""
    return " ".join(text.casefold().split())


def input_key(item: str | Sequence[str]) -> str:
    """Return a key that is the same for a text and for its words, in any case."""
    return "".join("".join(item).casefold().split())


def digests(keys: Iterable[str]) -> np.ndarray:
    """Return an 8-byte digest of each key, as unsigned integers."""
    packed = b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(packed, "<u8")
