"""This module decides whether labels such as `1` and `1.0` are one class or two codes."""

import re
from collections.abc import Collection, Sequence

_ZERO_DECIMALS = re.compile(r"(-?\d+)\.0+")
_DECIMAL = re.compile(r"-?\d+\.\d+")


def without_zero_decimals(label: str) -> str:
    """Return `1` for a label such as `1.0` or `1.00`, and any other label unchanged."""
    whole = _ZERO_DECIMALS.fullmatch(label)
    return whole[1] if whole else label


def whole_number_names(sides: Sequence[Collection[str]], known: Collection[str]) -> dict[str, str]:
    """Return a map that renames labels such as `1.0` to `1`, or {} if they are distinct codes.

    `sides` holds the distinct labels of each file. The labels are codes if one file has several
    spellings of a number, such as `250` and `250.0`, and some label such as `250.01` is not whole.
    They also stay if a model's `known` labels have such a spelling.
    """
    if any(map(_ZERO_DECIMALS.fullmatch, known)):
        return {}
    short = {label: without_zero_decimals(label) for side in sides for label in side}
    has_fractions = any(map(_DECIMAL.fullmatch, short.values()))
    if has_fractions and any(len({short[label] for label in side}) < len(side) for side in sides):
        return {}
    return {label: name for label, name in short.items() if name != label}
