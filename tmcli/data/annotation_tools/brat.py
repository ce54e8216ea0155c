"""This module reads brat's standoff format: a `.txt` file and an `.ann` file for each document."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from tmcli.data.formats.bad_rows import BadRow, BadRows
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.data.formats.text_files import files_below, read_lines, subfolders, visible_files

# This matches an entity such as `T1<TAB>PER 0 3;8 11<TAB>Ann Lee`, which has two fragments.
_ENTITY = re.compile(r"T\S*\s+(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)(?:\s(.*))?")
# These letters start the lines of relations, events, attributes, normalisations and notes.
_OTHER_LINES = tuple("REAMN#*")


def is_brat_folder(folder: Path) -> bool:
    """Return whether a folder or one of its subfolders has a text with an `.ann` file beside it."""
    return any(
        file.suffix == ".ann" and file.with_suffix(".txt").is_file()
        for inner in [folder, *subfolders(folder)]
        for file in visible_files(inner)
    )


def read_brat(folder: Path, encoding: str) -> Table:
    """Return a table with the text and the entities of each document in a folder or below it."""
    files = [file for file in files_below(folder) if file.suffix == ".txt"]
    names = [file.relative_to(folder).as_posix() for file in files]
    bad_rows = BadRows()
    counts: Counter[str] = Counter()
    rows: list[Row] = []
    for number, (file, name) in enumerate(zip(files, names, strict=True), start=1):
        text = "".join(read_lines(file, encoding))
        entities = None
        if file.with_suffix(".ann").is_file():
            try:
                entities = _entities(file.with_suffix(".ann"), encoding, text, counts)
            except BadRow as error:
                bad_rows.add(number, str(error))
        counts["no file"] += not file.with_suffix(".ann").is_file()
        counts["empty"] += entities == []
        rows.append((number, {"file": name, "text": text, "entities": entities}))
    notes = {
        "no file": "texts have no .ann file, and count as unlabelled.",
        "empty": "texts have an .ann file with no entity, and count as texts without entities. "
        "Remove any that nobody has annotated yet.",
        "discontinuous": "entities have gaps. Each of their parts is read as an entity.",
        "other": "relations, events, attributes and notes are not read.",
    }
    return Table(
        SourceLocation(str(folder), "file", names),
        ["file", "text", "entities"],
        rows.copy,
        label_columns=["entities"],
        bad_rows=bad_rows,
        text_column="text",
        is_unlabelled=lambda cells: cells["entities"] is None,
        allows_overlaps=True,
        notes=[f"{counts[kind]:,} {note}" for kind, note in notes.items() if counts[kind]],
    )


def _entities(path: Path, encoding: str, text: str, counts: Counter[str]) -> list[dict[str, Any]]:
    """Return the spans in an `.ann` file, and add what else it holds to `counts`."""
    spans: list[dict[str, Any]] = []
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if not line.strip() or line.startswith(_OTHER_LINES):
            counts["other"] += bool(line.strip())
            continue
        entity = _ENTITY.fullmatch(line.rstrip("\r\n"))
        if entity is None:
            raise BadRow(
                f"{path}, line {number}: this is not one of brat's annotations. Write an entity as "
                "T1<TAB>PER 0 3<TAB>Ann."
            )
        label, offsets, quoted = entity.groups()
        parts = _parts(offsets, text)
        counts["discontinuous"] += len(parts) > 1
        for start, end in parts:
            span = {"start": start, "end": end, "label": label}
            spans.append(span | {"text": quoted} if quoted and len(parts) == 1 else span)
    # brat counts a byte-order mark as a character, and the text has lost it here.
    quoted_spans = [span for span in spans if "text" in span]
    if quoted_spans and all(_is_shifted(span, text) for span in quoted_spans):
        return [span | {"start": span["start"] - 1, "end": span["end"] - 1} for span in spans]
    return spans


def _is_shifted(span: dict[str, Any], text: str) -> bool:
    """Return whether a span's offsets are one too high for the text that it quotes."""
    start, end, quoted = span["start"], span["end"], span["text"].split()
    fits_as_written = text[start:end].split() == quoted
    return not fits_as_written and text[start - 1 : end - 1].split() == quoted


def _parts(offsets: str, text: str) -> list[tuple[int, int]]:
    """Parse offsets such as `0 3;8 11`, joining the fragments that only a line break separates."""
    parts: list[tuple[int, int]] = []
    for start, end in sorted(tuple(map(int, part.split())) for part in offsets.split(";")):
        if parts and not text[parts[-1][1] : start].strip():
            start = parts.pop()[0]
        parts.append((start, end))
    return parts
