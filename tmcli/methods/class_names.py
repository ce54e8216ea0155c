"""This module turns class names and descriptions into texts that an encoder can embed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import regex

# An underscore, or the step from a small letter to a capital, separates the words of a name.
_WORD_BREAK = regex.compile(r"_+|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L}{2})[-.](?=\p{L}{2})")
# A word has two letters or more, and no digit. One character of Chinese or Korean is a word too.
_WORD = regex.compile(r"\b[\p{L}\p{M}]{2,}\b|\p{Lo}")


def readable(name: str) -> str:
    """Return a class name as plain words, so that `card_arrival` becomes `card arrival`."""
    return " ".join(_WORD_BREAK.sub(" ", name).split())


def class_texts(labels: Sequence[str], descriptions: Mapping[str, str]) -> dict[str, str]:
    """Return a text that says what each class means, from its name and any description.

    A code such as `0` or `C17` is no use as a name, and nor are names that differ only in a code,
    as `LABEL_0` and `LABEL_1` do. Such a class is left out unless it has a description. Among names
    that are mostly words, one with letters and digits is taken for a term, such as `B2B`.
    """
    words = {label: tuple(_WORD.findall(readable(label).casefold())) for label in labels}
    are_all_alike = len(set(words.values())) == 1
    are_mostly_words = 2 * sum(map(bool, words.values())) > len(labels)
    texts = {}
    for label in labels:
        is_term = are_mostly_words and any(map(str.isalpha, label))
        name = readable(label) if (words[label] or is_term) and not are_all_alike else ""
        if text := ": ".join(part for part in (name, descriptions.get(label)) if part):
            texts[label] = text
    return texts


def match_names(known: Sequence[str], names: Iterable[str]) -> dict[str, str]:
    """Return a map from each of the `names` to the one `known` label that reads the same.

    For example, `Login problem` maps to `login_problem`. A name that is a label already, or that
    reads like none or like several, is left out.
    """
    by_reading = defaultdict(list)
    for label in known:
        by_reading[readable(label).casefold()].append(label)
    matches = {name: by_reading[readable(name).casefold()] for name in names if name not in known}
    return {name: labels[0] for name, labels in matches.items() if len(labels) == 1}
