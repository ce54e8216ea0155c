"""This module detects the delimiter and the quote character of a CSV or TSV file."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tmcli.data.formats import limits
from tmcli.data.formats.grids.csv_rows import Dialect, parse_rows
from tmcli.data.formats.grids.header_detection import has_known_name
from tmcli.data.formats.grids.header_rows import MOST_TITLE_ROWS, filled_width, is_usual_header
from tmcli.data.formats.text_files import first_lines, read_lines
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import TextOptions

_SAMPLE_LINES = 100
_ENDS_IN_DECIMAL_COMMA = re.compile(r";[-+]?[0-9.]+,[0-9]+\s?[€%]?\s*$")
_ENCLOSED = re.compile(r'"(?:[^"]|"")*+"')
# A text file with no header is taken for a table only if it has at least this many lines.
_FEWEST_LINES_WITHOUT_HEADER = 10


class _Evidence(NamedTuple):
    """An `_Evidence` says how well a delimiter fits a file. The first field counts the most."""

    shows_header: bool
    splits_most_rows: bool
    even_rows: int
    """This counts the rows that have the commonest number of cells."""


def dialect_of(
    path: Path, settings: TextOptions, known_names: Collection[str], delimiter: str | None
) -> Dialect:
    """Return a file's dialect, detecting what neither `delimiter` nor --quote-char gives.

    `known_names` holds the column names that mark a row as the header.
    """
    lines = first_lines(path, settings.encoding, _SAMPLE_LINES)
    quotes: list[str | None] = ['"', "'"]
    if settings.quote_char:
        quotes = [None if settings.quote_char == "none" else settings.quote_char]
    delimiter = delimiter or _detect_delimiter(path, lines, quotes, known_names)
    if settings.quote_char:
        return Dialect(delimiter, quotes[0])
    if _uses_single_quotes(lines, delimiter):
        return Dialect(delimiter, "'")
    if delimiter == "\t" and not _tsv_uses_quotes(path, settings, known_names):
        return Dialect(delimiter, None)
    return Dialect(delimiter, '"')


def delimiter_of_text_file(lines: list[str]) -> str | None:
    """Return the delimiter of a table with a name such as `train.txt`, or None for running text.

    `lines` holds the first lines that are not blank. A table shows itself by a header such as
    `text,label`, or by one of a few labels at the edge of each line, as in `I feel fine;joy`.
    """
    for delimiter in ",;|":
        rows = _rows(lines, Dialect(delimiter, '"'))
        if rows and len(rows[0]) > 1 and is_usual_header(rows[0]):
            return delimiter
    for delimiter in ";|":
        rows = [line.strip().split(delimiter) for line in lines]
        if len(rows) >= _FEWEST_LINES_WITHOUT_HEADER and all(len(row) == 2 for row in rows):
            for values in map(set, zip(*rows, strict=True)):
                if len(values) <= len(rows) / 2 and all(v.split() == [v] for v in values):
                    return delimiter
    return None


def _rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    parsed = (row[: limits.raised(limits.COLUMNS)] for row in dialect.reader(lines, strict=False))
    return [row for row in parsed if filled_width(row)]


def _detect_delimiter(
    path: Path, lines: list[str], quotes: list[str | None], known_names: Collection[str]
) -> str:
    """Return the delimiter of a CSV file: a comma, a semicolon, a tab or a vertical bar.

    A delimiter is preferred if splitting at it gives a header cell in `known_names`, such as
    `text`. Otherwise the one that splits the most rows into the same number of cells is chosen. The
    fallback is a comma. If a comma and a semicolon fit equally well, an error asks for --delimiter.
    """
    # A comma would split rows such as `a lamp;14,63` just as evenly, but through their numbers.
    if sum(bool(_ENDS_IN_DECIMAL_COMMA.search(line)) for line in lines) > len(lines) / 2:
        return ";"

    def evidence_for(delimiter: str) -> _Evidence:
        is_single = len(quotes) > 1 and _uses_single_quotes(lines, delimiter)
        rows = _rows(lines, Dialect(delimiter, "'" if is_single else quotes[0]))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        even_rows = max(widths.values(), default=0)
        shows_header = any(
            len(row) > 1 and has_known_name(row, known_names) for row in rows[:MOST_TITLE_ROWS]
        )
        # A bar more often separates the labels in one cell, so it must split every row.
        if delimiter == "|" and not shows_header and even_rows < len(rows):
            return _Evidence(False, False, 0)
        return _Evidence(shows_header, widths.total() > len(rows) / 2, even_rows)

    evidence = {delimiter: evidence_for(delimiter) for delimiter in "\t,;|"}
    best = max(evidence, key=evidence.__getitem__)
    if not (evidence[best].shows_header or evidence[best].splits_most_rows):
        return ","
    if best == "," and evidence[","] == evidence[";"]:
        first = next(line.strip() for line in lines if "," in line and ";" in line)
        raise InputError(
            f"{path}: both commas and semicolons could separate the cells of rows such as "
            f"{listed([first])!r}. Add --delimiter ',' or --delimiter ';'."
        )
    return best


def _uses_single_quotes(lines: list[str], delimiter: str) -> bool:
    """Return whether single quotes enclose cells, and are not apostrophes or quotations in texts.

    They do if the rows are even with them, and either every row has an enclosed cell, or the rows
    are not even with double quotes.
    """
    edge = re.escape(delimiter)
    enclosed = re.compile(rf"(^|{edge})'([^']|'')*+'({edge}|\r?$)")
    filled = [line for line in lines if line.strip()]
    count = sum(bool(enclosed.search(line)) for line in filled)
    if count < 2 or not _has_even_rows(lines, Dialect(delimiter, "'")):
        return False
    # One row is allowed for, because the header may have no quotes.
    return count >= len(filled) - 1 or not _has_even_rows(lines, Dialect(delimiter, '"'))


def _has_even_rows(lines: list[str], dialect: Dialect) -> bool:
    """Return whether the lines parse with no broken quote, into rows of equally many cells."""
    rows = [cells for _, cells in parse_rows(lines, dialect) if cells != []]
    if len(lines) == _SAMPLE_LINES:
        # The sample may end inside a cell of several lines.
        rows = rows[: len(rows) // 2]
    return None not in rows and len({len(cells or ()) for cells in rows}) == 1


def _tsv_uses_quotes(path: Path, settings: TextOptions, known_names: Collection[str]) -> bool:
    """Return whether quotation marks in a TSV file enclose cells, as they do in CSV.

    If they do not, they are literal characters of the texts.
    """
    first_row: list[str] = []
    multiline_start = 0
    widest = 0
    faults = 0
    for line, cells in parse_rows(
        read_lines(path, settings.encoding), Dialect("\t", '"'), str(path)
    ):
        if cells is None or any("\t" in cell and "\n" in cell for cell in cells):
            faults += 1
            continue
        if not multiline_start and any("\n" in cell for cell in cells):
            multiline_start = line
        first_row = first_row or cells
        widest = max(widest, len(cells))
    if faults:
        return _evidence_of_quoting(path, settings.encoding) >= faults
    if widest > 1 or not multiline_start:
        return True
    # With one column, no tab shows whether quotes enclose a cell or belong to two texts.
    if settings.header or has_known_name(first_row, known_names):
        raise InputError(
            f"{path}, line {multiline_start}: a quote opens here and closes on a later line. "
            "Add --quote-char '\"' if those lines are one text, or --quote-char none if each is "
            "a text."
        )
    log.info(
        f"{path} is read as a text a line. If the quotes at line {multiline_start} enclose "
        "one text of several lines, add --quote-char '\"'."
    )
    return False


def _evidence_of_quoting(path: Path, encoding: str) -> int:
    """Return how many rows show that a program quoted a TSV file's cells, less those against it.

    A doubled quote inside an enclosed cell shows it. A text may well be one whole quotation, so
    other enclosed cells count only if most rows have one. No such program writes a quote inside a
    cell that is not enclosed.
    """
    counts: Counter[str] = Counter()
    for line in filter(str.strip, read_lines(path, encoding)):
        cells = line.rstrip("\r\n").split("\t")
        enclosed = [cell[1:-1] for cell in cells if _ENCLOSED.fullmatch(cell)]
        counts["rows"] += 1
        if enclosed:
            counts["enclosed"] += 1
        if any('""' in text and text.strip('"') for text in enclosed):
            counts["doubled"] += 1
        if any(map(_has_stray_quote, cells)):
            counts["stray"] += 1
    if counts["enclosed"] > counts["rows"] / 2:
        return counts["enclosed"] - counts["stray"]
    return counts["doubled"] - counts["stray"]


def _has_stray_quote(cell: str) -> bool:
    return not cell.startswith('"') and '"' in cell[:-1].replace('""', "")
