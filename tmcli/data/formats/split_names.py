"""This module tells which split a file, folder, sheet or Hub split is, from its name."""

import re

SPLIT_NAMES = {
    "train": "train|training",
    "dev": "dev|devel|development|val|valid|validation|testa",
    "test": "test|testing|testb",
}


def split_named(name: str) -> str | None:
    """Return "train", "dev" or "test" if a file, folder or sheet name implies it, or else None.

    For example, `eng.testa` gives "dev", and `wnut17train.conll` gives "train".
    """
    for split, pattern in SPLIT_NAMES.items():
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", name.lower()):
            return split
    return None
