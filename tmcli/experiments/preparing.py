"""From examples as they were read to what a model trains on."""

from dataclasses import replace
from pathlib import Path

from tmcli.data.dataset import labels_of
from tmcli.data.text.word_splitting import finer
from tmcli.methods.base import Job
from tmcli.runs.read_files import run_in


def prepared_job(job: Job, teacher: str | None = None) -> Job:
    """Return the job with its inputs as `predict` would prepare them from raw text.

    Only the training examples have a say in how that is done.
    """
    task = job.task.suited_to(job.train)
    teacher_run = run_in(Path(teacher).expanduser()) if teacher else None
    if teacher_run and teacher_run.model:
        # The teacher tags the student's words, and knows none longer than its own.
        theirs = teacher_run.model.encoder.word_splitting
        task = task.with_preprocessing(finer(task.word_splitting, theirs))
    train, selection = task.for_training(job.train), task.for_model(job.selection)
    return replace(job, task=task, labels=labels_of(train), train=train, selection=selection)


def with_prepared_extras(job: Job) -> Job:
    """Return the job with its unlabelled texts and its further tasks prepared as well."""
    also = [replace(further, job=prepared_job(further.job)) for further in job.also]
    return replace(job, unlabeled=job.task.prepare_unlabeled(job.unlabeled), also=also)
