"""This module normalises text to one Unicode form, and maps character offsets between forms."""

import unicodedata
from collections.abc import Sequence

import regex

AS_GIVEN = "as given"
# A corpus in one form may still have a few texts that were pasted in from elsewhere.
_NEARLY_ALL = 0.9
_GRAPHEME = regex.compile(r"\X")


def composed(text: str) -> str:
    """Return the text in Unicode NFC, so that `é` is equal whether it was one code point or two."""
    return unicodedata.normalize("NFC", text)


def in_form(text: str, form: str) -> str:
    """Return the text normalised to `form`, which is "NFC" or "NFD".

    If `form` is "as given" (the constant `AS_GIVEN`), return the text unchanged.
    """
    if form == AS_GIVEN:
        return text
    return unicodedata.normalize("NFD", text) if form == "NFD" else composed(text)


def form_of(texts: Sequence[str]) -> str:
    """Return the Unicode form, "NFC" or "NFD", that nearly all these texts are in.

    Only texts that differ between the two forms count. With no such text the result is "NFC", and
    with a mixture of forms it is `AS_GIVEN`.
    """
    differing = [text for text in texts if in_form(text, "NFC") != in_form(text, "NFD")]
    for form in ("NFC", "NFD"):
        if sum(in_form(text, form) == text for text in differing) >= _NEARLY_ALL * len(differing):
            return form
    return AS_GIVEN


def grapheme_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each grapheme cluster: a letter with its marks, or an emoji."""
    return [match.span() for match in _GRAPHEME.finditer(text)]


def map_spans(spans: list[tuple[int, int]], source: str, target: str) -> list[tuple[int, int]]:
    """Map character spans from `source` to `target`, the same text in another Unicode form.

    Both forms have the same grapheme clusters (Unicode Standard Annex 29). If a span starts or ends
    inside a cluster that the two forms encode differently, it is widened to include that cluster.
    """
    if source == target:
        return spans
    # For each offset in `source`, these lists give its offset in `target` as a start and as an end.
    starts: list[int] = []
    ends = [0]
    clusters = zip(grapheme_offsets(source), grapheme_offsets(target), strict=True)
    for (start, end), (new_start, new_end) in clusters:
        if source[start:end] == target[new_start:new_end]:
            starts += range(new_start, new_end)
            ends += range(new_start + 1, new_end + 1)
        else:
            starts += [new_start] * (end - start)
            ends += [new_end] * (end - start)
    starts.append(len(target))
    return [(starts[start], ends[end]) for start, end in spans]
