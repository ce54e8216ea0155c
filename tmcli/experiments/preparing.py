"""This module preprocesses training and validation examples, such as by splitting words."""

from dataclasses import replace
from pathlib import Path

from tmcli.data.class_descriptions import read_classes
from tmcli.data.dataset import labels_of
from tmcli.data.labels.spellings import match_spellings
from tmcli.data.text.word_splitting import finer_rule
from tmcli.errors import InputError, listed
from tmcli.methods.base import Job
from tmcli.methods.class_names import class_texts
from tmcli.progress import log
from tmcli.runs.input_files import run_in
from tmcli.settings.method_options import FinetuneOptions


def prepared_job(job: Job, teacher: str | None = None) -> Job:
    """Return a copy of `job` (a model's data and settings) with its examples preprocessed.

    The preprocessing, such as a tagger's word-splitting rule, is chosen from the training examples
    and also applied to the validation examples. In distillation, `teacher` is the teacher model's
    folder. Words are then also split wherever the teacher's rule would split them.
    """
    task = job.task.adapted_to(job.train)
    teacher_run = run_in(Path(teacher).expanduser()) if teacher else None
    if teacher_run and teacher_run.model:
        # The teacher tags the student's words, so they must be split at least as finely as the
        # words that the teacher was trained on.
        teacher_splitting = teacher_run.model.encoder.word_splitting
        task = task.with_preprocessing(finer_rule(task.word_splitting, teacher_splitting))
    train = task.for_training(job.train)
    selection = task.for_model(job.selection)
    return replace(job, task=task, labels=labels_of(train), train=train, selection=selection)


def with_class_descriptions(job: Job) -> Job:
    """Return a copy of `job` with the descriptions of --classes, if that is given.

    A listed class that has no training example becomes a label too, and is learnt from its name.
    """
    settings = job.settings
    file = FinetuneOptions.of(settings).classes
    if not file:
        return job
    classes = read_classes(file, settings.encoding)
    if job.labels and not settings.keep_label_case:
        spellings = match_spellings(job.labels, classes)
        classes = {spellings.get(label, label): text for label, text in classes.items()}
    new = [label for label in classes if label not in job.labels]
    if job.labels and len(new) == len(classes):
        raise InputError(
            f"The classes in {file} ({listed(classes)}) are not the labels of the data "
            f"({listed(job.labels)}). Give a table with each of those labels in its label column, "
            "and what it means in its description column."
        )
    labels = sorted([*job.labels, *new])
    if len(labels) < 2:
        raise InputError(f"{file} lists one class only, {listed(labels)}. Give two or more.")
    texts = class_texts(labels, classes)
    if job.labels and (unknowable := [label for label in new if label not in texts]):
        raise InputError(
            f"{file}: these classes have no training example and no meaningful name: "
            f"{listed(unknowable)}. Describe them, or delete their rows."
        )
    if job.labels and new:
        log.warning(
            f"These classes of {file} have no training example, and are learnt from their names "
            f"alone: {listed(new)}."
        )
    return replace(job, labels=labels, descriptions=classes)


def with_prepared_auxiliary_data(job: Job) -> Job:
    """Return a copy of `job` with the data of --unlabeled and --also preprocessed for training."""
    also = [replace(auxiliary, job=prepared_job(auxiliary.job)) for auxiliary in job.also]
    return replace(job, unlabeled=job.task.prepare_unlabeled(job.unlabeled), also=also)
