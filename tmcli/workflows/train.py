"""This module implements `tmcli baseline`, `finetune`, `distill` and `zeroshot`.

All four train their method through the same steps.
"""

from dataclasses import replace

from tmcli.data.class_descriptions import read_classes
from tmcli.data.dataset import Dataset, labels_of
from tmcli.data.load import load_dataset, read_dataset
from tmcli.data.schema.columns import Columns
from tmcli.data.sources import open_splits
from tmcli.data.splits.few_labels import CROSS_VALIDATION
from tmcli.errors import InputError
from tmcli.experiments.resolve_method import select_method
from tmcli.experiments.resuming import resumed_request, run_to_resume, with_recorded_defaults
from tmcli.experiments.run_writer import DryRun
from tmcli.experiments.training import prepare_experiment, run_experiment
from tmcli.methods.class_names import match_names
from tmcli.methods.registry import METHODS, default_baseline
from tmcli.progress import log
from tmcli.runs.folder import check_output
from tmcli.runs.record import Run
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import Settings
from tmcli.settings.methods import (
    DistillSettings,
    FinetuneSettings,
    ZeroshotCommandSettings,
    ZeroshotSettings,
)
from tmcli.settings.resolve import resolve
from tmcli.settings.training import BaselineSettings


def baseline(settings: BaselineSettings) -> Run | DryRun:
    """Train a classical method or a small network. The default method depends on the task."""
    if settings.method:
        return _train(settings.method, settings)
    check_output(settings)
    whole = load_dataset(settings.data, ReadSettings.of(settings))
    return _train(default_baseline(whole.task), settings, whole)


def finetune(settings: FinetuneSettings) -> Run | DryRun:
    """Fine-tune a pretrained transformer or LSTM, or train only a head on its frozen features."""
    return _train("finetune", settings)


def distill(settings: DistillSettings) -> Run | DryRun:
    """Train a student model on a teacher model's predicted probabilities."""
    return _train("distill", settings)


def zeroshot(settings: ZeroshotCommandSettings) -> Run | DryRun:
    """Make a classifier from class names or descriptions, and any unlabelled texts."""
    check_output(settings)
    whole = Dataset(settings.classes, "classification", Columns(()), {})
    if settings.test:
        reading = ReadSettings.of(settings, test=None)
        sources = open_splits(str(settings.test), reading)
        source = sources.get("test") or next(iter(sources.values()))
        whole = read_dataset(settings.classes, {"test": source}, reading)
        if whole.task != "classification":
            raise InputError(
                f"zeroshot gives each text one class, and {settings.test} is {whole.task} data. "
                "Give a --test file with one label in each row."
            )
        examples = whole.examples("test")
        classes = list(read_classes(settings.classes, settings.encoding))
        spellings = match_names(classes, labels_of(examples))
        test = replace(
            whole.splits["test"], examples=[item.renamed(spellings) for item in examples]
        )
        whole = replace(whole, splits={"test": test})
    return _train("zeroshot", ZeroshotSettings.of(settings, data=settings.classes), whole)


def _train(name: str, command_settings: Settings, whole: Dataset | None = None) -> Run | DryRun:
    """Train a model by the method `name`, such as "svm", and return its settings and scores.

    With --dry-run, return the settings and an estimate of the training time instead. `whole` is the
    data set, if the caller has already loaded it.
    """
    name, given = select_method(name, command_settings)
    settings = resolve(METHODS[name].settings, given)
    check_output(settings)
    unfinished = run_to_resume(settings, name, METHODS[name].oldest_resumable_recipe)
    experiment = prepare_experiment(
        name, with_recorded_defaults(settings, unfinished) if unfinished else settings, whole
    )
    if experiment.dataset.selection_split == CROSS_VALIDATION:
        log.info(
            "         The labels are few, so none is held out from training to choose settings."
        )
    elif not experiment.job.selection and experiment.spec.needs_labels:
        log.info("There is no selection set, so nothing is tuned: the settings are fixed.")
    if settings.dry_run:
        trial = experiment.method()
        seconds = trial.expected_seconds(experiment.scored_inputs())
        if settings.refit:
            seconds *= 2
        return DryRun(experiment.request().settings | trial.resolved, seconds)
    request = experiment.request()
    return run_experiment(
        experiment,
        request=resumed_request(request, unfinished, settings) if unfinished else request,
    )
