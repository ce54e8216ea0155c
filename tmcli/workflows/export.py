"""`tmcli export`."""

import shutil
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from tmcli.errors import InputError, TrainingError, require_extra
from tmcli.experiments.run_writer import produce
from tmcli.inference.dev_texts import Sample, dev_sample
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import file_inputs
from tmcli.inference.onnx.runtime import import_runtime
from tmcli.methods.base import LogitModel, Model
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.progress import Stopwatch, log, summed_shares, track, without_bars
from tmcli.runs.description import ModelDescription
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import EXPORTED, SEEN_FILE, Run
from tmcli.settings.inference import ExportSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.run_options import RunOptions
from tmcli.settings.tasks import FIXED_OUTPUT_TASKS

_EXACT_INPUTS, _MOST_LOGIT_ERROR = 32, 0.02
_LEAST_AGREEMENT = 0.97


def export(settings: ExportSettings) -> Run:
    """Write a transformer as ONNX, and check that against the original."""
    import_runtime()
    for module in ("onnx", "onnxscript"):
        require_extra("onnx", module)
    if settings.output.resolve() == Path(settings.model).expanduser().resolve():
        raise InputError(f"{settings.output} is the model too, and would be lost. Give another -o.")
    destination = RunOptions.of(settings)
    check_output(destination)
    info = ModelInfo.find(settings.model, settings.trust_remote_code)
    info = info.for_pairs() if settings.pair_column else info
    if info.task not in FIXED_OUTPUT_TASKS or not info.is_transformer or info.is_exported:
        raise InputError(
            f"export takes a transformer that scores a text or its words, and this is "
            f"{info.run.method if info.run else 'a model'} for {info.task}. `predict` and "
            "`serve` take it as it is."
        )
    sample = _sample(settings, info)
    # On the CPU, as the export will be, so that their speeds compare.
    loading = LoadSettings(
        device="cpu", trust_remote_code=settings.trust_remote_code, max_length=settings.max_length
    )
    original = cast(TorchTransformer, info.model(loading))
    run, description = _record(settings, info, original), _description(settings, info, original)
    run.describe(description)

    def work(draft: Draft | None) -> None:
        if draft:
            draft.begin(run)
            run.export = _write_checked(draft.files, original, description, sample)
            if (seen := Path(info.name) / SEEN_FILE).is_file():
                shutil.copyfile(seen, draft.files / SEEN_FILE)

    return produce(destination, run, work)


def _sample(settings: ExportSettings, info: ModelInfo) -> Sample:
    if not settings.check_on:
        remedy = "Give texts on which to check the export: --check-on FILE."
        return dev_sample(info, settings.eval_size, remedy)
    rows = file_inputs(settings.check_on, settings, info).rows
    inputs = info.scorer.prepare_all(raw for raw, _ in islice(rows, settings.eval_size))
    if not any(inputs):
        raise InputError(f"{settings.check_on} holds no text. Give --check-on another file.")
    return Sample(inputs)


def _record(settings: ExportSettings, info: ModelInfo, original: TorchTransformer) -> Run:
    """It knows the original's data, so that `evaluate` cuts that alike. Scores are not its own."""
    task = original.task
    run = info.run or Run(
        task=task.name,
        method=EXPORTED,
        headline_metric=task.headline_metric,
        data="unknown data",
        splits={},
        labels=info.labels,
        requested={},
        settings={},
    )
    return run.model_copy(
        update={
            "method": EXPORTED,
            "variant": None,
            "command": "export",
            "started_from": settings.model,
            "settings": run.settings | asdict(original.encoder.options) | {"int8": settings.int8},
            "metrics": {"dev": None, "test": None},
            "timing": {"train_seconds": run.timing.get("train_seconds", 0.0)},
            "training": {},
        }
    )


def _description(
    settings: ExportSettings, info: ModelInfo, original: TorchTransformer
) -> ModelDescription:
    """Describe the export. It reads and answers as the original does, in another runtime."""
    description, first = original.describe(), info.description.encoder
    description.runtime = "onnx"
    description.encoder = description.encoder.model_copy(
        update={
            "weights": first.weights,
            "revision": first.revision,
            "folder": None,
            "precision": "int8" if settings.int8 else "fp32",
        }
    )
    return description


def _write_checked(
    folder: Path, original: TorchTransformer, description: ModelDescription, sample: Sample
) -> dict[str, Any]:
    from tmcli.inference.onnx.export import quantise, write_graphs
    from tmcli.inference.onnx.model import ExportedModel

    def opened() -> ExportedModel:
        rule = original.decision_rule
        return ExportedModel(folder, original.task, rule, original.options, layout, description)

    int8 = description.encoder.precision == "int8"
    theirs, before = _tried(original, sample)
    with track("Exporting") as show, without_bars(), summed_shares(told=False):
        show(None, "tracing")
        layout = write_graphs(original, folder)
        _require_same_logits(original, opened(), sample.inputs)
        if int8:
            show(None, "quantising")
            quantise(folder, layout)
    with summed_shares(told=False):
        ours, after = _tried(opened(), sample)
    agreement = float(np.mean([a == b for a, b in zip(theirs, ours, strict=True)]))
    if int8 and agreement < _LEAST_AGREEMENT:
        log.warning(
            f"The export answers {1 - agreement:.1%} of the texts otherwise than the original. "
            "If that costs too much, leave out --int8."
        )
    weights = sum(4 * p.numel() for network in original.networks() for p in network.parameters())
    return {
        "layout": asdict(layout),
        "n": len(sample.inputs),
        "agreement": agreement,
        "original": before | {"bytes": weights},
        "exported": after | {"bytes": sum(path.stat().st_size for path in folder.iterdir())},
    }


def _tried(model: Model, sample: Sample) -> tuple[list[Any], dict[str, Any]]:
    """Its answers, and its rate and score."""
    task = model.task
    with summed_shares(told=False):
        model.predict(sample.inputs[:2])
    with Stopwatch() as watch:
        answers = [*map(task.answer, model.predict(sample.inputs))]
    score = sample.gold and task.score(sample.gold, answers)[task.headline_metric]
    return answers, {"texts_per_second": len(answers) / watch.seconds, task.headline_metric: score}


def _require_same_logits(original: LogitModel, exported: LogitModel, inputs: list[Any]) -> None:
    """Before any rounding. From the shortest text to the longest, as a trace may fix a length."""
    ordered = sorted(inputs, key=len, reverse=True)
    tried = ordered[:: -(-len(ordered) // _EXACT_INPUTS)]
    theirs, ours = (np.concatenate(model.logits(tried)) for model in (original, exported))
    error = np.abs(theirs - ours).max(initial=0)
    if not error <= _MOST_LOGIT_ERROR * max(1, np.abs(theirs).max(initial=0)):
        raise TrainingError(
            f"The export's logits differ from the original's by up to {error:.3g}, so nothing was "
            "written. Serve the run as it is, or `tmcli distill` it into a BERT."
        )
