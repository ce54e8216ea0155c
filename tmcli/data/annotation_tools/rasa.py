"""This module reads Rasa's NLU training data, in YAML or in JSON.

Each example has an intent and may have entities. The intents are read, or with `--task tagging`
the entities.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import from_json

from tmcli.data.formats import limits
from tmcli.data.formats.bad_rows import BadRow, BadRows
from tmcli.data.formats.json_records import json_document_table
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.data.formats.text_files import read_start
from tmcli.errors import InputError, listed
from tmcli.settings.tasks import TaskName

# An entity is written as `[Oslo](city)`, `[Oslo](city:value)`, `[Oslo]{"entity": "city"}`, or with
# a list of such objects.
_ENTITY = re.compile(
    r"\[(?P<text>[^\[\]]+)\]"
    r"(?:\((?P<type>[^:()]+)(?::[^()]*)?\)|(?P<object>\{(?:[^{}]|\{[^{}]*\})+\})"
    r"|\[(?P<objects>\s*\{[^\[\]]+)\])"
)


def is_rasa_json(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("rasa_nlu_data"), dict)


def read_rasa_json(document: dict[str, Any], name: str, task: TaskName | None) -> Table:
    """Return a table of the examples in a parsed JSON file called `name`."""
    examples = document["rasa_nlu_data"].get("common_examples")
    return _with_label_column(json_document_table(examples, name), task)


def is_rasa_yaml(lines: list[str]) -> bool:
    return any(line.startswith("nlu:") for line in lines)


def read_rasa_yaml(path: Path, encoding: str, task: TaskName | None) -> Table:
    """Return a table of the intents' examples. Synonyms and lookup tables are not read."""
    places = SourceLocation(str(path))
    bad_rows = BadRows()
    rows: list[Row] = []
    sections = _values(_parse_yaml(path, encoding), "nlu")
    items = [item for nlu in sections if isinstance(nlu, yaml.SequenceNode) for item in nlu.value]
    for item in items:
        for intent in _values(item, "intent"):
            examples = [
                example for node in _values(item, "examples") for example in _examples(node)
            ]
            if not isinstance(intent, yaml.ScalarNode) or not _values(item, "examples"):
                line = intent.start_mark.line + 1
                bad_rows.add(
                    line,
                    f"{places.of(line)}: an intent needs a name and `examples`. Add what is "
                    "missing.",
                )
                rows.append((line, {}))
                continue
            for line, written in examples:
                try:
                    text, entities = _without_markup(written, places.of(line))
                    rows.append(
                        (line, {"text": text, "intent": intent.value, "entities": entities})
                    )
                except BadRow as error:
                    bad_rows.add(line, str(error))
                    rows.append((line, {}))
    table = Table(places, ["text", "intent", "entities"], rows.copy, bad_rows=bad_rows)
    return _with_label_column(table, task)


def _with_label_column(table: Table, task: TaskName | None) -> Table:
    if task == "tagging" or "intent" not in table.columns:
        return replace(table, text_column="text", label_columns=["entities"])
    notes = []
    if any(cells.get("entities") for _, cells in table.rows()):
        notes.append("The intents are read. To learn the entities instead, add --task tagging.")
    return replace(table, text_column="text", label_columns=["intent"], notes=notes)


def _parse_yaml(path: Path, encoding: str) -> yaml.Node:
    """Return the file's tree of nodes, which keeps line numbers and leaves `no` a string."""
    text = read_start(path, encoding, limits.raised(limits.YAML_CHARACTERS) + 1)
    if len(text) > limits.raised(limits.YAML_CHARACTERS):
        raise InputError(
            f"{path}: a YAML file may hold {limits.raised(limits.YAML_CHARACTERS):,} characters. "
            f"Save the examples as CSV or JSON Lines. {limits.REMEDY}"
        )
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            # Aliases could make a small file expand to any size.
            if isinstance(event, yaml.AliasEvent) or depth > limits.NESTING:
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise InputError(
                    f"{path}, line {line}: YAML aliases and very deep nesting are not read. Write "
                    "each example out under its intent."
                )
        return yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{place}: bad YAML ({cause}). Check the indentation.") from None


def _values(node: yaml.Node, key: str) -> list[yaml.Node]:
    """Return the values of `key` in a YAML mapping, or [] for any other node."""
    if not isinstance(node, yaml.MappingNode):
        return []
    return [value for name, value in node.value if name.value == key]


def _examples(node: yaml.Node) -> Iterator[tuple[int, str | None]]:
    """Yield the line number and the text of each example, or None if it is malformed.

    The examples are the lines of one string, each after a dash, or a list of `text` entries.
    """
    if isinstance(node, yaml.ScalarNode):
        if node.style != "|" and node.end_mark.line > node.start_mark.line + 1:
            # YAML has joined these lines into one.
            yield node.start_mark.line + 1, None
            return
        first_line = node.start_mark.line + (2 if node.style == "|" else 1)
        for line, text in enumerate(map(str.strip, node.value.split("\n")), start=first_line):
            if text:
                yield line, text[1:].strip() if text.startswith("-") else None
        return
    for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        value = next(iter(_values(item, "text")), item).value
        yield item.start_mark.line + 1, value.strip() if isinstance(value, str) else None


def _without_markup(written: str | None, place: str) -> tuple[str, list[list[Any]]]:
    """Return an example's plain text, and its entities as `[start, end, type]`."""
    if written is None:
        raise BadRow(
            f"{place}: this is not an example. Write `examples: |`, and a dash before each one."
        )
    text = ""
    entities = []
    position = 0
    for match in _ENTITY.finditer(written):
        text += written[position : match.start()]
        for label in _entity_types(match, place):
            entities.append([len(text), len(text) + len(match["text"]), label])
        text += match["text"]
        position = match.end()
    return text + written[position:], entities


def _entity_types(match: re.Match[str], place: str) -> list[Any]:
    if match["type"]:
        return [match["type"]]
    try:
        return [item["entity"] for item in from_json(f"[{match['object'] or match['objects']}]")]
    except (ValueError, KeyError, TypeError):
        raise BadRow(
            f'{place}: {listed([match[0]])} is not an entity. Write [Oslo]{{"entity": "city"}}.'
        ) from None
