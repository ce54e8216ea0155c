"""This module implements `tmcli baseline`, `tmcli finetune` and `tmcli distill`.

All three train their method through the same steps.
"""

from tmcli.data.dataset import Dataset
from tmcli.data.load import load_dataset
from tmcli.experiments.resolve_method import select_method
from tmcli.experiments.resuming import resumed_request, run_to_resume, with_recorded_defaults
from tmcli.experiments.run_writer import DryRun
from tmcli.experiments.training import prepare_experiment, run_experiment
from tmcli.methods.registry import METHODS, default_baseline
from tmcli.progress import log
from tmcli.runs.folder import check_output
from tmcli.runs.record import Run
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import Settings
from tmcli.settings.methods import DistillSettings, FinetuneSettings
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
    if not experiment.job.selection:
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
