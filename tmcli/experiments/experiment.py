"""This module defines `Experiment`, which holds a method, its settings and its data."""

from dataclasses import replace
from random import Random
from typing import Any, cast

from tmcli.data.dataset import Dataset, labels_of
from tmcli.data.labels.spellings import match_spellings
from tmcli.data.splits.few_labels import CROSS_VALIDATION, SPLIT_RULE, Fold, cross_validation_folds
from tmcli.data.splits.make_splits import all_labelled_examples, with_budget, with_eval_size
from tmcli.errors import InputError, listed
from tmcli.experiments.auxiliary_data import AuxiliaryData, auxiliary_splits
from tmcli.experiments.contamination import earlier_runs, warn_if_over_budget
from tmcli.experiments.described_classes import with_class_descriptions
from tmcli.experiments.preparing import prepared_job, with_prepared_auxiliary_data
from tmcli.experiments.run_writer import new_run
from tmcli.inference.label_matching import match_labels
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Job, Learner, LogitModel
from tmcli.methods.class_names import class_texts
from tmcli.methods.registry import METHODS, check_task, method_for, recipe_of
from tmcli.methods.transformer.default_encoders import default_encoders
from tmcli.progress import log
from tmcli.runs.record import Run, RunFinding, SplitRecord
from tmcli.settings.fields import check_for_task
from tmcli.settings.method_options import FinetuneOptions, LayerOptions, TransferOptions
from tmcli.settings.methods import (
    DistillSettings,
    FinetuneSettings,
    SupervisedSettings,
    TransformerSettings,
)
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import TASKS
from tmcli.tasks import task_for

SCORED_SPLITS = ("dev", "test")


def subsampled(whole: Dataset, settings: SupervisedSettings) -> Dataset:
    """Return the data set with train sampled to --train-size, and dev and test to --eval-size."""
    budgeted = with_budget(whole, settings.train_size, settings.seed)
    return with_eval_size(budgeted, settings.eval_size, settings.split_seed, SCORED_SPLITS)


def check_held_out_labels(dataset: Dataset, labels: list[str]) -> None:
    """Warn about dev and test labels that are not among a model's `labels`.

    Raise `InputError` if dev or test has none of those labels.
    """
    task = task_for(dataset.task, labels)
    for split in SCORED_SPLITS:
        if split in dataset.splits:
            match_labels(
                task, labels, dataset.examples(split), f"the {split} split", "Spell them alike."
            )


class Experiment:
    """An `Experiment` holds the method, the settings and the data for training one model.

    `name` is the method's key in `METHODS`. `whole` is the data set before --train-size and
    --eval-size subsample it, and `dataset` is the subsample. `variant` is the name under which
    `tmcli compare` lists the method.
    """

    def __init__(
        self,
        name: str,
        settings: SupervisedSettings,
        whole: Dataset,
        dataset: Dataset,
        variant: str | None = None,
        auxiliary_data: AuxiliaryData | None = None,
    ) -> None:
        check_task(name, dataset.task)
        check_for_task(settings, dataset.task)
        self.name = name
        self.settings = settings
        self.variant = variant
        self.whole = whole
        self.dataset = dataset
        self.spec = METHODS[name]
        self.auxiliary_data = auxiliary_data or AuxiliaryData(whole)
        self.chosen_encoder: str | None = None
        """`tmcli compare` sets this to the encoder that replaces the default one."""
        self.folds: list[Fold] = []
        """These cross-validate on the training examples, if those are too few to hold any out."""
        if dataset.selection_split == CROSS_VALIDATION:
            train = dataset.examples("train")
            self.folds = cross_validation_folds(dataset.task, train, settings.split_seed)
        self.job = self._first_job()
        if FinetuneOptions.of(settings).pair_encoding and self.job.task.input_shape != "pair":
            raise InputError(
                "--pair-encoding is for pairs of texts, and this data has one text in each row. "
                "Drop it, or name the second text with --pair-column."
            )
        if settings.train_size:
            for folder in earlier_runs(settings):
                warn_if_over_budget(folder, whole, self.job)
        if self.spec.is_transformer:
            extended = self.auxiliary_data.add_to(cast(Job[TransformerSettings], self.job))
            self.job = with_prepared_auxiliary_data(extended)
        if not self.spec.needs_labels:
            self._hide_labels()
        elif self.spec.cross_validates:
            self.job = replace(self.job, folds=self.fold_jobs())

    def _first_job(self) -> Job:
        """Return the preprocessed training and validation examples, with the labels to learn."""
        dataset = self.dataset
        settings = self.settings
        labels = []
        if TASKS[dataset.task].has_labels and "train" in dataset.splits:
            labels = _checked_labels(dataset, settings)
        task = task_for(dataset.task, labels, self.select_by)
        selection = dataset.examples(dataset.selection_split)
        job: Job = Job(task, labels, dataset.examples("train"), selection, settings)
        if job.train:
            teacher = cast(DistillSettings, settings).teacher if self.spec.needs_teacher else None
            job = prepared_job(job, teacher)
        return with_class_descriptions(job) if self.spec.uses_class_names else job

    def _hide_labels(self) -> None:
        """Turn the training examples into unlabelled texts, for a method that uses no labels."""
        job = self.job
        limit = TransferOptions.of(self.settings).unlabeled_size
        room = max(0, limit - len(job.unlabeled))
        texts = Random(0).sample(
            [example.input for example in job.train], min(room, len(job.train))
        )
        self.job = replace(job, train=[], selection=[], unlabeled=[*job.unlabeled, *texts])
        splits = {name: split for name, split in self.dataset.splits.items() if name != "train"}
        self.dataset = replace(self.dataset, splits=splits, selection_split=None)

    def fold_jobs(self) -> list[Job]:
        """Return a job for each fold, whose `selection` is the part that it does not train on."""
        task = self.job.task
        jobs = []
        for train, held_out in self.folds:
            prepared = task.for_training(train)
            jobs.append(
                replace(
                    self.job,
                    labels=labels_of(prepared),
                    train=prepared,
                    selection=task.for_model(held_out),
                    folds=(),
                )
            )
        return jobs

    @property
    def select_by(self) -> str | None:
        """Return the metric by which models are chosen, or None for the task's default metric.

        Unless --select-by names a metric, a data set with imbalanced classes uses macro F1.
        """
        if self.settings.select_by:
            return self.settings.select_by
        return "macro_f1" if self.whole.is_skewed else None

    def method(self, job: Job | None = None) -> Learner:
        """Create the `Learner`, the object whose `fit` trains a model with this method.

        `job` holds the training data and the settings, and defaults to `self.job`.
        """
        method_class = method_for(self.name, self.dataset.task)
        job = job or self.job
        if self.spec.is_transformer and not LayerOptions.of(job.settings).model:
            job = replace(job, default_model=self.chosen_encoder or self.encoders()[0])
        if self.spec.needs_teacher:
            teacher = _load_teacher(cast(Job[DistillSettings], job))
            return method_class(replace(job, teacher=teacher))
        finetune_job = cast(Job[FinetuneSettings], job)
        if self.spec.self_trains and finetune_job.settings.unlabeled:
            from tmcli.methods.transformer.semi_supervised.self_training import SelfTraining
            from tmcli.methods.transformer.semi_supervised.tagger_self_training import (
                TaggerSelfTraining,
            )

            wrapper = TaggerSelfTraining if job.task.spec.is_per_word else SelfTraining
            return wrapper(method_class, finetune_job)
        return method_class(job)

    def encoders(self) -> list[str]:
        """Return the pretrained models that suit the task and the texts, the default first."""
        shared = self.auxiliary_data
        if not shared.default_encoders:
            texts = [example.text for example in self.whole.examples("train")] or self.job.unlabeled
            # With neither, only the test texts show the language. Their labels are not looked at.
            texts = texts or [example.text for example in self.whole.examples("test")]
            texts = texts or list(class_texts(self.job.labels, self.job.descriptions).values())
            shared.default_encoders = default_encoders(self.job.task.spec.target, texts)
        return shared.default_encoders

    def scored_inputs(self) -> list[Any]:
        """Return the dev and test inputs that remain to be predicted after training.

        If dev is the validation data, its predictions are made during training, so only the test
        inputs are returned.
        """
        splits = [split for split in SCORED_SPLITS if split != self.dataset.selection_split]
        return self.job.task.inputs_of(
            example for split in splits for example in self.dataset.examples(split)
        )

    def refit_job(self) -> Job:
        """Return the training data and settings for --refit: all splits, with no validation set."""
        examples = self.job.task.for_training(all_labelled_examples(self.whole).examples)
        labels = sorted({*self.job.labels, *labels_of(examples)})
        return replace(self.job, labels=labels, train=examples, selection=[], folds=())

    def request(self) -> Run:
        """Return the initial content of the model's `run.json`: settings and splits, no results."""
        dataset = self.dataset
        job = self.job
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
            splits=splits | auxiliary_splits(job),
            selection_split=dataset.selection_split if job.selection else None,
            split_rule=SPLIT_RULE,
            group_columns=list(dataset.group_columns),
            skipped_rows={name: list(rows) for name, rows in dataset.skipped_rows.items()},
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
        """Return the warnings about the data, for the `findings` field of `run.json`.

        These are the warnings already attached to the data set, plus one each for dev and test if
        that split has labels that train lacks.
        """
        findings = dict(self.dataset.findings)
        task = self.job.task
        known = task.classes(self.job.labels)
        source = "train" if "train" in self.whole.splits else "the list of classes"
        for split in SCORED_SPLITS:
            examples = self.dataset.examples(split)
            if count := sum(not task.classes(example.labels) <= known for example in examples):
                findings[f"unseen_labels_in_{split}"] = (
                    f"{count:,} of {len(examples):,} {split} rows have a label that {source} "
                    "lacks. They count as errors."
                )
        return [RunFinding(kind=kind, summary=summary) for kind, summary in findings.items()]


def _load_teacher(job: Job[DistillSettings]) -> LogitModel:
    """Load the --teacher model, after checking that it has the student's task and labels."""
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
        to_teacher = match_spellings(info.labels, job.labels)
        to_student = {teacher: student for student, teacher in to_teacher.items()}
        info = replace(info, labels=[to_student.get(label, label) for label in info.labels])
    if missing := sorted(set(job.labels) - set(info.labels)):
        raise InputError(
            f"The teacher's labels ({listed(info.labels)}) lack {listed(missing)}, so it would "
            "teach that those never occur. Give a teacher that was trained on such data."
        )
    if unused := sorted(set(info.labels) - set(job.labels)):
        log.warning(f"The student will not give {listed(unused)}: the training data has none.")
    return cast(LogitModel, info.model(LoadSettings.on_same_device(settings)))


def _checked_labels(dataset: Dataset, settings: SupervisedSettings) -> list[str]:
    """Return the labels of the train split, or raise if there are too few to learn."""
    examples = dataset.examples("train")
    labels = labels_of(examples)
    if len(labels) < 2:
        remedy = "Raise --train-size" if settings.train_size else "Add examples of another label"
        raise InputError(
            f"{dataset.name}: the training data has one label only, {listed(labels)}, in column "
            f"{dataset.columns.label}. {remedy}, or name another column with --label-column."
        )
    return labels
