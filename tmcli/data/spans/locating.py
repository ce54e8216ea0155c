"""This module finds the characters that a span's offsets point to."""

import re
from bisect import bisect_left
from functools import cached_property

from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.labels.tag_schemes import Span
from tmcli.data.spans.spellings import WrittenSpan
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import listed
from tmcli.settings.data_options import OffsetUnit

# A character outside the Basic Multilingual Plane, such as an emoji, is two UTF-16 units.
TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class SpanLocator:
    """A `SpanLocator` converts offsets in characters or in UTF-16 units to positions in a text."""

    def __init__(self, text: str) -> None:
        self.text = text

    def position(self, span: WrittenSpan, unit: OffsetUnit) -> tuple[int, int] | None:
        """Return the span's start and end in characters, or None if it does not fit in `unit`.

        It does not fit if it is blank, leaves the text, splits an emoji or differs from its quote.
        """
        if unit == "characters":
            return self._if_fitting(span, span.start, span.end)
        return self._if_fitting(span, self._from_utf16(span.start), self._from_utf16(span.end))

    def entity(self, span: WrittenSpan, unit: OffsetUnit, place: str) -> Span:
        """Return the entity in character offsets, without whitespace at its edges.

        A span that quotes its text may count in another way than the rest of the file. If it does
        not fit, `BadRow` is raised with the row's location, `place`.
        """
        position = self.position(span, unit)
        if position is None and span.quoted is not None:
            position = (
                self.position(span, "characters")
                or self.position(span, "utf-16")
                or self._with_short_line_ends(span)
            )
        if position is None:
            raise BadRow(f"{place}: the span {span.start} to {span.end} {self._fault(span)}")
        covered = self.text[slice(*position)]
        return Span(
            span.label, position[1] - len(covered.lstrip()), position[0] + len(covered.rstrip())
        )

    @cached_property
    def _pair_starts(self) -> list[int]:
        """Return the UTF-16 offset of each character that takes two units."""
        return [match.start() + count for count, match in enumerate(TWO_UNITS.finditer(self.text))]

    def _from_utf16(self, offset: int) -> int:
        """Convert a UTF-16 offset to characters, or return -1 if it lies inside a character."""
        before = bisect_left(self._pair_starts, offset)
        if before and self._pair_starts[before - 1] == offset - 1:
            return -1
        return offset - before

    @cached_property
    def _short_line_ends(self) -> tuple["SpanLocator", list[int]]:
        """Return the text with CRLF replaced by LF, and the offsets of those line ends in it."""
        ends = [match.start() - count for count, match in enumerate(re.finditer("\r\n", self.text))]
        return SpanLocator(self.text.replace("\r\n", "\n")), ends

    def _with_short_line_ends(self, span: WrittenSpan) -> tuple[int, int] | None:
        """Locate a span that counts CRLF as one character, as a browser's text area does."""
        shortened, ends = self._short_line_ends
        position = shortened.position(span, "characters") or shortened.position(span, "utf-16")
        if position is None:
            return None
        start, end = position
        return start + bisect_left(ends, start), end + bisect_left(ends, end)

    def _if_fitting(self, span: WrittenSpan, start: int, end: int) -> tuple[int, int] | None:
        covered = self.text[start:end]
        if not (0 <= start < end <= len(self.text) and covered.strip()):
            return None
        if span.quoted is not None and _words(span.quoted) != _words(covered):
            return None
        return start, end

    def _fault(self, span: WrittenSpan) -> str:
        """Return the rest of the message for a span that does not fit."""
        if span.quoted is not None and self._if_fitting(span, span.start, span.end + 1):
            return f"lacks the last character of {listed([span.quoted])!r}. Add 1 to each end."
        if span.quoted is not None and self._if_fitting(span._replace(quoted=None), *span[1:3]):
            covered = self.text[span.start : span.end]
            return (
                f"is {listed([covered])!r}, not {listed([span.quoted])!r}. Count in Unicode "
                "characters, and not in bytes or words."
            )
        return (
            f"is empty or lies outside the text, which has {len(self.text)} characters. Count "
            "characters from 0, with the end left out."
        )


def _words(text: str) -> list[str]:
    # Label Studio quotes a line break as a backslash and an n, and brat quotes it as a space.
    return composed(text).replace("\\n", " ").split()
