"""This module generates the command reference, `docs/commands.md`, from `COMMANDS`.

A group of options that several commands share is described once, and each command links to it.
"""

import re
import sys
from collections.abc import Iterable
from dataclasses import Field
from inspect import cleandoc

from tmcli.api.commands import COMMANDS
from tmcli.api.functions import Command
from tmcli.cli.options import (
    GLOBAL_OPTIONS,
    METAVARS,
    help_text,
    in_help_order,
    long_flag,
    metavar_of,
)
from tmcli.settings.fields import Settings, flag

# A row of an options table holds an option as it is typed, and its help.
_Row = tuple[str, str]

_INTRODUCTION = """\
# Commands

This page lists every command with its arguments and its own options. The options that several
commands take are described once, under [Shared options](#shared-options), and each command links
to the groups that it takes. `tmcli COMMAND --help` shows all of a command's options together.
`make docs` generates this page from the code."""

_EXIT_STATUSES = """\
## Output and exit status

Results go to standard output. Notes, progress and warnings go to standard error.

| Status | Meaning |
|---|---|
| 0 | The command succeeded. |
| 1 | The command failed for a reason that is not listed here, such as a full disk. |
| 2 | The command line or the input has a fault. The message gives the cause and the remedy. |
| 3 | The command ran, and a check failed: `check` found a serious problem. |
| 130 | The command was interrupted. |"""

_EVERY_COMMAND = """\
### Every command

Every command takes these options. [Settings in a file](runs.md#settings-in-a-file) describes the
TOML file."""


def reference() -> str:
    """Return the whole command reference as Markdown."""
    groups = _shared_groups()
    global_rows = [
        (f"{flag(name)} {METAVARS[kind]}".strip(), description)
        for name, kind, description in GLOBAL_OPTIONS
    ]
    blocks = [_INTRODUCTION, _contents(), _EXIT_STATUSES]
    blocks += [_command_section(command, groups) for command in COMMANDS]
    blocks += ["## Shared options", _EVERY_COMMAND, _table(global_rows)]
    blocks += [_group_section(group) for group in groups]
    return "\n\n".join(blocks) + "\n"


def _shared_groups() -> list[type[Settings]]:
    """Return the groups of options that two or more commands take, in order of first use."""
    bases = dict.fromkeys(base for command in COMMANDS for base in command.settings.__bases__)
    return [base for base in bases if base is not Settings and len(_commands_with(base)) > 1]


def _commands_with(group: type[Settings]) -> list[Command]:
    return [command for command in COMMANDS if issubclass(command.settings, group)]


def _contents() -> str:
    """Return a Markdown table of links to the commands, one row per section of `tmcli --help`."""
    lines = ["| Purpose | Commands |", "|---|---|"]
    for panel in dict.fromkeys(command.panel for command in COMMANDS):
        names = [command.name for command in COMMANDS if command.panel == panel]
        lines.append(f"| {panel} | {_links(names)} |")
    return "\n".join(lines)


def _command_section(command: Command, shared_groups: list[type[Settings]]) -> str:
    """Return the Markdown that documents one command, with its arguments and options.

    `shared_groups` are the groups of options that have their own sections on the page, which this
    section links to. A shared option is repeated here only if this command gives it a different
    help text, as `compare` does for --overwrite.
    """
    groups = [group for group in command.settings.__bases__ if group in shared_groups]
    shared = dict(row for group in groups for row in _group_rows(group))
    rows = [_row(field) for field in in_help_order(command.settings)]
    own_rows = [(usage, text) for usage, text in rows if shared.get(usage) != text]
    blocks = [
        f"## {command.name}",
        command.summary,
        f"```sh\n{command.example}\n```",
        _table(own_rows),
    ]
    if groups:
        note = f"It also takes these shared options: {_links(map(_title, groups))}."
        if any(usage in shared for usage, _ in own_rows):
            note += " An option in the table above replaces the shared option of the same name."
        blocks.append(note)
    return "\n\n".join(blocks)


def _group_section(group: type[Settings]) -> str:
    """Return the Markdown that documents a group of options which several commands share."""
    names = [command.name for command in _commands_with(group)]
    blocks = [
        f"### {_title(group)}",
        cleandoc(group.__doc__ or ""),
        _table(_group_rows(group)),
        f"These commands take this group: {_links(names)}.",
    ]
    return "\n\n".join(blocks)


def _title(group: type[Settings]) -> str:
    if not group.group_title:
        raise ValueError(f"Several commands share {group.__name__}, so its class needs a title.")
    return group.group_title


def _group_rows(group: type[Settings]) -> list[_Row]:
    """Return a (usage, help text) pair for each flag of the settings class `group`.

    The usage is the flag as it is typed, such as `--seed N`. Positional arguments are left out.
    """
    return [_row(field) for field in in_help_order(group) if not field.metadata.get("positional")]


def _row(field: Field) -> _Row:
    if field.metadata.get("positional"):
        return field.metadata["metavar"], help_text(field)
    usage = long_flag(field)
    if short := field.metadata.get("short"):
        usage = f"{short}, {usage}"
    if metavar := metavar_of(field):
        usage = f"{usage} {metavar}"
    return usage, help_text(field)


def _table(rows: list[_Row]) -> str:
    lines = ["| Option | Meaning |", "|---|---|"]
    lines += [f"| `{_escaped(usage)}` | {_escaped(text)} |" for usage, text in rows]
    return "\n".join(lines)


def _escaped(cell: str) -> str:
    """Escape each `|` in a cell of a Markdown table, where it would otherwise end the cell."""
    return cell.replace("|", "\\|")


def _links(headings: Iterable[str]) -> str:
    """Return Markdown links to these headings of the same page, separated by commas."""
    return ", ".join(f"[{heading}](#{_anchor(heading)})" for heading in headings)


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


if __name__ == "__main__":
    sys.stdout.write(reference())
