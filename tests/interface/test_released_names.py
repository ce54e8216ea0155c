"""A released flag, JSON key or Python name stays, unless `CHANGELOG.md` lists its removal."""

import json
import re
from pathlib import Path

import pytest

from tests.interface import record

RECORDED = json.loads(record.RECORD.read_text(encoding="utf-8"))
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")


def plain(name):
    """Spell a flag, its keyword and its JSON key alike, so that one entry covers all three."""
    return re.sub(r"[- ]", "_", name.rpartition(".")[2].lstrip("-"))


def listed_removals(changelog):
    """Return the names in the first cell of each row under a "Removed names" heading."""
    sections = re.findall(r"^### Removed names\n(.*?)(?=^#|\Z)", changelog, re.M | re.S)
    cells = re.findall(r"^\|([^|]*)\|", "\n".join(sections), re.M)
    return [{plain(name) for name in re.findall(r"`([^`]+)`", cell)} for cell in cells]


def unlisted_removals(recorded, current, changelog):
    listed = listed_removals(changelog)
    return [
        f"{owner}: {name}"
        for owner, names in recorded.items()
        for name in names.split()
        if name not in current.get(owner, ())
        and not any({plain(owner), plain(name)} <= row for row in listed)
    ]


def test_the_flags_stay():
    current = record.flags()
    for command, names in current.items():
        # A flag that no longer has fixed choices takes any of its former ones.
        with_choices = {name.partition("=")[0] for name in names if "=" in name}
        former = RECORDED["flags"].get(command, "").split()
        names.update([name for name in former if name.partition("=")[0] in names - with_choices])
    assert unlisted_removals(RECORDED["flags"], current, CHANGELOG) == []


def test_the_python_names_stay():
    assert unlisted_removals(RECORDED["python"], record.python_names(), CHANGELOG) == []


def test_the_json_keys_stay(tmp_path):
    assert unlisted_removals(RECORDED["json"], record.json_keys(tmp_path), CHANGELOG) == []


@pytest.mark.parametrize(
    ("changelog", "expected"),
    [
        ("", ["check: --old-flag"]),
        ("### Files\n| `check` with `--old-flag` | Drop it |", ["check: --old-flag"]),
        ("### Removed names\n| `--old-flag` of `score` | Drop it |", ["check: --old-flag"]),
        ("### Removed names\n| `--gone` of `check` | Write `--old-flag` |", ["check: --old-flag"]),
        ("### Removed names\n| `--old-flag` of `check` | Drop it |", []),
    ],
)
def test_only_a_listed_removal_passes(changelog, expected):
    recorded = {"check": "--kept --old-flag"}
    current = {"check": {"--kept", "--added"}}
    assert unlisted_removals(recorded, current, changelog) == expected
