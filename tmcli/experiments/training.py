"""Train an experiment, score it and store it as a run. Every method goes through these steps."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tmcli.data.dataset import Dataset
from tmcli.data.examples import Example
from tmcli.data.leakage.units import unit_names, units_of
from tmcli.data.load import load_dataset
from tmcli.data.splits.make_splits import pooled
from tmcli.experiments.earlier_runs import earlier_runs, without_seen
from tmcli.experiments.experiment import SCORED, Experiment, drawn, warn_of_flaws
from tmcli.experiments.run_writer import produce
from tmcli.methods.base import Fitted, Job, Learner, LogitModel, Model
from tmcli.progress import Stopwatch, log, noted_shares, share_of_texts
from tmcli.runs.folder import Draft, stage_checkpoint
from tmcli.runs.record import HISTORY_FILE, PREDICTIONS_FOLDER, Run, RunFinding, write_json_lines
from tmcli.runs.seen_texts import write_seen
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.methods import FinetuneSettings, SupervisedSettings
from tmcli.tasks.base import Record, Task, score_predictions, with_interval

if TYPE_CHECKING:
    from tmcli.experiments.forgetting import Forgetting

_RESULTS = (
    "metrics",
    "timing",
    "training",
    "temperature",
    "calibrated",
    "thresholds",
    "started_from",
)


def prepared(name: str, settings: SupervisedSettings, whole: Dataset | None = None) -> Experiment:
    """Read the data, and say what was understood."""
    whole = whole or load_dataset(settings.data, ReadSettings.of(settings))
    whole = without_seen(whole, earlier_runs(settings), settings.keep_overlap)
    dataset = drawn(whole, settings)
    dataset.announce()
    experiment = Experiment(name, settings, whole, dataset)
    for remark in experiment.job.task.remarks(dataset.examples("test")):
        log.info(f"Words    {remark}")
    warn_of_flaws(dataset)
    return experiment


def run_experiment(
    experiment: Experiment, earlier: Run | None = None, request: Run | None = None
) -> Run:
    """Train, score and save. With the `earlier` run of the same, only the refit is left to do."""
    run = request or experiment.request()

    def work(draft: Draft | None) -> None:
        if earlier:
            for key in _RESULTS:
                setattr(run, key, getattr(earlier, key))
            run.settings = earlier.settings | {"refit": True}
        train_into(draft, run, experiment, is_scored=earlier is not None)

    return produce(experiment.settings, run, work)


def train_into(
    draft: Draft | None, run: Run, experiment: Experiment, is_scored: bool = False, stage: str = ""
) -> None:
    """Fill in the run and write its files."""
    with noted_shares() as shares:
        model = _trained(draft, run, experiment, is_scored, stage)
    run.findings = run.findings + [
        RunFinding(kind="model_input", summary=share_of_texts(part, whole, what))
        for what, (part, whole) in shares.items()
    ]
    run.describe(model.describe())
    if draft:
        model.save(draft.files)
        _write_seen(draft.files, experiment)


def _trained(
    draft: Draft | None, run: Run, experiment: Experiment, is_scored: bool, stage: str
) -> Model:
    """Train and score, or only refit, and return the model to store."""
    job, method = experiment.job, None if is_scored else experiment.method()
    forgetting = _forgetting(experiment, method) if method else None
    checkpoint = draft.begin(run) if draft else None
    checkpoint = stage_checkpoint(checkpoint, stage) if stage else checkpoint
    if method:
        with Stopwatch() as watch:
            fitted = method.fit(checkpoint)
        run.timing["train_seconds"] = fitted.seconds or watch.seconds
        run.settings |= method.resolved
        run.started_from = method.resolved.get("model")
        run.training = fitted.facts | {"chosen": fitted.chosen}
        if forgetting:
            run.training["forgetting"] = forgetting.measured(fitted.model)
        _score(experiment, fitted, run, draft)
        model = fitted.model
    if experiment.settings.refit:
        job = experiment.job_on_all_labels()
        model = _refit(experiment, job, run, checkpoint)
    return model


def _write_seen(folder: Path, experiment: Experiment) -> None:
    job, whole = experiment.job, experiment.whole
    splits = {name: split.examples for name, split in whole.splits.items()}
    train, held_out = experiment.dataset.examples("train"), []
    if experiment.settings.refit:
        train = pooled(whole).examples
    elif not experiment.settings.keep_overlap:
        held_out = [*whole.examples("dev"), *whole.examples("test")]
    write_seen(
        folder,
        train,
        earlier_runs(experiment.settings),
        plain=(item if isinstance(item, str) else " ".join(item) for item in job.unlabeled),
        further=[example for also in job.also for example in also.job.train],
        splits=splits,
        held_out=held_out,
    )


def _forgetting(experiment: Experiment, method: Learner) -> "Forgetting | None":
    if not vars(experiment.settings).get("track_forgetting"):
        return None
    from tmcli.experiments.forgetting import Forgetting

    return Forgetting(
        method.resolved["model"], experiment.dataset, cast(FinetuneSettings, experiment.settings)
    )


def _score(experiment: Experiment, fitted: Fitted, run: Run, draft: Draft | None) -> None:
    job, dataset, made = experiment.job, experiment.dataset, {}
    if job.selection:
        predictions = fitted.selection_predictions or _predict(fitted.model, job.selection)
        made[dataset.selection_split] = _calibrated(job, fitted.model, predictions, run)
    thresholds = fitted.model.decision_rule.thresholds
    run.thresholds = asdict(thresholds) if thresholds else None
    for split in (split for split in SCORED if split in dataset.splits):
        examples = dataset.examples(split)
        if split not in made:
            with Stopwatch() as watch:
                made[split] = _predict(fitted.model, examples)
            run.timing[f"{split}_seconds"] = watch.seconds
        metrics = score_predictions(job.task, examples, made[split])
        run.metrics[split] = with_interval(
            job.task, examples, [*map(job.task.answer, made[split])], metrics
        )
        if draft:
            records = _stored(job.task, examples, made[split])
            write_json_lines(draft.files / PREDICTIONS_FOLDER / f"{split}.jsonl", records)
    if draft:
        write_json_lines(draft.files / HISTORY_FILE, fitted.history)


def _calibrated(job: Job, model: Model, predictions: list[Any], run: Run) -> list[Any]:
    """Change the model as the selection set says, and give what it would now predict there."""
    found = job.task.calibration(
        [*map(job.task.gold, job.selection)], predictions, job.decision_rule
    )
    if found is None:
        return predictions
    cast(LogitModel, model).scale_logits(found.scale)
    model.decision_rule = replace(model.decision_rule, thresholds=found.thresholds)
    run.calibrated, run.temperature = True, 1 / found.scale
    return found.predictions


def _refit(experiment: Experiment, job: Job, run: Run, checkpoint: Path | None) -> Model:
    """The chosen settings on every label. The run's scores stay those of the earlier model."""
    count = len(pooled(experiment.whole))
    log.info(f"Refit    on all {count:,} labelled examples, dev and test included")
    method = experiment.method(
        replace(job, settings=replace(job.settings, **run.training["chosen"]))
    )
    with Stopwatch() as watch:
        fitted = method.fit(stage_checkpoint(checkpoint, "refit"))
    if run.temperature:
        cast(LogitModel, fitted.model).scale_logits(1 / run.temperature)
    run.labels, run.refit = job.labels, {"examples": count, "settings": method.resolved}
    run.timing = run.timing | {"refit_seconds": fitted.seconds or watch.seconds}
    run.metrics = {
        split: metrics and metrics | {"of_earlier_model": True}
        for split, metrics in run.metrics.items()
    }
    return fitted.model


def _predict(model: Model, examples: Sequence[Example]) -> list[Any]:
    return model.predict(model.task.inputs_of(examples))


def _stored(
    task: Task, examples: Sequence[Example], predictions: Sequence[Any]
) -> Iterator[Record]:
    """What `predict` would write, with the right answer and where the example came from."""
    units = unit_names(units_of(examples))
    for example, prediction, unit in zip(examples, predictions, units, strict=True):
        origin = {"line": example.line, "group": example.group, "unit": unit}
        yield task.record(example.raw, prediction) | task.stored_gold(example) | origin
