"""Keys that are equal for texts which differ only in ways that carry no meaning.

Runs store digests of these keys, so a change here needs a migration.
"""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np
import regex

from tmcli.data.words import fold_case

# A minus sign, a decimal point, the sharp of C# and the mouth of a smiley do carry meaning.
_MEANINGFUL = r"(?<=\d)[.,:/-](?=\d)|(?<![\p{L}\d])-(?=\d)|(?<=\p{L})\#|[:;]-?[()]"
_PUNCTUATION = regex.compile(rf"(?=[\p{{P}}\p{{Cf}}])(?:({_MEANINGFUL})|.)")
# Years and small numbers can decide a label, so an identifier has five digits or more.
_IDENTIFIER = regex.compile(r"https?://\S+|(?<!\S)\S*@\w\S*|\b\w*\d{5}\w*")
_MAY_HOLD_IDENTIFIER = regex.compile(r"@|://|\d{5}")
# With fewer words, the identifier is most of what the text says.
_FEWEST_WORDS_BESIDE_IDENTIFIERS = 3


def folded(text: str) -> str:
    """Return the text without its differences of case, letter width and Unicode form."""
    return fold_case(unicodedata.normalize("NFKC", text))


def copy_key(text: str) -> str:
    """Return a key that ignores case, spacing, punctuation and Unicode form."""
    joined = "".join(folded(text).split())
    return _PUNCTUATION.sub(r"\1", joined) or joined


def key_without_identifiers(text: str) -> str | None:
    """Return the copy key of what is left without reference numbers, links and addresses.

    It is None if too little is left to tell texts apart.
    """
    if _MAY_HOLD_IDENTIFIER.search(text):
        text = _IDENTIFIER.sub(" ", text)
    if (
        len(text.split(maxsplit=_FEWEST_WORDS_BESIDE_IDENTIFIERS))
        < _FEWEST_WORDS_BESIDE_IDENTIFIERS
    ):
        return None
    return copy_key(text)


def digests(keys: Iterable[str]) -> np.ndarray:
    """Return an 8-byte digest of each key, as unsigned integers."""
    packed = b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(packed, "<u8")
