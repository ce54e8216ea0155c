"""This module trains a model with any supervised method, scores it and saves it in a folder."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tmcli.data.dataset import Dataset, fingerprint
from tmcli.data.examples import Example
from tmcli.data.leakage.clusters import unit_names, units_of
from tmcli.data.load import load_dataset
from tmcli.data.splits.few_labels import CROSS_VALIDATION
from tmcli.data.splits.make_splits import all_labelled_examples
from tmcli.experiments.contamination import earlier_runs, without_seen
from tmcli.experiments.experiment import (
    SCORED_SPLITS,
    Experiment,
    check_held_out_labels,
    subsampled,
)
from tmcli.experiments.run_writer import produce_run
from tmcli.methods.base import Fitted, Job, Learner, LogitModel, Model
from tmcli.progress import Stopwatch, in_split, log, noted_shares, share_of_texts
from tmcli.reporting.tables.training_notes import cut_short_note
from tmcli.runs.folder import Draft, stage_checkpoint
from tmcli.runs.record import (
    HISTORY_FILE,
    PREDICTIONS_FOLDER,
    Run,
    RunFinding,
    SplitRecord,
    write_json_lines,
)
from tmcli.runs.seen_texts import write_seen
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import flag
from tmcli.settings.method_options import FinetuneOptions
from tmcli.settings.methods import FinetuneSettings, SupervisedSettings
from tmcli.tasks.base import Record, Task, score_predictions, with_interval

if TYPE_CHECKING:
    from tmcli.experiments.forgetting import Forgetting

# A refit takes these fields of `Run` from the run that was scored on held-out data.
_RESULT_FIELDS = (
    "metrics",
    "out_of_fold",
    "timing",
    "training",
    "temperature",
    "calibrated",
    "thresholds",
    "started_from",
)


def prepare_experiment(
    name: str, settings: SupervisedSettings, whole: Dataset | None = None
) -> Experiment:
    """Load the data, log how it was read and split, and return the experiment for method `name`.

    If the data set is loaded already, it can be passed as `whole`.
    """
    whole = whole or load_dataset(settings.data, ReadSettings.of(settings))
    whole = without_seen(whole, earlier_runs(settings), settings.keep_overlap)
    dataset = subsampled(whole, settings)
    if dataset.splits:
        dataset.announce()
    experiment = Experiment(name, settings, whole, dataset)
    for remark in experiment.job.task.remarks(dataset.examples("test")):
        log.info(f"Words    {remark}")
    check_held_out_labels(dataset, experiment.job.labels)
    return experiment


def run_experiment(
    experiment: Experiment, earlier: Run | None = None, request: Run | None = None
) -> Run:
    """Train a model, score it on dev and test, save it, and return the content of its `run.json`.

    `request` is the initial `run.json`, with settings but no results. By default it is built from
    `experiment`.

    To add --refit (retraining on all splits) to a finished experiment, pass that experiment's
    `run.json` as `earlier`. Its scores are then copied, and only the retraining is done.
    """
    run = request or experiment.request()

    def work(draft: Draft | None) -> None:
        if earlier:
            for key in _RESULT_FIELDS:
                setattr(run, key, getattr(earlier, key))
            run.settings = earlier.settings | {"refit": True}
        train_into(draft, run, experiment, refit_only=earlier is not None)

    return produce_run(experiment.settings, run, work)


def train_into(
    draft: Draft | None, run: Run, experiment: Experiment, refit_only: bool = False, stage: str = ""
) -> None:
    """Train a model, save it in the staging folder `draft`, and store its results in `run`.

    `run` is the content of `run.json`. Nothing is saved if `draft` is None. With `refit_only`,
    `run` has its scores already, and only the final model of --refit is trained, on all splits.
    `stage` is a suffix for the checkpoint's file name, to keep several trainings' files apart.
    """
    with noted_shares() as shares:
        model = _train(draft, run, experiment, refit_only, stage)
    run.findings = run.findings + [
        RunFinding(kind="model_input", summary=share_of_texts(count, total, problem))
        for problem, (count, total) in shares.items()
    ]
    run.describe(model.describe())
    if draft:
        model.save(draft.files)
        _write_seen(draft.files, experiment)


def _train(
    draft: Draft | None, run: Run, experiment: Experiment, refit_only: bool, stage: str
) -> Model:
    """Train a model, score it, and return it.

    With --refit, a second model is then trained on all splits and returned instead. With
    `refit_only`, only that second model is trained.

    The results are stored in `run`, the content of `run.json`. Checkpoints go into the staging
    folder `draft`, if there is one, with `stage` as a suffix of their file name.
    """
    method = None if refit_only else experiment.method()
    forgetting = _forgetting_tracker(experiment, method) if method else None
    if method and "precision" in method.resolved:
        # The default depends on the machine, and --resume may run on another one.
        run.settings["precision"] = method.resolved["precision"]
    checkpoint = draft.begin(run) if draft else None
    if stage:
        checkpoint = stage_checkpoint(checkpoint, stage)
    if method:
        with Stopwatch() as watch:
            fitted = method.fit(checkpoint)
        run.timing["train_seconds"] = fitted.seconds or watch.seconds
        run.settings |= method.resolved
        run.started_from = method.resolved.get("model")
        run.training = fitted.facts | {"chosen": fitted.chosen}
        if forgetting:
            run.training["forgetting"] = forgetting.measure(fitted.model)
        _warn_if_cut_short(run)
        _score(experiment, fitted, run, draft)
        model = fitted.model
    if experiment.settings.refit:
        model = _refit(experiment, experiment.refit_job(), run, checkpoint)
    return model


def _warn_if_cut_short(run: Run) -> None:
    """Warn, and record in `run`, if the user's limit left under half of the default steps."""
    default_steps = run.training.get("default_steps", 0)
    limits = [flag(name) for name in ("max_time", "epochs", "steps") if name in run.requested]
    if limits and run.command != "tune" and 2 * run.training.get("steps", 0) < default_steps:
        run.training["cut_short_by"] = " and ".join(limits)
        log.warning(cut_short_note(run))


def _write_seen(folder: Path, experiment: Experiment) -> None:
    """Save hashes of the model's training texts and of each split's rows in `folder`.

    Later commands use the hashes to avoid scoring the model on texts that it trained on.
    """
    job = experiment.job
    whole = experiment.whole
    splits = {name: split.examples for name, split in whole.splits.items()}
    train = experiment.dataset.examples("train")
    held_out = []
    if experiment.settings.refit:
        train = all_labelled_examples(whole).examples
    elif not experiment.settings.keep_overlap:
        held_out = [*whole.examples("dev"), *whole.examples("test")]
    unlabeled_texts = (item if isinstance(item, str) else " ".join(item) for item in job.unlabeled)
    auxiliary_examples = [example for auxiliary in job.also for example in auxiliary.job.train]
    write_seen(
        folder,
        train,
        earlier_runs(experiment.settings),
        unlabeled_texts,
        auxiliary_examples,
        splits=splits,
        held_out=held_out,
    )


def _forgetting_tracker(experiment: Experiment, method: Learner) -> "Forgetting | None":
    """Score the starting model on its earlier task, to measure later how much it forgets.

    Return the `Forgetting` that holds the score, or None unless --track-forgetting is given.
    """
    if not FinetuneOptions.of(experiment.settings).track_forgetting:
        return None
    from tmcli.experiments.forgetting import Forgetting

    return Forgetting(
        method.resolved["model"], experiment.dataset, cast(FinetuneSettings, experiment.settings)
    )


def _score(experiment: Experiment, fitted: Fitted, run: Run, draft: Draft | None) -> None:
    """Calibrate the trained model, score it on dev and test, and store the scores in `run`.

    If there is a staging folder `draft`, the predictions and the training history are saved there.
    """
    job = experiment.job
    dataset = experiment.dataset
    examples_by_split = {
        split: dataset.examples(split) for split in SCORED_SPLITS if split in dataset.splits
    }
    predictions_by_split = {}
    if validated := _validation_predictions(job, fitted):
        run.selection_split = dataset.selection_split
        predictions_by_split[dataset.selection_split] = _calibrate(
            job, fitted.model, validated, run
        )
    if examples := _stand_ins_for_dev(experiment, is_cross_validated=bool(validated)):
        run.out_of_fold = SplitRecord(size=len(examples), fingerprint=fingerprint(examples))
        examples_by_split = {"dev": examples} | examples_by_split
        if validated:
            predictions_by_split["dev"] = predictions_by_split[CROSS_VALIDATION]
    thresholds = fitted.model.decision_rule.thresholds
    run.thresholds = asdict(thresholds) if thresholds else None
    for split, examples in examples_by_split.items():
        if split not in predictions_by_split:
            with Stopwatch() as watch, in_split(split):
                predictions_by_split[split] = _predict(fitted.model, examples)
            run.timing[f"{split}_seconds"] = watch.seconds
        predictions = predictions_by_split[split]
        metrics = score_predictions(job.task, examples, predictions)
        answers = [job.task.answer(prediction) for prediction in predictions]
        run.metrics[split] = with_interval(job.task, examples, answers, metrics)
        if draft:
            records = _prediction_records(job.task, examples, predictions)
            write_json_lines(draft.files / PREDICTIONS_FOLDER / f"{split}.jsonl", records)
    if draft:
        write_json_lines(draft.files / HISTORY_FILE, fitted.history)


def _validation_predictions(job: Job, fitted: Fitted) -> list[Any]:
    """Return the predictions for `job.validation`, or none if the method was not validated."""
    if fitted.selection_predictions:
        return fitted.selection_predictions
    with in_split("validation"):
        return _predict(fitted.model, job.selection) if job.selection else []


def _stand_ins_for_dev(experiment: Experiment, is_cross_validated: bool) -> list[Example]:
    """Return the training examples, fold by fold, if they can take the place of a dev split.

    They can if the method was cross-validated on them, or if it never saw their labels.
    """
    is_fair = is_cross_validated or not experiment.spec.needs_labels
    if "dev" in experiment.dataset.splits or not is_fair:
        return []
    return [example for _, held_out in experiment.folds for example in held_out]


def _calibrate(job: Job, model: Model, predictions: list[Any], run: Run) -> list[Any]:
    """Fit the model's temperature and decision thresholds to its validation `predictions`.

    `model` and `run` are changed in place, and `run` also gets the validation score. Return the
    calibrated predictions.
    """
    gold = [job.task.gold(example) for example in job.validation]
    run.training["validation"] = {
        "score": job.selection_score(predictions),
        "log_loss": job.task.log_loss(gold, predictions, job.decision_rule),
    }
    calibration = job.task.calibration(gold, predictions, job.decision_rule)
    if calibration is None:
        return predictions
    cast(LogitModel, model).scale_logits(calibration.scale)
    model.decision_rule = replace(model.decision_rule, thresholds=calibration.thresholds)
    run.calibrated = True
    run.temperature = 1 / calibration.scale
    return calibration.predictions


def _refit(experiment: Experiment, job: Job, run: Run, checkpoint: Path | None) -> Model:
    """Train and return a new model on all labelled examples, with the chosen hyperparameters.

    No held-out data is left to score it on. `run` therefore keeps the scores of the model that was
    trained on the train split alone, and marks them `of_earlier_model`.
    """
    count = len(all_labelled_examples(experiment.whole))
    log.info(f"Refit    on all {count:,} labelled examples, dev and test included")
    method = experiment.method(
        replace(job, settings=replace(job.settings, **run.training["chosen"]))
    )
    with Stopwatch() as watch:
        fitted = method.fit(stage_checkpoint(checkpoint, "refit"))
    if run.temperature:
        cast(LogitModel, fitted.model).scale_logits(1 / run.temperature)
    run.labels = job.labels
    run.refit = {"examples": count, "settings": method.resolved}
    run.timing = run.timing | {"refit_seconds": fitted.seconds or watch.seconds}
    run.metrics = {
        split: metrics | {"of_earlier_model": True} if metrics else metrics
        for split, metrics in run.metrics.items()
    }
    return fitted.model


def _predict(model: Model, examples: Sequence[Example]) -> list[Any]:
    return model.predict(model.task.inputs_of(examples))


def _prediction_records(
    task: Task, examples: Sequence[Example], predictions: Sequence[Any]
) -> Iterator[Record]:
    """Yield the JSON object that `tmcli predict` would write for each example, with extra fields.

    These are the gold answer, the example's `line` in the data file, its `group` (such as an
    author) and its `unit`. Duplicates and members of one group have the same `unit`, so that
    bootstrap confidence intervals can resample them together.
    """
    units = unit_names(units_of(examples))
    for example, prediction, unit in zip(examples, predictions, units, strict=True):
        origin = {"line": example.line, "group": example.group, "unit": unit}
        yield task.record(example.raw, prediction) | task.stored_gold(example) | origin
