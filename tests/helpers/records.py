"""Compare the records that `predict` gives."""

import pytest


def near(expected, margin):
    """Return a value that equals any copy of `expected` whose floats are within `margin`."""
    if isinstance(expected, dict):
        return {key: near(value, margin) for key, value in expected.items()}
    if isinstance(expected, list):
        return [near(value, margin) for value in expected]
    return pytest.approx(expected, abs=margin) if isinstance(expected, float) else expected


def without(key, records):
    return [{name: value for name, value in record.items() if name != key} for record in records]
