"""A run's model card: the README that the Hugging Face Hub shows."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from tmcli.errors import listed
from tmcli.reporting.tables.metrics import main_figures
from tmcli.reporting.tables.runs import findings_tables, run_summary
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.description import HF_HEAD, MASKED_WORD, NEXT_WORD, ModelDescription
from tmcli.runs.record import Run
from tmcli.settings.fields import flag
from tmcli.settings.tasks import TASKS

_PIPELINE_ARGUMENTS = {"label-set": ", top_k=None", "tags": ', aggregation_strategy="simple"'}
"""`transformers.pipeline` needs these to give the whole answer for a kind of target."""
_TEXT = "Ingrid Solberg flew to Norway."
_PAIR = [_TEXT, "She took a plane."]
_QUESTION = ["Where did she fly?", _TEXT]
_LANGUAGE_MODEL_TASKS = {MASKED_WORD: "fill-mask", NEXT_WORD: "text-generation"}
_HERE = "# this folder, or its name on the Hub"
_PLACES = {
    "data", "corpus", "dev", "test", "model", "teacher", "vocab", "vectors", "unlabeled", "also",
}  # fmt: skip
_ALWAYS_SHOWN = {
    "model", "arch", "preset", "hidden", "regulariser", "lr", "batch_size", "steps", "schedule",
    "dropout", "max_length", "layers", "pooling", "seed", "split_seed", "int8", "beams",
}  # fmt: skip
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def card(run: Run, model: ModelDescription) -> str:
    """It is made to be published, so it gives no folder of the machine that trained it."""
    settings = {key: _public(v) if key in _PLACES else v for key, v in run.settings.items()}
    data = _public(run.settings.get("corpus", run.data))
    run = run.model_copy(update={"data": data if isinstance(data, str) else ", ".join(data)})
    is_stock = model.runtime == "torch" and model.head.kind in (HF_HEAD, MASKED_WORD)
    pipeline = _LANGUAGE_MODEL_TASKS.get(model.head.kind) or TASKS[run.task].hub_task
    about = [f"A {run.task} model, made with tmcli. Its whole record is in run.json."]
    if run.started_from:
        about.append(f"It started from {_public(run.started_from)}.")
    if run.labels:
        about.append(f"Its labels are {listed(run.labels, 100)}.")
    sizes = [[name, f"{split.size:,}"] for name, split in run.splits.items()]
    chosen = [
        [flag(key), value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
        for key, value in settings.items()
        if key in run.requested or (key in _ALWAYS_SHOWN and value is not None)
    ]
    scores = run_summary(run)
    tables = [
        replace(scores, title="Scores") if scores and not run.export else scores,
        TextTable("Data", ["Split", "Size"], sizes, notes=[f"From {run.data}."]),
        *findings_tables([finding.summary for finding in run.findings]),
        TextTable("Settings", ["Option", "Value"], chosen, 2),
    ]
    return "\n".join(
        [
            _front_matter(run, pipeline, is_stock),
            TextTable(f"{run.method} on {run.data}", [], [], notes=about).markdown()[1:],
            _usage(run, model, pipeline, is_stock),
            *(table.markdown() for table in tables if table),
        ]
    )


def _public(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_public, value)]
    if isinstance(value, dict):
        return {key: _public(inner) for key, inner in value.items()}
    return Path(value).name if isinstance(value, str) and not _is_on_hub(value) else value


def _is_on_hub(name: str) -> bool:
    """A name is told from a relative path by its having been fetched."""
    if name.startswith("hf:"):
        return True
    if not _HUB_NAME.fullmatch(name) or Path(name).exists():
        return False
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}").is_dir()


def _front_matter(run: Run, pipeline: str, is_stock: bool) -> str:
    """Return the card's metadata, in the schema that the Hub reads."""
    from huggingface_hub import EvalResult, ModelCardData

    results = [
        EvalResult(
            task_type=pipeline,
            dataset_type=run.data,
            dataset_name=run.data,
            dataset_split=split,
            metric_type=name,
            metric_value=metrics[name],
        )
        for split, metrics in run.metrics.items()
        # A refitted model has seen what those scores were measured on.
        if metrics and not run.refit
        for name in main_figures(metrics)
        if metrics[name] is not None
    ]
    data = ModelCardData(
        library_name="transformers" if is_stock else "tmcli",
        pipeline_tag=pipeline,
        tags=["tmcli", run.method],
        base_model=run.started_from if run.started_from and _is_on_hub(run.started_from) else None,
        model_name=run.method,
        eval_results=results or None,
    )
    return f"---\n{data.to_yaml()}\n---\n"


def _usage(run: Run, model: ModelDescription, pipeline: str, is_stock: bool) -> str:
    is_pair, task = model.encoder.input == "pair", TASKS.get(run.task)
    example: str | list[str] = _TEXT
    if model.head.kind == MASKED_WORD:
        example = "The team won the [MASK]."
    elif is_pair:
        example = _QUESTION if task and task.target == "span" else _PAIR
    text = json.dumps(example)
    lines = [
        "import tmcli",
        "",
        f'model = tmcli.load(".")  {_HERE}',
        f"print(model.predict([{text}]))",
    ]
    parts = ["## Use\n", _code(lines)]
    if is_stock and task and task.has_fixed_outputs:
        if is_pair:
            text = json.dumps(dict(zip(("text", "text_pair"), _PAIR, strict=True)))
        arguments = _PIPELINE_ARGUMENTS.get(task.target, "")
        call = f'print(pipeline("{pipeline}", model="."{arguments})({text}))'
        parts += [
            "It is also an ordinary `transformers` model. That library treats long texts and "
            "tags in its own way, so its answers can differ.\n",
            _code(["from transformers import pipeline", "", call]),
        ]
    if model.runtime == "onnx":
        parts.append("This needs `onnxruntime`, and imports no torch.\n")
    return "\n".join(parts)


def _code(lines: list[str]) -> str:
    return "\n".join(["```python", *lines, "```\n"])
