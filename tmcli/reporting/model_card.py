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
from tmcli.runs.record import EXPORTED, Run
from tmcli.settings.fields import flag

_PIPELINES = {
    **dict.fromkeys(("classification", "multi-label", "pairs"), "text-classification"),
    "tagging": "token-classification",
    "questions": "question-answering",
    "text-to-text": "text-generation",
}
_STOCK_OPTIONS = {
    "classification": "",
    "multi-label": ", top_k=None",
    "pairs": "",
    "tagging": ', aggregation_strategy="simple"',
}
"""For the tasks for which `transformers` has a pipeline."""
_TEXT = "Ingrid Solberg flew to Norway."
_PAIRS = {"pairs": [_TEXT, "She took a plane."], "questions": ["Where did she fly?", _TEXT]}
_HERE = "# this folder, or its name on the Hub"
_PLACES = {
    "data", "corpus", "dev", "test", "model", "teacher", "vocab", "vectors", "unlabeled", "also",
}  # fmt: skip
_ALWAYS_SHOWN = {
    "model", "arch", "preset", "hidden", "regulariser", "lr", "batch_size", "steps", "schedule",
    "dropout", "max_length", "layers", "pooling", "seed", "split_seed", "int8", "beams",
}  # fmt: skip
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def has_card(run: Run) -> bool:
    return run.task in (*_PIPELINES, "pretraining")


def card(run: Run, files: list[str]) -> str:
    """It is made to be published, so it gives no folder of the machine that trained it."""
    settings = {key: _public(v) if key in _PLACES else v for key, v in run.settings.items()}
    data = _public(run.settings.get("corpus", run.data))
    run = run.model_copy(update={"data": data if isinstance(data, str) else ", ".join(data)})
    is_stock = "config.json" in files
    pipeline = _PIPELINES.get(run.task) or ("fill-mask" if is_stock else "text-generation")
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
            _usage(run, pipeline, is_stock),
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
    """JSON values are YAML values."""
    facts: dict[str, Any] = {
        "library_name": "transformers" if is_stock else "tmcli",
        "pipeline_tag": pipeline,
        "tags": ["tmcli", run.method],
    }
    if run.started_from and _is_on_hub(run.started_from):
        facts["base_model"] = run.started_from
    results = [
        {
            "task": {"type": pipeline},
            "dataset": {"name": run.data, "type": run.data, "split": split},
            "metrics": [{"type": key, "value": metrics[key]} for key in figures],
        }
        for split, metrics in run.metrics.items()
        if metrics and (figures := [k for k in main_figures(metrics) if metrics[k] is not None])
    ]
    # A refitted model has seen what those scores were measured on.
    if results and not run.refit:
        facts["model-index"] = [{"name": run.method, "results": results}]
    return "".join(["---\n", *(f"{key}: {json.dumps(v)}\n" for key, v in facts.items()), "---\n"])


def _usage(run: Run, pipeline: str, is_stock: bool) -> str:
    text = json.dumps(
        "The team won the [MASK]." if pipeline == "fill-mask" else _PAIRS.get(run.task, _TEXT)
    )
    lines = [
        "import tmcli",
        "",
        f'model = tmcli.load(".")  {_HERE}',
        f"print(model.predict([{text}]))",
    ]
    parts = ["## Use\n", _code(lines)]
    if is_stock and run.task in _STOCK_OPTIONS:
        if run.task in _PAIRS:
            text = json.dumps(dict(zip(("text", "text_pair"), _PAIRS[run.task], strict=True)))
        call = f'print(pipeline("{pipeline}", model="."{_STOCK_OPTIONS[run.task]})({text}))'
        parts += [
            "It is also an ordinary `transformers` model. That library treats long texts and "
            "tags in its own way, so its answers can differ.\n",
            _code(["from transformers import pipeline", "", call]),
        ]
    if run.method == EXPORTED:
        parts.append("This needs `onnxruntime`, and imports no torch.\n")
    return "\n".join(parts)


def _code(lines: list[str]) -> str:
    return "\n".join(["```python", *lines, "```\n"])
