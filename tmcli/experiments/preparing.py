"""This module preprocesses training and validation examples, such as by splitting words."""

from dataclasses import replace
from pathlib import Path

from tmcli.data.dataset import labels_of
from tmcli.data.text.word_splitting import finer_rule
from tmcli.methods.base import Job
from tmcli.runs.input_files import run_in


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


def with_prepared_auxiliary_data(job: Job) -> Job:
    """Return a copy of `job` with the data of --unlabeled and --also preprocessed for training."""
    also = [replace(auxiliary, job=prepared_job(auxiliary.job)) for auxiliary in job.also]
    return replace(job, unlabeled=job.task.prepare_unlabeled(job.unlabeled), also=also)
