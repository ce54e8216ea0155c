"""This module merges labels that are spelled almost alike, such as `Spam` and `spam.`.

It ignores case, spacing, a final full stop, and full-width or half-width forms of characters.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import has_prefix
from tmcli.data.text.tokenization import display_lowercase, fold_case
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import listed
from tmcli.progress import log

_DOTLESS_I = "\N{LATIN SMALL LETTER DOTLESS I}"
_WIDE_OR_NARROW = regex.compile(r"[\uff01-\uffee]+")
_CLOSING_STOP = regex.compile(r"(?<=\p{L}\p{M}*)[.。]$")
# `fold_case` merges these letters although they can tell words apart: every i, and Greek letters.
_MERGED_LETTER = regex.compile(r"[iI\u0130\u0131\p{Greek}]")
# These capitals do not show which of those lower-case letters they stand for.
_AMBIGUOUS_CAPITAL = regex.compile(r"[I\u0391-\u03ab]")


def merge_spellings(sides: Sequence[Iterable[str]], keep_case: bool = False) -> dict[str, str]:
    """Return a map from variant spellings of labels to one spelling each, such as Spam to spam.

    `sides` holds lists of labels, such as one list for each split. The spelling that is kept is the
    commonest one in the first list that has the label. `keep_case` turns all merging off, so the
    map is then empty.
    """
    counts = [Counter(side) for side in sides]
    parts = {label: _prefix_and_name(label) for side in counts for label in side}
    class_of = _representatives(name for _, name in parts.values())
    chosen: dict[str, str] = {}
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    for side in counts:
        for label, _ in side.most_common():
            name = parts[label][1]
            chosen.setdefault(class_of[name], name)
            spellings[class_of[name]][name] = None
    variants = [" = ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]
    if not variants:
        return {}
    if keep_case:
        kept_apart = listed(variants).replace(" = ", " and ")
        log.info(f"These labels are kept apart, as --keep-label-case asks: {kept_apart}.")
        return {}
    log.info(
        f"These spellings are read as one class each: {listed(variants)}. --keep-label-case keeps "
        "them apart."
    )
    renamed = {label: prefix + chosen[class_of[name]] for label, (prefix, name) in parts.items()}
    return {label: new for label, new in renamed.items() if new != label}


def match_spellings(known: Sequence[str], labels: Iterable[str]) -> dict[str, str]:
    """Return a map that renames the data's `labels` to the spellings of a model's `known` labels.

    For example, `spam` maps to `Spam` if the model knows `Spam`. A label is left out of the map if
    the model spells it the same way, lacks it, or knows several spellings of it.
    """
    given = sorted(set(labels))
    class_of = _representatives(_prefix_and_name(label)[1] for label in (*known, *given))
    spellings: dict[str, set[str]] = defaultdict(set)
    for _, name in map(_prefix_and_name, known):
        spellings[class_of[name]].add(name)
    renamed = {}
    for label in given:
        prefix, name = _prefix_and_name(label)
        model_spellings = spellings[class_of[name]]
        if len(model_spellings) == 1 and name not in model_spellings:
            (spelling,) = model_spellings
            renamed[label] = prefix + spelling
    if renamed:
        pairs = listed(f"{old!r} = {new!r}" for old, new in renamed.items())
        log.info(
            f"These labels are matched to the model's labels: {pairs}. --keep-label-case keeps "
            "them apart."
        )
    return renamed


def with_labels_renamed(examples: Sequence[Example], names: dict[str, str]) -> list[Example]:
    """Return the examples with their labels renamed by `names`, a map from old to new names."""
    return [example.renamed(names) for example in examples] if names else list(examples)


def all_labels(examples: Iterable[Example]) -> Iterable[str]:
    """Yield every label of every example, including repeats."""
    return (label for example in examples for label in example.labels)


def _prefix_and_name(label: str) -> tuple[str, str]:
    """Split a label into its IOB prefix and its name, as in `B-PER` to ("B-", "PER").

    A label without a prefix, such as `spam`, gives ("", "spam").
    """
    return (label[:2], label[2:]) if has_prefix(label) else ("", label)


def _representatives(names: Iterable[str]) -> dict[str, str]:
    """Map each label name to one spelling that stands for all its variants, such as Spam and SPAM.

    Variants differ only in case, spacing, full-width or half-width characters, or a final full
    stop. Names that differ in a Greek accent or in the Turkish dot on an i are not variants. For
    example, Turkish `kir` (dirt) stays apart from the same letters with a dotless i (countryside).
    If both occur, `KIR` is mapped to the dotless one, as Turkish spelling requires.
    """
    representatives: dict[str, list[str]] = defaultdict(list)
    class_of = {}
    for name in sorted(set(names), key=lambda name: (_merged_letters(name).count(None), name)):
        candidates = representatives[_key(name)]
        fitting = [other for other in candidates if _may_be_one_word(other, name)]
        if len(fitting) > 1:
            # Both kinds of i are in use, so the language is one in which I is the dotless one.
            turkish_letters = _merged_letters(name.replace("I", _DOTLESS_I))
            fitting = [other for other in fitting if _merged_letters(other) == turkish_letters]
        if fitting:
            class_of[name] = fitting[0]
        else:
            candidates.append(name)
            class_of[name] = name
    return class_of


def _may_be_one_word(first: str, second: str) -> bool:
    """Return whether two label names that are equal after case folding can be the same word.

    They cannot if one has a dotted i where the other has the Turkish dotless i, or if their Greek
    accents differ.
    """
    pairs = zip(_merged_letters(first), _merged_letters(second), strict=False)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _merged_letters(name: str) -> list[str | None]:
    """Return the lower-case form of each letter i and each Greek letter in a label name.

    These letters keep their dots and accents, so the list tells apart names that differ only in
    those marks. A capital `I` or an unaccented Greek capital gives None, because its lower-case
    form is ambiguous. In Turkish, for example, `I` is the capital of a dotless i.
    """
    return [
        None if _AMBIGUOUS_CAPITAL.match(letter) else display_lowercase(letter).casefold()
        for letter in _MERGED_LETTER.findall(composed(name))
    ]


def _key(name: str) -> str:
    """Normalise a label name for comparison, so that "Not  Spam." equals "not spam".

    Full-width and half-width characters are also replaced by their ordinary forms.
    """
    plain = _WIDE_OR_NARROW.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name)
    return _CLOSING_STOP.sub("", " ".join(fold_case(plain).split()))
