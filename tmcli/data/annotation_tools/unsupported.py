"""This module names the known formats that are not read, and says how to get one that is."""

import re
from pathlib import Path
from typing import Any

from tmcli.data.formats import suffixes
from tmcli.data.formats.text_files import suffix_of
from tmcli.data.schema import column_names
from tmcli.data.spans.spellings import is_span
from tmcli.errors import InputError

_SPAN_FORM = '{"text": "Ann left", "spans": [[0, 3, "PER"]]}'
_AS_SPANS = (
    f"Write JSON Lines such as {_SPAN_FORM}, where the end is the first character after the entity."
)
_AS_TAGS = 'Write JSON Lines such as {"tokens": ["Ann", "left"], "tags": ["B-PER", "O"]}.'
_AS_CONLL = "Export the project from WebAnno or INCEpTION as CoNLL 2002."
_TEXT_FORMATS = (
    (r"#FORMAT=WebAnno", "WebAnno TSV", _AS_CONLL),
    (r"(?i)@relation\s", "Weka's ARFF", "Save it from Weka as CSV."),
    (
        r"## ?intent:",
        "Rasa's old Markdown",
        "Convert it with `rasa data convert nlu -f yaml`, and give the YAML file.",
    ),
)
_BY_SUFFIX = {
    ".spacy": (
        "spaCy's binary DocBin",
        "Write each document's `doc.to_json()` on a line of a .jsonl file.",
    ),
    ".xmi": ("UIMA CAS XMI", _AS_CONLL),
}


def refuse_by_suffix(path: Path) -> None:
    """Raise an error if the file's extension shows a format that is not read."""
    suffix = suffix_of(path)
    if suffix in _BY_SUFFIX:
        raise _not_read(str(path), *_BY_SUFFIX[suffix])
    if suffix == ".ann":
        raise InputError(f"{path} holds brat's annotations without their text. Give its folder.")
    if suffix in suffixes.UNSUPPORTED:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, .xlsx or JSON.")


def refuse_text(lines: list[str], path: Path) -> None:
    """Raise an error if a text file's first lines show a format that is not read."""
    first = next((line for line in lines if not line.startswith("%")), "")
    for signature, name, remedy in _TEXT_FORMATS:
        if re.match(signature, first):
            raise _not_read(str(path), name, remedy)


def refuse_json(value: Any, name: str) -> None:
    """Raise an error if a JSON document, or its first record, shows a format that is not read."""
    record = _first_object(value)
    if "sentences" in _first_object(record.get("paragraphs")):
        raise _not_read(
            name,
            "spaCy 2's training JSON",
            'Write JSON Lines such as {"tokens": ["Ann", "left"], "tags": ["U-PER", "O"]}, from '
            "each token's `orth` and `ner`.",
        )
    if "points" in _first_object(record.get("annotation")):
        raise _not_read(name, "a Dataturks export", f"{_AS_SPANS} Add 1 to each of its ends.")
    mentions = record.get("label")
    if (
        isinstance(mentions, dict)
        and mentions
        and all(isinstance(v, dict) for v in mentions.values())
    ):
        raise _not_read(name, "in the layout of CLUENER", f"{_AS_SPANS} Add 1 to each of its ends.")
    has_spans = any(
        isinstance(cell, list) and any(map(is_span, cell[:1])) for cell in record.values()
    )
    if (
        has_spans
        and "tokens" in record
        and not record.keys() & (column_names.TEXT | column_names.TAGS)
    ):
        raise _not_read(name, "annotated with spans that count words", _AS_TAGS)
    if "luis_schema_version" in record:
        raise _not_read(name, "a LUIS application", f"Save its utterances as CSV. {_AS_SPANS}")
    if {"data_row", "projects"} <= record.keys():
        raise _not_read(name, "a Labelbox export", f"{_AS_SPANS} Add 1 to each of its ends.")
    if "%FEATURE_STRUCTURES" in record:
        raise _not_read(name, "UIMA CAS JSON", _AS_CONLL)


def _first_object(value: Any) -> dict[str, Any]:
    """Return the value if it is an object, or the first item of a list of objects, or else {}."""
    if isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else {}


def _not_read(file: str, format_name: str, remedy: str) -> InputError:
    return InputError(f"{file} is {format_name}, which tmcli does not read. {remedy}")
