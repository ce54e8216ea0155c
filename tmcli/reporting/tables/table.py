"""This module defines `TextTable`, a table of strings that every output format can show."""

import re
from dataclasses import dataclass, field

Shaded = list[tuple[str, float]]
"""A `Shaded` is a text to highlight, as (substring, strength) pairs.

A strength is from -1 (evidence against the predicted label) to 1 (evidence for it).
"""

# This matches control characters other than the newline, and Unicode's bidirectional overrides.
_CONTROL = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|$~&#!]")


@dataclass(frozen=True)
class TextTable:
    """A `TextTable` is a table of formatted strings, with a title above it and notes below.

    A table with no rows is shown as plain text: its title as a heading, and each note as a
    paragraph.
    """

    title: str
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """This many columns at the left hold text. The others hold numbers, and are aligned right."""
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        """Return the table as a Markdown section, with its title, cells and notes escaped."""
        paragraphs = [f"## {_markdown_escaped(self.title)}"]
        if self.rows:
            alignments = [
                "---" if column < self.text_columns else "---:"
                for column in range(len(self.columns))
            ]
            header = [_markdown_escaped(name) for name in self.columns]
            body = [[_markdown_escaped(cell) for cell in row] for row in self.rows]
            lines = [f"| {' | '.join(cells)} |" for cells in (header, alignments, *body)]
            paragraphs.append("\n".join(lines))
        paragraphs += [_markdown_escaped(note) for note in self.notes]
        return "\n\n".join(paragraphs) + "\n"


def _markdown_escaped(text: str) -> str:
    """Return a text on one line, with the characters that Markdown would interpret escaped."""
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", visible(" ".join(text.split())))


def shortened(text: str, max_length: int = 70) -> str:
    """Return a text on one line, truncated with `...` to at most `max_length` characters."""
    # Only the start is split into words, since the text may be very long.
    line = " ".join(text[: 10 * max_length].split())
    return line if len(line) <= max_length else f"{line[: max_length - 3]}..."


def visible(text: str) -> str:
    r"""Replace control characters, except the newline, with escapes such as `\u001b`.

    This stops the user's text from sending commands to a terminal. The escapes are also valid
    inside JSON strings.
    """
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
