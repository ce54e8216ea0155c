"""This module converts a `run.json` or `compare.json` of an older format to the current format.

No other code looks at format versions.
"""

from pathlib import Path
from typing import Any

from tmcli.errors import InputError

FORMAT_VERSION = 2

# These tables say what version 1 was like, so they never follow later tasks or methods.
_INPUT_SHAPES = {"pairs": "pair", "questions": "pair", "tagging": "words"}
_SPARSE_ENCODERS = {"pairs": "pair-tf-idf", "tagging": "word-features"}
_LINEAR_METHODS = ("majority", "nb", "svm", "logreg", "crf")
_DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_DEFAULT_MODELS = {
    "tagging": "distilbert/distilbert-base-cased",
    "questions": "distilbert/distilbert-base-cased-distilled-squad",
    "text-to-text": "google-t5/t5-small",
}
_COMMANDS_BY_TASK = {"vocabulary": "vocab", "pretraining": "pretrain", "vectors": "vectors train"}
_COMMANDS_BY_METHOD = {
    "onnx": "export",
    "distill": "distill",
    "finetune": "finetune",
    "frozen": "finetune",
    "ulmfit": "finetune",
}


def migrate(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the content of a `run.json` or `compare.json` in the current format."""
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {record['format_version']}, and this tmcli reads "
            f"up to {FORMAT_VERSION}. Upgrade tmcli."
        )
    if record["format_version"] == 1:
        record = _from_version_1(record)
    return record


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of a `run.json` or `compare.json` from format version 1 to version 2.

    Values that version 1 left implicit are filled in, so that old models predict as they did.
    """
    record = record | {"format_version": 2}
    if "method" not in record:
        # This is a `compare.json`, whose content is the same in both versions.
        return record
    settings = dict(record["settings"])
    if settings.get("precision") == "auto" and settings.get("device") != "cuda":
        settings["precision"] = "fp32"
    if "long" in settings:
        settings["add_symbols"] = False
        settings["window_length"] = settings.get("max_length")
        settings["adapts_to_labels"] = False
        if record["task"] in ("classification", "multi-label"):
            settings["prefix"] = ""
        if record["method"] == "frozen" and record["task"] != "tagging":
            settings["pooling"] = settings.get("pooling") or "mean"
        if record["method"] != "distill" and not settings.get("model"):
            # An unfinished run did not record its default model, which was always an English one.
            settings["model"] = _DEFAULT_MODELS.get(record["task"], _DEFAULT_TEXT_MODEL)
    if record["task"] == "pairs" and "long" in settings:
        settings["pair_encoding"] = "joint"
    return record | {
        "settings": settings,
        "command": _command_of_version_1(record),
        "model": _model_of_version_1(record | {"settings": settings}),
        "digests": dict.fromkeys(_files_of_version_1(record)),
    }


def _command_of_version_1(record: dict[str, Any]) -> str:
    if "tuning" in record.get("training", {}):
        return "tune"
    by_method = _COMMANDS_BY_METHOD.get(record["method"], "baseline")
    return _COMMANDS_BY_TASK.get(record["task"], by_method)


def _model_of_version_1(record: dict[str, Any]) -> dict[str, Any] | None:
    """Return the `model` entry that a version 1 `run.json` lacks, from its method and settings."""
    task = record["task"]
    settings = record["settings"]
    if task in ("vocabulary", "vectors"):
        return None
    runtime, kind, head = _parts_of_version_1(record)
    encoder = {
        "kind": kind,
        "input": _INPUT_SHAPES.get(task, "text"),
        "weights": settings.get("model") or settings.get("vectors"),
        "unicode_form": None,
        "word_splitting": "conll",
        "case_folding": "casefold",
        "hides_unseen_punctuation": False,
    }
    for name in (
        "prefix",
        "max_length",
        "long",
        "window_length",
        "context",
        "pooling",
        "pair_encoding",
    ):
        encoder[name] = settings.get(name)
    if "long" in settings:
        encoder["window_pooling"] = "mean"
    if record["method"] == "frozen":
        encoder["folder"] = "encoder"
    if settings.get("layers"):
        encoder["layers"] = settings["layers"].split(",")
    if settings.get("int8"):
        encoder["precision"] = "int8"
    rule = {name: settings.get(name) for name in ("beams", "max_output", "unanswerable")}
    if task == "tagging":
        rule["decode"] = settings.get("decode")
    return {
        "runtime": runtime,
        "encoder": encoder,
        "head": {"kind": head, "outputs": len(record.get("labels", ())) or None},
        "decision_rule": rule,
    }


def _parts_of_version_1(record: dict[str, Any]) -> tuple[str, str, str]:
    """Return a model's runtime, encoder and head, such as `("numpy", "tf-idf", "linear")`.

    They are inferred from `record`, the content of a `run.json` in format version 1.
    """
    task = record["task"]
    method = record["method"]
    settings = record["settings"]
    if method == "bert":
        return "torch", "transformer", "masked-word"
    if task == "pretraining":
        return "torch", method, "next-word"
    if method in ("copy", "overlap"):
        return "numpy", "rule", "none"
    if method in _LINEAR_METHODS:
        kind = "mean-vectors" if settings.get("vectors") else _SPARSE_ENCODERS.get(task, "tf-idf")
        return "numpy", kind, "crf" if method == "crf" else "linear"
    if method in ("ffn", "cnn", "bilstm"):
        return "torch", method, "crf" if task == "tagging" else "linear"
    if method == "ulmfit":
        return "torch", "awd-lstm", "linear"
    head = settings["head"] if settings.get("freeze") else "transformers"
    runtime = "onnx" if method == "onnx" else "torch"
    return runtime, "transformer", head


def _files_of_version_1(record: dict[str, Any]) -> list[str]:
    """Return the relative paths of the files that were saved with a version 1 `run.json`.

    `record` is the content of that file. It names subfolders, such as `encoder`, but not the files
    in them, so the usual files, such as `encoder/config.json`, are assumed.
    """
    scored = [split for split, metrics in record.get("metrics", {}).items() if metrics]
    encoder = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    inside = {
        "predictions": [f"predictions/{split}.jsonl" for split in scored],
        "encoder": [f"encoder/{name}" for name in encoder],
        "logs": ["logs/*/events.out.tfevents.*"],
    }
    return [path for name in record.get("files", []) for path in inside.get(name, [name])]
