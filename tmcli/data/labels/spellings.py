"""One class for labels that differ only in case, spacing, width or a closing full stop."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import has_prefix
from tmcli.data.text.tokenization import fold_case, small_letters
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import listed
from tmcli.progress import log

_DOTLESS_I = "\N{LATIN SMALL LETTER DOTLESS I}"
_WIDE_OR_NARROW = regex.compile(r"[\uff01-\uffee]+")
_CLOSING_STOP = regex.compile(r"(?<=\p{L}\p{M}*)[.。]$")
# The letters that `fold_case` merges although they tell words apart: each i, and Greek ones.
_MERGED_LETTER = regex.compile(r"[iI\u0130\u0131\p{Greek}]")
# These capitals do not show which of those small letters they stand for.
_OPEN_CAPITAL = regex.compile(r"[I\u0391-\u03ab]")


def one_spelling(sides: Sequence[Iterable[str]], keep_case: bool = False) -> dict[str, str]:
    """For each label to respell: the commonest spelling on the first side that has the class."""
    counts = [Counter(side) for side in sides]
    parts = {label: _parts(label) for side in counts for label in side}
    class_of = _classes(name for _, name in parts.values())
    chosen: dict[str, str] = {}
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    for side in counts:
        for label, _ in side.most_common():
            name = parts[label][1]
            chosen.setdefault(class_of[name], name)
            spellings[class_of[name]][name] = None
    alike = [" = ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]
    if alike and keep_case:
        log.info(f"Kept apart, as asked: {listed(alike).replace(' = ', ' and ')}.")
    if keep_case or not alike:
        return {}
    log.info(f"Read as one class each: {listed(alike)}. --keep-label-case keeps them apart.")
    renamed = {label: prefix + chosen[class_of[name]] for label, (prefix, name) in parts.items()}
    return {label: new for label, new in renamed.items() if new != label}


def spelt_as(known: Sequence[str], labels: Iterable[str]) -> dict[str, str]:
    """For each label that a model has under one other spelling: the model's."""
    given = sorted(set(labels))
    class_of = _classes(_parts(label)[1] for label in (*known, *given))
    spellings: dict[str, set[str]] = defaultdict(set)
    for _, name in map(_parts, known):
        spellings[class_of[name]].add(name)
    renamed = {}
    for label in given:
        prefix, name = _parts(label)
        if len(theirs := spellings[class_of[name]]) == 1 and name not in theirs:
            renamed[label] = prefix + min(theirs)
    if renamed:
        pairs = listed(f"{old!r} = {new!r}" for old, new in renamed.items())
        log.info(f"Matched to the model's labels: {pairs}. --keep-label-case keeps them apart.")
    return renamed


def respelt(examples: Sequence[Example], names: dict[str, str]) -> list[Example]:
    return [example.renamed(names) for example in examples] if names else list(examples)


def all_labels(examples: Iterable[Example]) -> Iterable[str]:
    return (label for example in examples for label in example.labels)


def _parts(label: str) -> tuple[str, str]:
    """A tag's prefix and its type, so that B-Per and I-PER end in one type."""
    return (label[:2], label[2:]) if has_prefix(label) else ("", label)


def _classes(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the one spelling that stands for its class.

    Folding alone would merge words that differ, such as Greek ones with another accent. So the
    plainest spellings found the classes, and one in capitals joins the class that it fits.
    """
    founders: dict[str, list[str]] = defaultdict(list)
    class_of = {}
    for name in sorted(set(names), key=lambda name: (_merged_letters(name).count(None), name)):
        alike = founders[_key(name)]
        fitting = [founder for founder in alike if _may_be_one_word(founder, name)]
        if len(fitting) > 1:
            # Both kinds of i are in use, so the language is one in which I is the dotless one.
            turkish = name.replace("I", _DOTLESS_I)
            fitting = [one for one in fitting if _merged_letters(one) == _merged_letters(turkish)]
        if not fitting:
            alike.append(name)
        class_of[name] = fitting[0] if fitting else name
    return class_of


def _may_be_one_word(first: str, second: str) -> bool:
    pairs = zip(_merged_letters(first), _merged_letters(second), strict=False)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _merged_letters(name: str) -> list[str | None]:
    """Return the small form of each letter that folding merges, or None where it is hidden."""
    return [
        None if _OPEN_CAPITAL.match(letter) else small_letters(letter).casefold()
        for letter in _MERGED_LETTER.findall(composed(name))
    ]


def _key(name: str) -> str:
    plain = _WIDE_OR_NARROW.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name)
    return _CLOSING_STOP.sub("", " ".join(fold_case(plain).split()))
