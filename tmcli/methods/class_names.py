"""This module turns class names and descriptions into texts that an encoder can embed."""

from collections.abc import Mapping, Sequence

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

    A name is not used if it is a code such as `0` or `C17`, or if all the names differ only in such
    a code, as `LABEL_0` and `LABEL_1` do. A class with no such name and no description is left out.
    """
    words = {label: tuple(_WORD.findall(readable(label).casefold())) for label in labels}
    are_all_alike = len(set(words.values())) == 1
    texts = {}
    for label in labels:
        name = "" if are_all_alike or not words[label] else readable(label)
        if text := ": ".join(part for part in (name, descriptions.get(label)) if part):
            texts[label] = text
    return texts
