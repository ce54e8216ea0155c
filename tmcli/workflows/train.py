"""`tmcli baseline` and `tmcli finetune`: one flow for every method that learns from labels."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from tmcli.data.checks.overlap import overlaps
from tmcli.data.cutting import with_budget, with_eval_size
from tmcli.data.dataset import Dataset, fingerprint, labels_of
from tmcli.data.examples import Example
from tmcli.data.loading import load_dataset
from tmcli.errors import InputError, listed
from tmcli.methods.base import Fitted, Job
from tmcli.methods.registry import method_for
from tmcli.progress import log
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import HISTORY_FILE, PREDICTIONS_FOLDER, Run, SplitRecord, write_json_lines
from tmcli.settings.commands import BaselineSettings, FinetuneSettings, SupervisedSettings
from tmcli.tasks import task_for
from tmcli.tasks.base import Record, Task, score_predictions
from tmcli.workflows.labels import match_labels
from tmcli.workflows.producing import DryRun, new_run, produce

_SCORED = ("dev", "test")


def baseline(settings: BaselineSettings) -> Run | DryRun:
    """Train a classical method."""
    return train(settings.method, settings)


def finetune(settings: FinetuneSettings) -> Run | DryRun:
    """Train a pretrained encoder, or only a head on it."""
    return train("frozen" if settings.freeze else "finetune", settings)


def train(name: str, settings: SupervisedSettings) -> Run | DryRun:
    check_output(settings)
    dataset = with_budget(load_dataset(settings.data, settings), settings.train_size, settings.seed)
    dataset = with_eval_size(dataset, settings.eval_size, settings.split_seed, _SCORED)
    dataset.announce()
    job = _job(dataset, settings)
    method_class = method_for(name, dataset.task)
    run = _describe(name, dataset, job)
    if settings.dry_run:
        trial = method_class(job)
        return DryRun(run.settings | trial.resolved, trial.expected_seconds())

    def work(draft: Draft | None) -> None:
        method = method_class(job)
        started = time.perf_counter()
        fitted = method.fit(draft.begin(run) if draft else None)
        run.timing["train_seconds"] = fitted.seconds or time.perf_counter() - started
        run.settings |= method.resolved
        run.started_from, run.training = method.resolved.get("model"), fitted.facts
        for split in (split for split in _SCORED if split in dataset.splits):
            examples, predictions = dataset.examples(split), _predict(fitted, dataset, split, run)
            run.metrics[split] = score_predictions(job.task, examples, predictions)
            if draft:
                records = _stored(job.task, examples, predictions)
                write_json_lines(draft.files / PREDICTIONS_FOLDER / f"{split}.jsonl", records)
        if draft:
            fitted.model.save(draft.files)
            write_json_lines(draft.files / HISTORY_FILE, fitted.history)

    return produce(settings, run, work)


def _job(dataset: Dataset, settings: SupervisedSettings) -> Job:
    examples = dataset.examples("train")
    labels = labels_of(examples)
    task = task_for(dataset.task, labels)
    if len(labels) < 2:
        remedy = "Raise --train-size" if settings.train_size else "Add examples of another"
        raise InputError(
            f"{dataset.name}: the training data has one label only, {listed(labels)}, in column "
            f"{dataset.columns.label}. {remedy}, or name another column with --label-column."
        )
    # A small draw is made to cover the classes, so only a whole split can be judged by its share.
    nearly_all_differ = len(labels) > max(
        20, 0.9 * sum(len(example.targets) for example in examples)
    )
    if nearly_all_differ and not settings.train_size:
        raise InputError(
            f"{dataset.name}: column {dataset.columns.label} has {len(labels):,} different values "
            f"in {len(examples):,} examples, so it hardly holds labels. "
            "Name those with --label-column."
        )
    for split in _SCORED:
        match_labels(
            task, labels, dataset.examples(split), f"the {split} split", "Spell them alike."
        )
    _warn_of_overlap(dataset)
    return Job(task, labels, examples, dataset.examples(dataset.selection_split), settings)


def _warn_of_overlap(dataset: Dataset) -> None:
    for finding in overlaps(dataset, tolerance=0, earlier=("train",)):
        log.warning(f"{finding.summary} `tmcli check` lists them.")


def _describe(name: str, dataset: Dataset, job: Job) -> Run:
    splits = {
        split: SplitRecord(
            size=len(part),
            fingerprint=fingerprint(part.examples),
            origin=part.origin,
            sampled_from=part.sampled_from,
        )
        for split, part in dataset.splits.items()
    }
    if not job.selection:
        log.info("There is no selection set, so nothing is tuned: the settings are fixed.")
    run = new_run(
        job.settings,
        task=job.task.name,
        method=name,
        headline_metric=job.task.headline_metric,
        data=dataset.name,
        source_fingerprint=dataset.source_fingerprint,
        splits=splits,
        selection_split=dataset.selection_split if job.selection else None,
        labels=job.labels,
    )
    columns = dataset.columns
    run.settings |= {
        "task": run.task,
        "text_column": list(columns.text),
        "label_column": columns.label,
    }
    return run


def _predict(fitted: Fitted, dataset: Dataset, split: str, run: Run) -> list[Any]:
    if split == dataset.selection_split and fitted.selection_predictions is not None:
        return fitted.selection_predictions
    started = time.perf_counter()
    predictions = fitted.model.predict([example.input for example in dataset.examples(split)])
    run.timing[f"{split}_seconds"] = time.perf_counter() - started
    return predictions


def _stored(
    task: Task, examples: Sequence[Example], predictions: Sequence[Any]
) -> Iterator[Record]:
    """What `predict` would write, with the right answer and where the example came from."""
    for example, prediction in zip(examples, predictions, strict=True):
        origin = {"gold": task.gold(example), "line": example.line, "group": example.group}
        yield task.record(example.input, prediction) | origin
