"""One method on one draw of the data: all that is known of a run before it is trained."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from tmcli.data.dataset import Dataset, labels_of
from tmcli.data.labels.spellings import spelt_as
from tmcli.data.splits.make_splits import pooled, with_budget, with_eval_size
from tmcli.errors import InputError, listed
from tmcli.experiments.auxiliary_data import AuxiliaryData, extra_splits
from tmcli.experiments.earlier_runs import earlier_runs, warn_of_other_labels
from tmcli.experiments.preparing import prepared_job, with_prepared_extras
from tmcli.experiments.run_writer import new_run
from tmcli.inference.label_matching import match_labels
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Job, Learner, LogitModel
from tmcli.methods.registry import METHODS, check_task, method_for, recipe_of
from tmcli.progress import log
from tmcli.runs.record import Run, RunFinding, SplitRecord
from tmcli.settings.fields import check_for_task
from tmcli.settings.methods import (
    DistillSettings,
    FinetuneSettings,
    SupervisedSettings,
    TransformerSettings,
)
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import TASKS
from tmcli.tasks import task_for

SCORED = ("dev", "test")


def drawn(whole: Dataset, settings: SupervisedSettings) -> Dataset:
    """The label budget and the scored subsamples."""
    budgeted = with_budget(whole, settings.train_size, settings.seed)
    return with_eval_size(budgeted, settings.eval_size, settings.split_seed, SCORED)


def warn_of_flaws(dataset: Dataset) -> None:
    labels = labels_of(dataset.examples("train"))
    task = task_for(dataset.task, labels)
    for split in (split for split in SCORED if split in dataset.splits):
        match_labels(
            task, labels, dataset.examples(split), f"the {split} split", "Spell them alike."
        )


class Experiment:
    def __init__(
        self,
        name: str,
        settings: SupervisedSettings,
        whole: Dataset,
        dataset: Dataset,
        variant: str | None = None,
        cache: Path | None = None,
        extras: AuxiliaryData | None = None,
    ) -> None:
        """`whole` is the data before any draw, and `dataset` after."""
        check_task(name, dataset.task)
        check_for_task(settings, dataset.task)
        self.name, self.settings, self.variant = name, settings, variant
        self.whole, self.dataset = whole, dataset
        self.spec = METHODS[name]
        train, selection = (dataset.examples(split) for split in ("train", dataset.selection_split))
        labels = _checked_labels(dataset, settings) if TASKS[dataset.task].has_labels else []
        task = task_for(dataset.task, labels, self.select_by)
        teacher = cast(DistillSettings, settings).teacher if self.spec.needs_teacher else None
        self.job: Job = prepared_job(Job(task, labels, train, selection, settings, cache), teacher)
        self.extras = extras or AuxiliaryData(whole)
        if settings.train_size:
            for folder in earlier_runs(settings):
                warn_of_other_labels(folder, whole, self.job)
        if self.spec.is_transformer:
            extended = self.extras.added_to(cast(Job[TransformerSettings], self.job))
            self.job = with_prepared_extras(extended)

    @property
    def select_by(self) -> str | None:
        """The metric that was asked for, or macro F1 for skewed classes. None is the task's own."""
        return self.settings.select_by or ("macro_f1" if self.whole.is_skewed else None)

    def method(self, job: Job | None = None) -> Learner:
        kind = method_for(self.name, self.dataset.task)
        job = job or self.job
        if self.spec.needs_teacher:
            return kind(replace(job, teacher=_teacher(cast(Job[DistillSettings], job))))
        if self.spec.self_trains and (own := cast(Job[FinetuneSettings], job)).settings.unlabeled:
            from tmcli.methods.transformer.self_training import SelfTraining

            return SelfTraining(kind, own)
        return kind(job)

    def scored_inputs(self) -> list[Any]:
        """Those that are predicted once training is over."""
        splits = (split for split in SCORED if split != self.dataset.selection_split)
        return self.job.task.inputs_of(e for split in splits for e in self.dataset.examples(split))

    def job_on_all_labels(self) -> Job:
        examples = self.job.task.for_training(pooled(self.whole).examples)
        return replace(self.job, labels=labels_of(examples), train=examples, selection=[])

    def request(self) -> Run:
        """The record of the run, with no results yet."""
        dataset, job = self.dataset, self.job
        splits = {
            name: SplitRecord(
                size=len(split),
                fingerprint=split.fingerprint,
                origin=split.origin,
                sampled_from=split.sampled_from,
                text_fingerprint=self.whole.splits[name].text_fingerprint
                if name == "test"
                else None,
            )
            for name, split in dataset.splits.items()
        }
        run = new_run(
            self.settings,
            command=self.spec.command,
            task=job.task.name,
            method=self.name,
            recipe=recipe_of(self.name, dataset.task),
            variant=self.variant,
            headline_metric=job.task.headline_metric,
            data=dataset.name,
            source_fingerprint=dataset.source_fingerprint,
            splits=splits | extra_splits(job),
            selection_split=dataset.selection_split if job.selection else None,
            group_columns=list(dataset.group_columns),
            findings=self._findings(),
            labels=job.labels,
        )
        columns = dataset.columns
        run.settings |= {
            "task": run.task,
            "text_column": list(columns.text),
            "pair_column": columns.pair,
            "label_column": columns.label,
            "unused_columns": list(columns.unused),
            "select_by": self.select_by,
        }
        return run

    def _findings(self) -> list[RunFinding]:
        findings, task = dict(self.dataset.findings), self.job.task
        known = task.classes(self.job.labels)
        for split in SCORED:
            examples = self.dataset.examples(split)
            if count := sum(not task.classes(example.labels) <= known for example in examples):
                findings[f"unseen_labels_in_{split}"] = (
                    f"{count:,} of {len(examples):,} {split} rows have a label that train lacks. "
                    "They count as errors."
                )
        return [RunFinding(kind=kind, summary=summary) for kind, summary in findings.items()]


def _teacher(job: Job[DistillSettings]) -> LogitModel:
    settings = job.settings
    info = ModelInfo.find(settings.teacher, settings.trust_remote_code)
    if job.task.input_shape == "pair":
        info = info.for_pairs()
    if info.task != job.task.name:
        raise InputError(
            f"The teacher does {info.task}, and this is {job.task.name} data. Give a teacher "
            "that was trained for it."
        )
    if not settings.keep_label_case:
        ours = {theirs: own for own, theirs in spelt_as(info.labels, job.labels).items()}
        info = replace(info, labels=[ours.get(label, label) for label in info.labels])
    if missing := sorted(set(job.labels) - set(info.labels)):
        raise InputError(
            f"The teacher's labels ({listed(info.labels)}) lack {listed(missing)}, so it would "
            "teach that those never occur. Give a teacher that was trained on such data."
        )
    if unused := sorted(set(info.labels) - set(job.labels)):
        log.warning(f"The student will not give {listed(unused)}: the training data has none.")
    return cast(LogitModel, info.model(LoadSettings.on_same_device(settings)))


def _checked_labels(dataset: Dataset, settings: SupervisedSettings) -> list[str]:
    examples = dataset.examples("train")
    labels = labels_of(examples)
    if len(labels) < 2:
        remedy = "Raise --train-size" if settings.train_size else "Add examples of another"
        raise InputError(
            f"{dataset.name}: the training data has one label only, {listed(labels)}, in column "
            f"{dataset.columns.label}. {remedy}, or name another column with --label-column."
        )
    # A small draw is made to cover the classes, so only a whole split can be judged by its share.
    decisions = sum(len(example.targets) for example in examples)
    if len(labels) > max(20, 0.9 * decisions) and not settings.train_size:
        raise InputError(
            f"{dataset.name}: column {dataset.columns.label} has {len(labels):,} different values "
            f"in {len(examples):,} examples, so it hardly holds labels. "
            "Name those with --label-column."
        )
    return labels
