"""This module reads a file of class names, with or without a description of each class."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tmcli.data.cells.values import label_of, text_of
from tmcli.data.formats import suffixes
from tmcli.data.formats.detect import open_file
from tmcli.data.formats.frames import is_lent
from tmcli.data.formats.grids.delimited import read_delimited
from tmcli.data.formats.table import Table, with_bad_rows_checked
from tmcli.data.formats.text_files import read_lines, suffix_of
from tmcli.data.schema import column_names
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import ReadSettings

_LABEL_COLUMNS = ("label", "class", "category", "intent", "topic", "labels", "classes", "name")
_DESCRIPTION_COLUMNS = ("description", "definition", "meaning", "name")
# A list of more than this many names, with more than this many words in most, holds texts.
_MANY = 20
_LONGEST_USUAL_NAME = 6
_EXPECTED = (
    "Give a text file with one class name on each line, or a table whose first row names the "
    "columns label and description."
)


def read_classes(file: str, encoding: str) -> dict[str, str]:
    """Return each class's description by its label, in the file's order. It may be empty."""
    path = Path(file).expanduser()
    if not (path.is_file() or is_lent(file)):
        raise InputError(f"{file} is not a file. {_EXPECTED}")
    classes: dict[str, str] = {}
    first_places: dict[str, str] = {}
    for place, label, description in _rows(path, encoding):
        if not label and description:
            raise InputError(f"{place}: this description has no label. Add one, or delete the row.")
        if not label:
            continue
        label = composed(label)
        if label.casefold() in first_places:
            raise InputError(
                f"{place}: the class {listed([label])} is listed already, at "
                f"{first_places[label.casefold()]}. Keep one row for each class."
            )
        first_places[label.casefold()] = place
        classes[label] = " ".join(description.split())
    if not classes:
        raise InputError(f"{file} lists no class. {_EXPECTED}")
    if (
        len(classes) > _MANY
        and median(len(label.split()) for label in classes) > _LONGEST_USUAL_NAME
    ):
        raise InputError(
            f"{file} has {len(classes):,} sentences, which look like texts and not like class "
            f"names. {_EXPECTED} Give texts with --unlabeled."
        )
    return classes


def _rows(path: Path, encoding: str) -> Iterator[tuple[str, str, str]]:
    """Yield the location, the label and the description of each row or line."""
    settings = ReadSettings(encoding=encoding, header=True)
    if is_lent(path) or suffix_of(path) in (*suffixes.GENERAL_TABLES, *suffixes.UNSUPPORTED):
        source = open_file(path, settings)
        if isinstance(source, Table):
            yield from _table_rows(source)
            return
    lines = [line.strip() for line in read_lines(path, encoding)]
    first = next((line for line in lines if line), "").casefold()
    if "\t" in first or (first.lstrip('"').startswith("label") and "description" in first):
        table = read_delimited(path, settings, column_names.ALL, "\t" if "\t" in first else None)
        yield from _table_rows(with_bad_rows_checked(table, skip=False))
        return
    yield from _line_rows(path, lines)


def _line_rows(path: Path, lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the rows of a text file of names, or of lines such as `refund: Wants money back`."""
    numbered = [(number, line) for number, line in enumerate(lines, start=1) if line]
    if numbered and column_names.plain(numbered[0][1]) in _LABEL_COLUMNS:
        numbered = numbered[1:]
    parts = [line.partition(": ") for _, line in numbered]
    # In a list such as `Billing: refund` and `Billing: invoice`, the whole line is the name.
    are_distinct = len({name for name, _, _ in parts}) == len(parts)
    has_descriptions = are_distinct and all(len(rest.split()) > 1 for _, _, rest in parts)
    for (number, line), (name, _, description) in zip(numbered, parts, strict=True):
        place = f"{path}, line {number}"
        yield (place, name.strip(), description) if has_descriptions else (place, line, "")


def _table_rows(table: Table) -> Iterator[tuple[str, str, str]]:
    columns = {column_names.plain(name): name for name in table.columns}
    label_column = next((columns.pop(name) for name in _LABEL_COLUMNS if name in columns), None)
    description_column = next(
        (columns[name] for name in _DESCRIPTION_COLUMNS if name in columns), ""
    )
    if label_column is None and len(table.columns) == 1 and not table.is_json:
        # A list of names has no header, so what was taken for one is its first class.
        label_column = table.columns[0]
        yield f"{table.name}, first row", label_of(label_column, None, table.name), ""
    if label_column is None or (len(table.columns) > 1 and not description_column):
        raise InputError(f"{table.name} has the columns {listed(table.columns)}. {_EXPECTED}")
    for line, cells in table.rows():
        place = table.places.of(line)
        label = label_of(cells.get(label_column), None, place)
        yield place, label, text_of(cells.get(description_column), place).strip()
