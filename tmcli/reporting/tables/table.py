"""A table as plain cells, for the terminal and for Markdown alike."""

import re
from dataclasses import dataclass, field

Shaded = list[tuple[str, float]]
"""The parts of a text, each with a strength from -1 (against) to 1 (for)."""
_CONTROL = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|$~&#!]")


@dataclass(frozen=True)
class TextTable:
    title: str
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many columns at the left hold words. The others hold figures."""
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        rule = ["---" if at < self.text_columns else "---:" for at in range(len(self.columns))]
        grid = [[*map(_escaped, self.columns)], rule, *([*map(_escaped, row)] for row in self.rows)]
        lines = "\n".join(f"| {' | '.join(cells)} |" for cells in grid)
        parts = [
            f"## {_escaped(self.title)}",
            *[lines] * bool(self.rows),
            *map(_escaped, self.notes),
        ]
        return "\n\n".join(parts) + "\n"


def _escaped(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", visible(" ".join(text.split())))


def shortened(text: str, most: int = 70) -> str:
    line = " ".join(text[: 10 * most].split())
    return line if len(line) <= most else f"{line[: most - 3]}..."


def visible(text: str) -> str:
    """Control characters as their escapes, which also leaves JSON valid."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
