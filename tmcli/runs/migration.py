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
        settings["add_symbols"] = False
        settings["window_pooling"] = "mean"
        settings["window_length"] = settings.get("max_length")
    return record | {
        "settings": settings,
        "word_splitting": "conll",
        "case_folding": "casefold",
        "hides_unseen_punctuation": False,
        "unicode_form": None,
        "digests": dict.fromkeys(_files_of_version_1(record)),
    }


def _files_of_version_1(record: dict[str, Any]) -> list[str]:
    """Return the paths that the run wrote. Version 1 listed a folder without its files."""
    scored = [split for split, metrics in record.get("metrics", {}).items() if metrics]
    encoder = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    inside = {
        "predictions": [f"predictions/{split}.jsonl" for split in scored],
        "encoder": [f"encoder/{name}" for name in encoder],
        "logs": ["logs/*/events.out.tfevents.*"],
    }
    return [path for name in record.get("files", []) for path in inside.get(name, [name])]
