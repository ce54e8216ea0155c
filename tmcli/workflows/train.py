"""`tmcli baseline`, `finetune` and `distill`: one flow for every method that learns from labels."""

from tmcli.data.dataset import Dataset
from tmcli.data.load import load_dataset
from tmcli.experiments.resolve_method import narrowed
from tmcli.experiments.resuming import as_begun, run_to_resume, with_recorded_defaults
from tmcli.experiments.run_writer import DryRun
from tmcli.experiments.training import prepared, run_experiment
from tmcli.methods.registry import METHODS, usual_baseline
from tmcli.progress import log
from tmcli.runs.folder import check_output
from tmcli.runs.record import Run
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import Settings
from tmcli.settings.methods import DistillSettings, FinetuneSettings
from tmcli.settings.resolve import resolve
from tmcli.settings.training import BaselineSettings


def baseline(settings: BaselineSettings) -> Run | DryRun:
    """Train a classical method or a small network."""
    if settings.method:
        return _train(settings.method, settings)
    check_output(settings)
    whole = load_dataset(settings.data, ReadSettings.of(settings))
    return _train(usual_baseline(whole.task), settings, whole)


def finetune(settings: FinetuneSettings) -> Run | DryRun:
    """Train a pretrained encoder or LSTM, or only a head on it."""
    return _train("finetune", settings)


def distill(settings: DistillSettings) -> Run | DryRun:
    """Train a student on a teacher's probabilities."""
    return _train("distill", settings)


def _train(name: str, asked: Settings, whole: Dataset | None = None) -> Run | DryRun:
    name, given = narrowed(name, asked)
    settings = resolve(METHODS[name].settings, given)
    check_output(settings)
    begun = run_to_resume(settings, name, METHODS[name].oldest_resumable_recipe)
    experiment = prepared(
        name, with_recorded_defaults(settings, begun) if begun else settings, whole
    )
    if not experiment.job.selection:
        log.info("There is no selection set, so nothing is tuned: the settings are fixed.")
    if settings.dry_run:
        trial = experiment.method()
        seconds = trial.expected_seconds(experiment.scored_inputs()) * (1 + settings.refit)
        return DryRun(experiment.request().settings | trial.resolved, seconds)
    request = experiment.request()
    return run_experiment(
        experiment, request=as_begun(request, begun, settings) if begun else request
    )
