"""One Unicode form for every text that a model reads, and offsets between the two forms."""

import unicodedata
from collections.abc import Sequence

import regex

AS_GIVEN = "as given"
# A corpus in one form still has the odd text that was pasted in from elsewhere.
_NEARLY_ALL = 0.9
_GRAPHEME = regex.compile(r"\X")


def composed(text: str) -> str:
    """Return the text in NFC, so that `é` is one text whether it is one code point or two."""
    return unicodedata.normalize("NFC", text)


def in_form(text: str, form: str) -> str:
    """Return the text in the form that a model reads: "NFC", "NFD" or `AS_GIVEN`."""
    if form == AS_GIVEN:
        return text
    return unicodedata.normalize("NFD", text) if form == "NFD" else composed(text)


def form_of(texts: Sequence[str]) -> str:
    """Return the form that nearly all these texts are in, which is NFC if they do not tell."""
    telling = [text for text in texts if in_form(text, "NFC") != in_form(text, "NFD")]
    for form in ("NFC", "NFD"):
        if sum(in_form(text, form) == text for text in telling) >= _NEARLY_ALL * len(telling):
            return form
    return AS_GIVEN


def grapheme_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each grapheme cluster: a letter with its marks, or an emoji."""
    return [match.span() for match in _GRAPHEME.finditer(text)]


def moved_spans(spans: list[tuple[int, int]], source: str, target: str) -> list[tuple[int, int]]:
    """Return where each span of `source` lies in `target`, the same text in another Unicode form.

    Both forms have the same grapheme clusters (Unicode Standard Annex 29). An edge inside a
    cluster that the two spell differently moves outwards, to the edge of that cluster.
    """
    if source == target:
        return spans
    starts: list[int] = []
    ends = [0]
    clusters = zip(grapheme_offsets(source), grapheme_offsets(target), strict=True)
    for (first, after), (new_first, new_after) in clusters:
        if source[first:after] == target[new_first:new_after]:
            starts += range(new_first, new_after)
            ends += range(new_first + 1, new_after + 1)
        else:
            starts += [new_first] * (after - first)
            ends += [new_after] * (after - first)
    starts.append(len(target))
    return [(starts[start], ends[end]) for start, end in spans]
