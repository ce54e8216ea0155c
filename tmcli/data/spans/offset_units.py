"""This module decides whether a file's offsets count characters or UTF-16 units.

Browser tools count an emoji as two units, so the two readings differ after the first emoji of a
text. Each such text votes for the reading whose entities look more like real ones.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import regex

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.spans.locating import TWO_UNITS, SpanLocator
from tmcli.data.spans.spellings import WrittenSpan
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import OffsetUnit

_UNITS: tuple[OffsetUnit, OffsetUnit] = ("characters", "utf-16")
_LEAST_SHARE_OF_VOTES = 0.9
# These are the points against a reading for each fault of an entity. A suffix is often left out of
# an entity on purpose, so ending inside a word counts for less than starting there.
_DOES_NOT_FIT = 8
_STARTS_INSIDE_WORD = 2
_ENDS_INSIDE_WORD = 1
_SPACE_AT_EDGE = 2
_MARK_AT_EDGE = 1
_UNKNOWN_TEXT = 2
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u30fc]"
_UNSPACED_LETTER = regex.compile(_UNSPACED)
_SPACED_LETTERS = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]{{2}}")
_MARK = regex.compile(
    r"[,;:!?\u3001\u3002\uff0c\uff01\uff1f\uff1a\uff1b\ufe0f\p{Extended_Pictographic}]"
)
_LATIN_LETTERS = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]{2}")
# The offsets are refused if this share of at least this many spans cut words in the same way.
_MOST_CUT_SHARE = 0.8
_FEWEST_CUT_SPANS = 10


class SpannedText(NamedTuple):
    """A `SpannedText` holds a row's line number, its text and its spans as they were written."""

    line: int
    text: str
    spans: list[WrittenSpan]


def detect_offset_unit(
    rows: Iterable[SpannedText], places: SourceLocation, usual: OffsetUnit | None
) -> OffsetUnit:
    """Return the unit in which the rows' offsets count, or raise an error if that is unclear.

    If the format has a `usual` unit, that is the answer unless the rows clearly show the other.
    """
    affected = []
    known: set[str] = set()
    cuts: Counter[str] = Counter()
    for row in rows:
        first_emoji = TWO_UNITS.search(row.text)
        for span in row.spans:
            if span.surface:
                known.add(span.surface)
            if not first_emoji or span.end <= first_emoji.start():
                known.add(row.text[span.start : span.end].strip())
                cuts[_cut(row.text, span)] += 1
        if first_emoji and _entities(row, "characters") != _entities(row, "utf-16"):
            affected.append(row)
    _refuse_cut_words(cuts, places.name)
    votes = Counter(vote for row in affected if (vote := _vote(row, known)))
    unit: OffsetUnit = max(_UNITS, key=votes.__getitem__)
    # A span that quotes its own text is found in either unit.
    unquoted = [row for row in affected if any(span.quoted is None for span in row.spans)]
    is_clear = votes.total() > 0 and votes[unit] >= _LEAST_SHARE_OF_VOTES * votes.total()
    if usual and not is_clear:
        unit = usual
    elif unquoted and not is_clear:
        row = next((row for row in unquoted if _vote(row, known) != unit), unquoted[0])
        characters, utf16 = (listed(map(repr, _entities(row, each)), 3) for each in _UNITS)
        raise InputError(
            f"{places.of(row.line)}: after an emoji, the offsets give {characters} if they count "
            f"characters, and {utf16} if they count UTF-16 units, as browser tools do. The rest of "
            "the file does not settle it. Add --offset-unit characters or --offset-unit utf-16."
        )
    if outvoted := [row.line for row in unquoted if _vote(row, known) not in (None, unit)]:
        log.warning(
            f"{places.name}: the offsets are read as {unit}, but the other unit would suit "
            f"{places.among(outvoted)} better. Check the spans there."
        )
    if unit == "utf-16" and affected:
        log.info(
            f"{places.name}: the offsets count UTF-16 units, as browser tools write them. That "
            f"moves the entities of {len(affected):,} texts with an emoji or a rare character."
        )
    return unit


def _entities(row: SpannedText, unit: OffsetUnit) -> list[str]:
    """Return the text of each span in one reading, or "" for a span that does not fit it."""
    locator = SpanLocator(row.text)
    positions = (locator.position(span, unit) for span in row.spans)
    return [row.text[slice(*position)].strip() if position else "" for position in positions]


def _vote(row: SpannedText, known: set[str]) -> OffsetUnit | None:
    """Return the unit that suits a row better, or None. `known` holds sure entities' texts."""
    locator = SpanLocator(row.text)
    characters, utf16 = (
        sum(_fault_points(row.text, locator.position(span, unit), known) for span in row.spans)
        for unit in _UNITS
    )
    if characters == utf16:
        return None
    return "characters" if characters < utf16 else "utf-16"


def _fault_points(text: str, position: tuple[int, int] | None, known: set[str]) -> int:
    if position is None:
        return _DOES_NOT_FIT
    start, end = position
    points = 0
    if start and _SPACED_LETTERS.match(text, start - 1):
        points += _STARTS_INSIDE_WORD
    if _SPACED_LETTERS.match(text, end - 1):
        points += _ENDS_INSIDE_WORD
    for edge in (text[start], text[end - 1]):
        if edge.isspace():
            points += _SPACE_AT_EDGE
        elif _MARK.match(edge):
            points += _MARK_AT_EDGE
    # Without spaces between words, the entities of the other texts are the best evidence.
    entity = text[start:end].strip()
    if _UNSPACED_LETTER.search(text) and entity not in known:
        points += _UNKNOWN_TEXT
    return points


def _cut(text: str, span: WrittenSpan) -> str:
    """Return how a span cuts a word: at its "start", one letter "short" of its end, or else ""."""
    if span.surface == text[span.start : span.end + 1] != text[span.start : span.end]:
        return "short"
    if span.quoted is not None or " " not in text or not 0 <= span.start < span.end:
        return ""
    if span.start and _LATIN_LETTERS.match(text, span.start - 1):
        return "start"
    if _LATIN_LETTERS.match(text, span.end - 1) and not _LATIN_LETTERS.match(text, span.end):
        return "short"
    return ""


def _refuse_cut_words(cuts: Counter[str], name: str) -> None:
    """Raise an error if nearly all spans cut words in one way, as offsets of another kind do."""
    fewest = max(_FEWEST_CUT_SPANS, _MOST_CUT_SHARE * cuts.total())
    override = "If the spans are right, add --offset-unit characters."
    if cuts["short"] >= fewest:
        raise InputError(
            f"{name}: {cuts['short']:,} of {cuts.total():,} spans end one letter before the end of "
            f"a word, so their ends seem to be inclusive. Add 1 to each end. {override}"
        )
    if cuts["start"] >= fewest:
        raise InputError(
            f"{name}: {cuts['start']:,} of {cuts.total():,} spans start inside a word, so they may "
            f"count from 1, or count words or bytes. Count characters from 0. {override}"
        )
