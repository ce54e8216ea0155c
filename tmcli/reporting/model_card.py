"""This module writes a run's model card, the README that the Hugging Face Hub shows."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from tmcli.data.formats.hub import HUB_NAMES
from tmcli.errors import listed
from tmcli.reporting.tables.metrics import metric_names
from tmcli.reporting.tables.production import calibration_tables
from tmcli.reporting.tables.runs import findings_tables, run_summary
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.description import HF_HEAD, MASKED_WORD, NEXT_WORD, NO_HEAD, ModelDescription
from tmcli.runs.record import Run
from tmcli.settings.fields import flag
from tmcli.settings.tasks import TASKS

_PIPELINE_ARGUMENTS = {"label-set": ", top_k=None", "tags": ', aggregation_strategy="simple"'}
"""This maps a kind of target to extra arguments for a model card's `pipeline(...)` example.

They make `transformers` return every label's score, or whole entities instead of tokens.
"""
_EXAMPLE_TEXT = "Ingrid Solberg flew to Norway."
_EXAMPLE_PAIR = [_EXAMPLE_TEXT, "She took a plane."]
_EXAMPLE_QUESTION = ["Where did she fly?", _EXAMPLE_TEXT]
_LANGUAGE_MODEL_TASKS = {
    MASKED_WORD: "fill-mask",
    NEXT_WORD: "text-generation",
    NO_HEAD: "feature-extraction",
}
_PATH_SETTINGS = {
    "data", "corpus", "dev", "test", "model", "teacher", "vocab", "vectors", "unlabeled", "also",
    "classes", "add", "probe",
}  # fmt: skip
_ALWAYS_SHOWN = {
    "model", "arch", "preset", "hidden", "regulariser", "lr", "batch_size", "steps", "schedule",
    "dropout", "max_length", "layers", "pooling", "seed", "split_seed", "int8", "beams", "prefix",
}  # fmt: skip
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def card(run: Run, model: ModelDescription) -> str:
    """Return a run's model card in Markdown, with its usage, scores, data and settings.

    The card is meant to be published, so local paths are reduced to their file names.
    """
    settings = {
        key: _without_folders(value) if key in _PATH_SETTINGS else value
        for key, value in run.settings.items()
    }
    data = _without_folders(run.settings.get("corpus", run.data))
    run = run.model_copy(update={"data": data if isinstance(data, str) else ", ".join(data)})
    is_hf_model = model.runtime == "torch" and model.head.kind in (HF_HEAD, MASKED_WORD)
    pipeline = (
        TASKS[run.task].hub_task if run.task in TASKS else _LANGUAGE_MODEL_TASKS[model.head.kind]
    )
    about = [f"This is a {run.task} model, made with tmcli. Its whole record is in run.json."]
    if run.started_from:
        about.append(f"It started from {_without_folders(run.started_from)}.")
    if run.labels:
        about.append(f"Its labels are {listed(run.labels, 100)}.")
    split_rows = [[name, f"{split.size:,}"] for name, split in run.splits.items()]
    setting_rows = [
        [flag(key), value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
        for key, value in settings.items()
        if key in run.requested or (key in _ALWAYS_SHOWN and value is not None)
    ]
    tables = []
    if scores := run_summary(run):
        tables.append(scores if run.command == "export" else replace(scores, title="Scores"))
    tables += calibration_tables(run)[-1:]
    tables += [
        TextTable("Data", ["Split", "Size"], split_rows, notes=[f"From {run.data}."]),
        *findings_tables([finding.summary for finding in run.findings]),
        TextTable("Settings", ["Option", "Value"], setting_rows, text_columns=2),
    ]
    introduction = TextTable(f"{run.method} on {run.data}", [], [], notes=about).markdown()
    return "\n".join(
        [
            _front_matter(run, pipeline, is_hf_model),
            # Dropping one # makes the introduction's heading the title of the card.
            introduction.removeprefix("#"),
            _usage(run, model, pipeline, is_hf_model),
            *(table.markdown() for table in tables),
        ]
    )


def _without_folders(value: Any) -> Any:
    """Replace each local path in a setting's value with its file name. Hub names stay whole."""
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, str) and not _is_on_hub(value):
        return Path(value).name
    return value


def _is_on_hub(name: str) -> bool:
    """Return whether `name` refers to a model or a data set on the Hugging Face Hub.

    `owner/model` could also be a relative path, so it counts only if the Hub's cache has it.
    """
    if name.startswith("hf:"):
        return True
    if not _HUB_NAME.fullmatch(name) or Path(name).exists():
        return False
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}").is_dir()


def _front_matter(run: Run, pipeline: str, is_hf_model: bool) -> str:
    """Return the model card's YAML metadata, in the schema that the Hugging Face Hub reads.

    `pipeline` is the Hub's name for the task, such as `text-classification`. `is_hf_model` says
    whether `transformers` can load the model without tmcli.
    """
    from huggingface_hub import EvalResult, ModelCardData

    results = [
        EvalResult(
            task_type=pipeline,
            dataset_type=_dataset_id(run.data),
            dataset_name=run.data,
            dataset_split=split,
            metric_type=name,
            metric_value=metrics[name],
        )
        for split, metrics in run.metrics.items()
        # A refitted model was trained on the examples on which these scores were measured.
        if metrics and not run.refit
        for name in metric_names(metrics)
        if metrics[name] is not None
    ]
    data = ModelCardData(
        library_name="transformers" if is_hf_model else "tmcli",
        pipeline_tag=pipeline,
        tags=["tmcli", run.method],
        base_model=run.started_from if run.started_from and _is_on_hub(run.started_from) else None,
        model_name=run.method,
        eval_results=results or None,
    )
    return f"---\n{data.to_yaml()}\n---\n"


def _dataset_id(data: str) -> str:
    """Return a data set's name in the form of a Hub id, which is all that the Hub accepts."""
    name = HUB_NAMES.get(data, data)
    if on_hub := _HUB_NAME.match(name.removeprefix("hf:")):
        return on_hub[0]
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-") or "unknown"


def _usage(run: Run, model: ModelDescription, pipeline: str, is_hf_model: bool) -> str:
    """Return the model card's section with Python code that loads the model and predicts with it.

    `is_hf_model` says whether `transformers` can load the model too. `pipeline` is that library's
    name for the task, such as `text-classification`.
    """
    task = TASKS.get(run.task)
    if task is None and model.head.kind == NO_HEAD:
        command = (
            "finetune DATA --model ."
            if model.encoder.is_transformer
            else "baseline DATA --method bilstm --vectors ."
        )
        return f"## Use\n\nThis is an encoder to build on, as in `tmcli {command} -o DIR`.\n"
    is_pair = model.encoder.input == "pair"
    example: str | list[str] = _EXAMPLE_TEXT
    if model.head.kind == MASKED_WORD:
        example = "The team won the [MASK]."
    elif is_pair:
        example = _EXAMPLE_QUESTION if task and task.target == "span" else _EXAMPLE_PAIR
    text = json.dumps(example)
    lines = [
        "import tmcli",
        "",
        'model = tmcli.load(".")  # this folder, or its name on the Hub',
        f"print(model.predict([{text}]))",
    ]
    parts = ["## Use\n", _python_block(lines)]
    # `transformers` would not abstain, and so would not keep a calibrated model's promise.
    if is_hf_model and task and task.has_fixed_outputs and not run.abstention:
        if model.encoder.prefix and not is_pair:
            text = json.dumps(model.encoder.prefix + _EXAMPLE_TEXT)
        if is_pair:
            text = json.dumps(dict(zip(("text", "text_pair"), _EXAMPLE_PAIR, strict=True)))
        arguments = _PIPELINE_ARGUMENTS.get(task.target, "")
        call = f'print(pipeline("{pipeline}", model="."{arguments})({text}))'
        parts += [
            "It is also an ordinary `transformers` model. That library treats long texts and "
            "tags in its own way, so its answers can differ.\n",
            _python_block(["from transformers import pipeline", "", call]),
        ]
    if model.runtime == "onnx":
        parts.append("This needs `onnxruntime`, and imports no torch.\n")
    return "\n".join(parts)


def _python_block(lines: list[str]) -> str:
    return "\n".join(["```python", *lines, "```\n"])
