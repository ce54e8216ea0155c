"""This module implements `tmcli calibrate`, which makes a model that abstains when in doubt."""

import shutil
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from tmcli.data.sources import local_path
from tmcli.errors import InputError, counted
from tmcli.experiments.run_writer import produce_run, record_of
from tmcli.inference.abstention.answers import has_answers
from tmcli.inference.abstention.fitting import fit_abstention
from tmcli.inference.abstention.metrics import abstention_metrics
from tmcli.inference.abstention.rule import with_abstention
from tmcli.inference.abstention.saving import save_abstention
from tmcli.inference.evaluation_data import evaluation_data, with_model_labels
from tmcli.inference.labelled_rows import LabelledRows
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Model
from tmcli.progress import log
from tmcli.runs.description import Abstention, ModelDescription
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.integrity import is_model_file
from tmcli.runs.record import PREDICTIONS_FOLDER, Run, read_json_lines, write_json_lines
from tmcli.runs.seen_texts import Seen, write_seen_with_calibration
from tmcli.settings.inference import EvaluateSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.production import DEFAULT_UNKNOWN_RATE, CalibrateSettings
from tmcli.settings.run_options import RunOptions
from tmcli.settings.tasks import PRETRAINING


def calibrate(settings: CalibrateSettings) -> Run:
    """Save a copy of a model that abstains, so that its accepted answers have a known precision."""
    if settings.output.resolve() == Path(settings.model).expanduser().resolve():
        raise InputError(f"{settings.output} is the model too, and would be lost. Give another -o.")
    destination = RunOptions.of(settings)
    check_output(destination)
    if settings.data:
        # This reports a mistyped data path before a model is downloaded.
        local_path(settings.data)
    info = _uncalibrated(ModelInfo.find(settings.model, settings.trust_remote_code))
    if settings.data:
        info, rows, origin = _rows_of_data(settings, info)
    else:
        rows, origin = _stored_rows(settings, info)
    # This machine might choose bf16 by default, and another could then not repeat the arithmetic.
    is_pinned = info.description.runtime == "torch" and settings.precision == "auto"
    loading = LoadSettings.of(settings, precision="fp32" if is_pinned else settings.precision)
    model = info.model(loading)
    wanted = Abstention(
        target_precision=settings.target_precision,
        confidence=settings.confidence,
        unknown_rate=_unknown_rate(settings, model),
    )
    labelled = rows.predicted_by(model)
    rule = fit_abstention(model.task, labelled, wanted, settings.per_class)
    run = record_of(info, "finetune").model_copy(
        update={"command": "calibrate", "variant": None, "calibration": origin}, deep=True
    )
    run.describe(_description(info, model, loading))

    def work(draft: Draft | None) -> None:
        if draft:
            draft.begin(run)
            _copy_model(info, model, draft.files)
            original = Seen.read(Path(info.name)) if info.run else Seen({})
            write_seen_with_calibration(draft.files, original, rows.inputs)
            save_abstention(draft.files, run, model.task, rule, labelled)
            _check_on_test(run, info, model, rule, Seen.read(draft.files))

    return produce_run(destination, run, work)


def _uncalibrated(info: ModelInfo) -> ModelInfo:
    """Return the model without any earlier rule for abstaining, if it can be given one."""
    if info.task == PRETRAINING or not has_answers(info.scorer):
        what = "tags each word by itself" if info.task == "tagging" else f"does {info.task}"
        raise InputError(
            f"calibrate takes a model of classes, label sets or entities, and this one {what}. "
            "`predict` and `serve` take it as it is."
        )
    description = info.description.model_copy(deep=True)
    description.decision_rule.abstention = None
    return replace(info, description=description)


def _rows_of_data(
    settings: CalibrateSettings, info: ModelInfo
) -> tuple[ModelInfo, LabelledRows, dict[str, Any]]:
    """Return the model, the rows of DATA that it has not seen, and a record of their origin."""
    reading = EvaluateSettings.of(settings)
    data = evaluation_data(reading, info, prefers_dev=True)
    data.dataset.announce()
    if data.overlap_kept:
        raise InputError(
            "The model was trained with --keep-overlap on some of these rows. Give other DATA."
        )
    examples = data.dataset.examples(data.split)
    fair = [example for example in examples if not example.is_chosen]
    if not fair:
        raise InputError(
            f"Every row of {settings.data} was chosen by `tmcli select`, and a promise needs "
            "typical texts. Label a batch from `tmcli select POOL --random`."
        )
    info, fair = with_model_labels(
        reading, info.for_pairs() if data.dataset.columns.pair else info, fair
    )
    origin = {
        "model": settings.model,
        "data": settings.data,
        "split": data.split,
        "trained_on": data.trained_on + len(data.of_seen_groups),
        "chosen": len(examples) - len(fair),
    }
    return info, LabelledRows.of(info.scorer, fair), origin


def _stored_rows(
    settings: CalibrateSettings, info: ModelInfo
) -> tuple[LabelledRows, dict[str, Any]]:
    """Return the dev or else the test rows that are stored with a run, and a record of which."""
    for split in [settings.split] if settings.split else ["dev", "test"]:
        if rows := LabelledRows.held_out(info, split):
            log.info(f"Rows     {counted(len(rows), f'{split} row')}, stored with the model")
            origin = {"model": settings.model, "data": None, "split": split}
            return rows, origin | {"trained_on": 0, "chosen": 0}
    raise InputError(
        f"{settings.model} keeps no {settings.split or 'held-out'} rows that are a fair sample of "
        "unseen texts. Give some as DATA, such as a labelled batch from `tmcli select POOL "
        "--random`."
    )


def _unknown_rate(settings: CalibrateSettings, model: Model) -> float:
    """Return --unknown-rate, which applies only where every ordinary text has a class."""
    thresholds = model.decision_rule.thresholds
    if model.task.gives_probabilities or (thresholds and thresholds.at_least_one):
        return DEFAULT_UNKNOWN_RATE if settings.unknown_rate is None else settings.unknown_rate
    if settings.unknown_rate:
        raise InputError(
            "For this model, an ordinary text may have no label or entity, so none is unknown. "
            "Leave out --unknown-rate."
        )
    return 0.0


def _description(info: ModelInfo, model: Model, loading: LoadSettings) -> ModelDescription:
    """Return the description of the model as it was run for calibration."""
    description = info.description.model_copy(deep=True) if info.run else model.describe()
    if loading.max_length:
        description.encoder.max_length = loading.max_length
    if description.runtime == "torch" and loading.precision != "auto":
        description.encoder.precision = loading.precision
    return description


def _copy_model(info: ModelInfo, model: Model, folder: Path) -> None:
    """Put the model's files into `folder`, with any dev and test predictions."""
    if not info.run:
        model.save(folder)
        return
    for name in filter(is_model_file, info.run.files):
        source = Path(info.name) / name
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / name)
    for split in ("dev", "test"):
        name = f"{PREDICTIONS_FOLDER}/{split}.jsonl"
        if records := read_json_lines(Path(info.name), name):
            write_json_lines(folder / name, records)


def _check_on_test(run: Run, info: ModelInfo, model: Model, rule: Abstention, seen: Seen) -> None:
    """Check the promise on the run's stored test rows, without those that calibrated it."""
    for metrics in filter(None, run.metrics.values()):
        for key in ("coverage", "answered_accuracy", "abstention"):
            metrics.pop(key, None)
    rows = LabelledRows.held_out(info, "test")
    is_fresh = ~seen.calibrated_on(rows.inputs)
    if is_fresh.any() and (test := run.metrics.get("test")):
        records = with_abstention(model.task, rule, rows.predicted_by(model))
        test |= abstention_metrics(model.task, list(compress(records, is_fresh)))
