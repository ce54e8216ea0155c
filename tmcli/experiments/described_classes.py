"""This module adds the classes and descriptions of --classes to a training job."""

from dataclasses import replace

from tmcli.data.class_descriptions import read_classes
from tmcli.errors import InputError, listed
from tmcli.methods.base import Job
from tmcli.methods.class_names import class_texts, match_names
from tmcli.progress import log
from tmcli.settings.method_options import FinetuneOptions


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
        spellings = match_names(job.labels, classes)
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
    described = sum(map(bool, classes.values()))
    log.info(
        f"Classes  {len(classes)} in {file}, {described} with a description: {listed(classes)}"
    )
    texts = class_texts(labels, classes)
    if job.labels and (unknowable := [label for label in new if label not in texts]):
        raise InputError(
            f"{file}: these classes have no training example and no meaningful name: "
            f"{listed(unknowable)}. Describe them, or delete their rows."
        )
    if job.labels and new and len(texts) < 2:
        raise InputError(
            f"{file}: {listed(new)} has no training example. It can be learnt from its name only "
            "beside the names of other classes. Describe those too, or delete its row."
        )
    if job.labels and new:
        log.warning(
            f"These classes of {file} have no training example: {listed(new)}. Only fewshot and "
            "zeroshot can predict them, from their names alone."
        )
    return replace(job, labels=labels, descriptions=classes)
