"""The command reference, made from the same declarations as the commands."""

import sys
from dataclasses import Field
from typing import Literal, get_args, get_origin

from tmcli.api.commands import COMMANDS
from tmcli.cli.options import described, in_help_order, metavar_of, spelling

_OPENING = """\
# Commands

`make docs` writes this page. Every command also takes `--json` (print one JSON object),
`--config FILE` ([settings in TOML](runs.md#settings-in-a-file)) and `--debug` (show tracebacks).

Results go to standard output, and notes, progress and warnings to standard error. The exit status
is 0 when done, 2 for a fault in the call or the input, 3 when `check` finds a serious problem, 130
when interrupted, and otherwise 1.
"""


def reference() -> str:
    parts = [_OPENING]
    for command in COMMANDS:
        rows = [
            f"| `{_usage(field)}` | {described(field)} |"
            for field in in_help_order(command.settings)
        ]
        table = "\n".join(["| Option | Meaning |", "|---|---|", *rows])
        parts.append(
            f"## {command.name}\n\n{command.summary}\n\n```sh\n{command.example}\n```\n\n{table}\n"
        )
    return "\n".join(parts)


def _usage(field: Field) -> str:
    about = field.metadata
    if about.get("positional"):
        return about["metavar"].replace("|", "\\|")
    literals = [kind for kind in (field.type, *get_args(field.type)) if get_origin(kind) is Literal]
    value = "\\|".join(get_args(literals[0])) if literals else metavar_of(field)
    return " ".join(
        filter(None, [about.get("short") and about["short"] + ",", spelling(field), value])
    )


if __name__ == "__main__":
    sys.stdout.write(reference())
