"""This module implements `tmcli export`, which converts a transformer to ONNX."""

import math
import shutil
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from tmcli.errors import InputError, TrainingError, require_extra
from tmcli.experiments.run_writer import produce_run, record_of
from tmcli.inference.abstention.fitting import fit_abstention
from tmcli.inference.abstention.saving import save_abstention
from tmcli.inference.dev_texts import Sample, dev_sample
from tmcli.inference.labelled_rows import LabelledRows
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import file_inputs
from tmcli.inference.onnx.model import ExportedModel, ExportLayout
from tmcli.inference.onnx.runtime import import_runtime
from tmcli.methods.base import LogitModel, Model
from tmcli.methods.class_names import readable
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.progress import Stopwatch, log, summed_shares, track, without_bars
from tmcli.runs.description import ModelDescription
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import CALIBRATION_FILE, EXPORTED, SEEN_FILE, Run
from tmcli.settings.inference import ExportSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.run_options import RunOptions
from tmcli.settings.tasks import FIXED_OUTPUT_TASKS

# The logits of the export and of the original are compared on at most this many inputs.
_LOGIT_CHECK_INPUTS = 32
# The logits may differ by this share of the largest absolute logit, or of 1 if that is larger.
_MAX_LOGIT_ERROR = 0.02
# An int8 export gets a warning if a smaller share of its answers matches the original's.
_MIN_AGREEMENT = 0.97


def export(settings: ExportSettings) -> Run:
    """Save a transformer as ONNX, and compare the ONNX model's predictions with PyTorch's."""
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
            f"a {info.run.method if info.run else 'Hub'} model for {info.task}. `predict` and "
            "`serve` take it as it is."
        )
    sample = _sample(settings, info)
    calibration_rows = _calibration_rows(info)
    # The original runs on the CPU and in fp32, as the export will, so that they can be compared. A
    # calibrated model keeps the precision of its promise.
    loading = LoadSettings(
        device="cpu",
        precision="auto" if info.abstention else "fp32",
        trust_remote_code=settings.trust_remote_code,
        max_length=settings.max_length,
    )
    original = cast(TorchTransformer, info.model(loading))
    run = _record(settings, info, original)
    description = _description(settings, info, original)
    run.describe(description)

    def work(draft: Draft | None) -> None:
        if draft:
            draft.begin(run)
            run.export = _write_checked(draft.files, original, description, sample)
            if info.abstention:
                layout = ExportLayout(**run.export["layout"])
                exported = _load_export(draft.files, original, layout, description)
                labelled = calibration_rows.predicted_by(exported)
                per_class = info.abstention.by_class is not None
                rule = fit_abstention(original.task, labelled, info.abstention, per_class)
                save_abstention(draft.files, run, original.task, rule, labelled)
            if (seen := Path(info.name) / SEEN_FILE).is_file():
                shutil.copyfile(seen, draft.files / SEEN_FILE)

    return produce_run(destination, run, work)


def _calibration_rows(info: ModelInfo) -> LabelledRows:
    """Return the rows on which a model that abstains was calibrated, or else no rows.

    An export computes slightly different scores, so its promise must be measured again.
    """
    rows = LabelledRows.stored(info, CALIBRATION_FILE) if info.abstention else LabelledRows([], [])
    if info.abstention and not rows:
        raise InputError(
            f"{info.name} lacks {CALIBRATION_FILE}, so its export cannot be calibrated again. "
            "Export the original model, and then run `tmcli calibrate` on the export."
        )
    return rows


def _sample(settings: ExportSettings, info: ModelInfo) -> Sample:
    """Return the texts on which the ONNX and PyTorch models are compared.

    They come from --check-on, or else from the dev texts that were saved with the trained model.
    """
    run = info.run
    is_unscored = run is not None and not any(run.metrics.values())
    if not settings.check_on and is_unscored and (stored := _calibration_rows(info)):
        return Sample(info.scorer.prepare_all(stored.inputs[: settings.eval_size]))
    if not settings.check_on and is_unscored and info.labels and info.scorer.input_shape == "text":
        # Such a model keeps no texts. Its labels, joined in growing numbers, give several lengths.
        names = [readable(label) for label in info.labels]
        texts = [*names, *(" ".join(names * count) for count in (1, 2, 5))]
        return Sample(info.scorer.prepare_all(texts))
    if not settings.check_on:
        remedy = "Give texts on which to check the export: --check-on FILE."
        return dev_sample(info, settings.eval_size, remedy)
    rows = file_inputs(settings.check_on, settings, info).rows
    inputs = info.scorer.prepare_all(row.raw for row in islice(rows, settings.eval_size))
    if not any(inputs):
        raise InputError(f"{settings.check_on} holds no text. Give --check-on another file.")
    return Sample(inputs)


def _record(settings: ExportSettings, info: ModelInfo, original: TorchTransformer) -> Run:
    """Return the contents of the ONNX model's `run.json`, which says how the model was trained.

    They are copied from the PyTorch model's, without the scores. The data settings are kept, so
    that `tmcli evaluate` makes the same splits for both models.
    """
    run = record_of(info, EXPORTED)
    return run.model_copy(
        update={
            "method": EXPORTED,
            "variant": None,
            "command": "export",
            "started_from": settings.model,
            "settings": run.settings | asdict(original.encoder.options) | {"int8": settings.int8},
            "metrics": {"dev": None, "test": None},
            "out_of_fold": None,
            "timing": {"train_seconds": run.timing.get("train_seconds", 0.0)},
            "training": {},
        }
    )


def _description(
    settings: ExportSettings, info: ModelInfo, original: TorchTransformer
) -> ModelDescription:
    """Return the metadata needed to load the ONNX export of the PyTorch model `original`."""
    description = original.describe()
    source = info.description.encoder
    description.runtime = "onnx"
    description.encoder = description.encoder.model_copy(
        update={
            "weights": source.weights,
            "revision": source.revision,
            "folder": None,
            "precision": "int8" if settings.int8 else "fp32",
        }
    )
    return description


def _write_checked(
    folder: Path, original: TorchTransformer, description: ModelDescription, sample: Sample
) -> dict[str, Any]:
    """Write the ONNX files to the folder, and verify that their logits match the PyTorch model's.

    Return a dictionary. Its `layout` is the `ExportLayout` of the written files, `n` is the size
    of `sample`, and `agreement` is the fraction of `sample` on which both models predict the same.
    `original` and `exported` each hold one model's speed, score and size in bytes.
    """
    from tmcli.inference.onnx.export import quantise, write_graphs

    int8 = description.encoder.precision == "int8"
    original_answers, before = _measure(original, sample)
    with track("Exporting") as show, without_bars(), summed_shares(warn=False):
        show(None, "tracing")
        layout = write_graphs(original, folder)
        exported = _load_export(folder, original, layout, description)
        _require_same_logits(original, exported, sample.inputs)
        if int8:
            show(None, "quantising")
            quantise(folder, layout)
            exported = _load_export(folder, original, layout, description)
    with summed_shares(warn=False):
        exported_answers, after = _measure(exported, sample)
    answer_pairs = zip(original_answers, exported_answers, strict=True)
    agreement = float(
        np.mean([original.task.same_answer(a, b, original.decision_rule) for a, b in answer_pairs])
    )
    if int8 and agreement < _MIN_AGREEMENT:
        log.warning(
            f"The export answers {1 - agreement:.1%} of the texts differently from the original. "
            "If that costs too much, leave out --int8."
        )
    # An fp32 weight takes 4 bytes.
    original_bytes = sum(
        4 * p.numel() for network in original.networks() for p in network.parameters()
    )
    return {
        "layout": asdict(layout),
        "n": len(sample.inputs),
        "split": sample.split,
        "agreement": agreement,
        "original": before
        | {"bytes": original_bytes, "precision": original.describe().encoder.precision},
        "exported": after | {"bytes": sum(path.stat().st_size for path in folder.iterdir())},
    }


def _load_export(
    folder: Path, original: TorchTransformer, layout: ExportLayout, description: ModelDescription
) -> ExportedModel:
    rule = original.decision_rule
    return ExportedModel(folder, original.task, rule, original.options, layout, description)


def _measure(model: Model, sample: Sample) -> tuple[list[Any], dict[str, Any]]:
    """Return a model's predictions for the sample, and a dictionary of its speed and main score."""
    task = model.task
    # A short warm-up keeps one-off costs out of the timing.
    with summed_shares(warn=False):
        model.predict(sample.inputs[:2])
    with Stopwatch() as watch:
        answers = [task.answer(prediction) for prediction in model.predict(sample.inputs)]
    score = task.score(sample.gold, answers)[task.headline_metric] if sample.gold else None
    return answers, {"texts_per_second": len(answers) / watch.seconds, task.headline_metric: score}


def _require_same_logits(original: LogitModel, exported: LogitModel, inputs: list[Any]) -> None:
    """Raise a `TrainingError` unless the fp32 ONNX model's logits are close to PyTorch's.

    Inputs of many lengths are compared, because tracing can hard-code one sequence length.
    """
    ordered = sorted(inputs, key=len, reverse=True)
    checked = ordered[:: math.ceil(len(ordered) / _LOGIT_CHECK_INPUTS)]
    expected = np.concatenate(original.logits(checked))
    actual = np.concatenate(exported.logits(checked))
    error = np.abs(expected - actual).max(initial=0)
    # The negated comparison also rejects NaN.
    if not error <= _MAX_LOGIT_ERROR * max(1, np.abs(expected).max(initial=0)):
        raise TrainingError(
            f"The export's logits differ from the original's by up to {error:.3g}, so nothing was "
            "written. Serve the run as it is, or `tmcli distill` it into a BERT."
        )
