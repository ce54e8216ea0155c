"""From examples as they were read to what a model trains on."""

from dataclasses import replace
from pathlib import Path

from tmcli.data.dataset import labels_of
from tmcli.data.text.word_splitting import finer
from tmcli.methods.base import Job
from tmcli.runs.record import is_run, read_run
from tmcli.settings.training import DistillSettings


def prepared_job(job: Job) -> Job:
    """Return the job with its inputs as `predict` would prepare them from raw text.

    Only the training examples have a say in how that is done.
    """
    task = job.task.suited_to(job.train)
    if isinstance(job.settings, DistillSettings):
        teacher = Path(job.settings.teacher).expanduser()
        if is_run(teacher):
            # The teacher tags the student's words, and knows none longer than its own.
            task = task.with_preprocessing(
                finer(task.word_splitting, read_run(teacher).word_splitting)
            )
    train, selection = task.for_training(job.train), task.for_model(job.selection)
    return replace(job, task=task, labels=labels_of(train), train=train, selection=selection)


def with_prepared_extras(job: Job) -> Job:
    """Return the job with its unlabelled texts and its further tasks prepared as well."""
    also = [replace(further, job=prepared_job(further.job)) for further in job.also]
    return replace(job, unlabeled=job.task.prepare_unlabeled(job.unlabeled), also=also)
