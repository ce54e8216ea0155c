"""Bring a stored record up to the current format. No other code looks at format versions."""

from typing import Any

FORMAT_VERSION = 2


def migrate(record: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `run.json` or `compare.json` in the current format."""
    if record["format_version"] == 1:
        record = _from_version_1(record)
    return record


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """Spell out what version 1 left unsaid, so that its models predict as they did."""
    record = record | {"format_version": 2}
    if "method" not in record:
        # A comparison's own record did not change.
        return record
    settings = dict(record["settings"])
    if "long" in settings:
        settings["window_pooling"] = "mean"
    return record | {
        "settings": settings,
        "word_splitting": "conll",
        "case_folding": "casefold",
    }
