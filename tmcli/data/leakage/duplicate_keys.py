"""This module normalises texts into keys, so that duplicates match despite case or punctuation.

A saved model stores hashes of these keys. If the normalisation changes, the hashes in models that
were saved earlier will no longer match, and will need a migration.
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
# With fewer other words than this, the identifier is most of what the text says.
_FEWEST_WORDS_BESIDE_IDENTIFIERS = 2


def folded(text: str) -> str:
    """Return the text case-folded and in Unicode NFKC, which also unifies letter widths."""
    return fold_case(unicodedata.normalize("NFKC", text))


def copy_key(text: str) -> str:
    """Return the key by which exact duplicates of a text are found.

    The key ignores case, spacing, Unicode form and punctuation, except for signs that carry
    meaning, such as a minus or a decimal point.
    """
    joined = "".join(folded(text).split())
    parts = _MEANINGFUL.split(joined)
    # The split puts the meaningful signs at the odd indices, and those are kept.
    parts[::2] = map(_without_punctuation, parts[::2])
    return "".join(parts) or joined


def key_without_identifiers(text: str) -> str | None:
    """Return a key for finding duplicates that ignores reference numbers, links and emails.

    So two messages that differ only in an order number get the same key. Case, spacing, punctuation
    and a leading `Re:` or `Fwd:` are ignored too. Return None if the text seems to have no such
    identifier or prefix, or if removing them leaves fewer than two words, as in "Order 12345".
    """
    reply_marks = _REPLY_MARKS.match(text)
    if not (reply_marks or "@" in text or "://" in text or _FOUR_DIGITS.search(text)):
        return None
    body = text[reply_marks.end() :] if reply_marks else text
    words = [word for word in body.split() if not _is_identifier(word)]
    if len(words) < _FEWEST_WORDS_BESIDE_IDENTIFIERS:
        return None
    return copy_key(" ".join(words))


def _is_identifier(word: str) -> bool:
    """Return whether the word looks like a reference number, a link or an email address."""
    # Only ASCII words qualify, because in a script without spaces a whole sentence with a number in
    # it would be one word.
    return word.isascii() and not word.isalpha() and bool(_IDENTIFIER.search(word))


def _without_punctuation(text: str) -> str:
    if text.isascii():
        # This is ten times as fast, which matters with a million texts.
        return text.encode().translate(None, _ASCII_PUNCTUATION).decode()
    return _PUNCTUATION.sub("", text)


def text_key(text: str) -> str:
    """Return a key for comparing texts that ignores only case and the amount of whitespace."""
    return " ".join(text.casefold().split())


def input_key(item: str | Sequence[str]) -> str:
    """Return a text or a list of words as one case-folded string without any whitespace.

    So "New York" and ["new", "york"] get the same key.
    """
    return "".join("".join(item).casefold().split())


def digests(keys: Iterable[str]) -> np.ndarray:
    """Return an 8-byte digest of each key, as unsigned integers."""
    packed = b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(packed, "<u8")
