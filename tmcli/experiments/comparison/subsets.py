"""This module trains a cheap method on subsets of the labels, for the report's forecast."""

import time
from dataclasses import replace
from typing import cast

from tmcli.data.dataset import digest_of, labels_of
from tmcli.data.splits.sampling import stratified_sample
from tmcli.experiments.comparison.planning import PlannedRun
from tmcli.methods.base import LogitModel
from tmcli.methods.registry import METHODS
from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.results import MethodResult
from tmcli.runs.comparison import SubsetCurve
from tmcli.runs.record import Run
from tmcli.tasks.base import score_predictions
from tmcli.tasks.decision_rule import Thresholds

_DIVISORS = (4, 2)
_DRAWS = 3
_FEWEST_EXAMPLES = 8


def stand_in(leaderboard: Leaderboard) -> MethodResult | None:
    """Return the best method that is cheap to train again, whose curve stands for the leader's."""
    for result in leaderboard.finalists:
        spec = METHODS.get(result.first.run.method)
        if not spec or spec.is_trivial or not spec.cross_validates:
            continue
        # Only the embeddings of whole texts are cached, so a frozen tagger would encode again.
        if not (spec.is_transformer and result.task.spec.is_per_word):
            return result
    return None


def identity_of(run: Run) -> str:
    """Return a digest of a run's method, data and settings."""
    return digest_of([run.identity(), run.started_from])


def subset_curve(planned: PlannedRun, run: Run, seconds: float) -> SubsetCurve | None:
    """Train a finished run's method on a quarter and on half of its examples, a few times each.

    The hyperparameters are those that `run` chose. A subset is skipped if it would not end within
    `seconds`. Return None if not even one could be trained.
    """
    deadline = time.monotonic() + seconds
    experiment = planned.experiment
    experiment.chosen_encoder = run.started_from
    job = experiment.job
    train, test = (experiment.dataset.examples(split) for split in ("train", "test"))
    inputs = job.task.inputs_of(test)
    settings = replace(job.settings, **run.training["chosen"])
    points = [(len(train), (run.metrics["test"] or {})[run.headline_metric])]
    # With cached embeddings, the run's own times say nothing about the cost of another training.
    expected = 0.0 if experiment.spec.encodes_once else run.timing["train_seconds"] / 8
    for draw in range(_DRAWS):
        for divisor in _DIVISORS:
            subset = stratified_sample(
                train, len(train) // divisor, settings.seed + draw, cover=True
            )
            prepared = job.task.for_training(subset)
            labels = labels_of(prepared)
            is_learnable = len(labels) > 1 or not job.task.spec.has_labels
            started = time.monotonic()
            if len(subset) < _FEWEST_EXAMPLES or not is_learnable or started + expected > deadline:
                continue
            smaller = replace(
                job, labels=labels, train=prepared, selection=[], folds=(), settings=settings
            )
            model = experiment.method(smaller).fit(None).model
            if run.thresholds:
                cast(LogitModel, model).scale_logits(1 / (run.temperature or 1))
                model.decision_rule = replace(
                    model.decision_rule, thresholds=Thresholds(**run.thresholds)
                )
            metrics = score_predictions(job.task, test, model.predict(inputs))
            points.append((len(subset), metrics[run.headline_metric]))
            expected = max(expected, (time.monotonic() - started) * divisor / 2)
    if len(points) == 1:
        return None
    return SubsetCurve(run=planned.folder.name, identity=identity_of(run), points=points)
