"""This module runs the hyperparameter search of `tmcli tune` with Optuna.

Trials are scored on the validation data, and never see the test split.
"""

import gc
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from tmcli.errors import InputError, TrainingError
from tmcli.experiments.comparison.guards import NewWarningsFilter
from tmcli.experiments.experiment import Experiment
from tmcli.progress import Stopwatch, duration, log
from tmcli.settings.fields import flag

# The TPE sampler and the median pruner each need some finished trials before they can judge.
_RANDOM_TRIALS = 6
_UNPRUNED_TRIALS = 3
# The search ends once this many samples in a row repeat an earlier trial.
_MAX_SAMPLING_ATTEMPTS = 20


def distributions(space: dict[str, Any]) -> dict[str, Any]:
    """Convert each setting's list of choices or range to an Optuna distribution."""
    return {name: _distribution(name, values) for name, values in space.items()}


def _distribution(name: str, values: Any) -> Any:
    try:
        if isinstance(values, list):
            return CategoricalDistribution(values)
        if isinstance(values["low"], int) and isinstance(values["high"], int):
            return IntDistribution(**values)
        return FloatDistribution(**values)
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"[search]: {name} = {values!r} cannot be searched ({error}). Give a list of choices, "
            "or a range as in {low = 1e-5, high = 1e-3, log = true}."
        ) from None


def as_flags(values: dict[str, Any]) -> str:
    """Format settings as command-line options, such as `--lr 0.001 --epochs 3`."""
    return " ".join(f"{flag(key)} {value}" for key, value in values.items())


@dataclass(frozen=True)
class SearchResult:
    """A `SearchResult` lists each trial's settings, score and duration, in the order tried."""

    trials: list[dict[str, Any]]

    @property
    def completed(self) -> list[dict[str, Any]]:
        """Return the trials that ran to the end, without failing or being pruned."""
        return [trial for trial in self.trials if trial["state"] == "complete"]

    @property
    def best(self) -> dict[str, Any]:
        """Return the settings of the trial with the best score.

        The earliest trial wins a tie, so the default settings stay unless something beats them.
        """
        return max(self.completed, key=lambda trial: trial["score"])["settings"]

    @property
    def seconds(self) -> float:
        """Return the total duration of all trials."""
        return sum(trial["seconds"] for trial in self.trials)

    def facts(self) -> dict[str, Any]:
        """Return the summary of the search that `run.json` stores under `training.tuning`."""
        return {
            "trials": len(self.trials),
            "pruned": sum(trial["state"] == "pruned" for trial in self.trials),
            "failed": sum(trial["state"] == "fail" for trial in self.trials),
            "best": self.best,
            "best_score": max(trial["score"] for trial in self.completed),
            "default_score": self.trials[0]["score"],
        }


class Search:
    """A `Search` looks for the hyperparameters that score best on the validation data.

    `space` maps each hyperparameter's name to an Optuna distribution. `make_experiment` takes a
    dictionary of hyperparameter values and returns the `Experiment` that trains with them, or
    raises `InputError` if a value is invalid.
    """

    def __init__(
        self,
        space: dict[str, Any],
        make_experiment: Callable[[dict[str, Any]], Experiment],
        seed: int,
    ) -> None:
        self.space = space
        self.make_experiment = make_experiment
        self.seed = seed
        self.warnings = NewWarningsFilter()
        self.metric = make_experiment({}).job.task.metric
        # Trying every choice and both ends of every range finds invalid values before training.
        for name, distribution in space.items():
            choices = getattr(distribution, "choices", None)
            for value in choices or (distribution.low, distribution.high):
                make_experiment({name: value})

    def run(self, journal: Path, max_trials: int | None, max_seconds: float | None) -> SearchResult:
        """Run trials until `max_trials` have ended, time is up, or no untried settings are left.

        Each trial is written to the `journal` file when it ends, so an interrupted search can
        resume. The search stops in time for the best settings to be trained once more.
        """
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            study_name="tmcli",
            storage=JournalStorage(JournalFileBackend(str(journal))),
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS),
            load_if_exists=True,
        )
        records = [
            trial.user_attrs["record"] for trial in study.trials if "record" in trial.user_attrs
        ]
        if records:
            log.info(f"Going on after {len(records)} trials.")
        while len(records) < (max_trials or math.inf):
            time_limit = math.inf
            if records and max_seconds:
                spent = SearchResult(records).seconds
                longest = max(record["seconds"] for record in records)
                if spent + 2 * longest > max_seconds:
                    log.info(f"The time is up after {len(records)} trials.")
                    break
                # A trial must end within half of the time left, since it may be trained again.
                time_limit = (max_seconds - spent) / 2
            suggestion = self._next_trial(study, records)
            if suggestion is None:
                log.info(f"No untried settings are left after {len(records)} trials.")
                break
            trial, values = suggestion
            deadline = time.monotonic() + time_limit
            records.append(self._run_trial(study, trial, values, len(records) + 1, deadline))
        result = SearchResult(records)
        if not result.completed:
            raise TrainingError(f"No trial finished. The first one failed: {records[0]['error']}")
        return result

    def _next_trial(
        self, study: Any, records: list[dict[str, Any]]
    ) -> tuple[Any, dict[str, Any]] | None:
        """Return a new Optuna trial and its settings, or None if no untried settings are found.

        `records` holds the settings and results of earlier trials. The first trial uses the default
        settings. Later ones depend only on the seed and the earlier trials, so a resumed search
        runs the same trials as an uninterrupted one.
        """
        if not records:
            return study.ask(), {}
        for attempt in range(_MAX_SAMPLING_ATTEMPTS):
            seed = hash((self.seed, len(records), attempt)) % 2**32
            if attempt == 0:
                study.sampler = optuna.samplers.TPESampler(
                    n_startup_trials=_RANDOM_TRIALS, seed=seed
                )
            else:
                study.sampler = optuna.samplers.RandomSampler(seed)
            trial = study.ask(self.space)
            values = {
                name: float(f"{value:.3g}") if isinstance(value, float) else value
                for name, value in trial.params.items()
            }
            if all(values != record["settings"] for record in records):
                return trial, values
            study.tell(trial, state=TrialState.FAIL)
        return None

    def _run_trial(
        self, study: Any, trial: Any, values: dict[str, Any], number: int, deadline: float
    ) -> dict[str, Any]:
        """Train with the hyperparameters in `values`, and report the validation score to Optuna.

        Return a dictionary of the trial's number, settings, final state, score and duration.
        """
        score = None
        state = TrialState.COMPLETE
        failure = None
        with Stopwatch() as watch:
            try:
                with self.warnings.applied():
                    score = self._score(trial, self.make_experiment(values), deadline)
            except optuna.TrialPruned:
                state = TrialState.PRUNED
            except (InputError, TrainingError) as error:
                state = TrialState.FAIL
                failure = str(error)
        # A network has reference cycles, so it would stay in memory during the next trial.
        gc.collect()
        record = {
            "trial": number,
            "settings": values,
            "state": state.name.lower(),
            "score": score,
            "seconds": watch.seconds,
        }
        if failure:
            record["error"] = failure
        trial.set_user_attr("record", record)
        study.tell(trial, score, state)
        result = failure or "pruned"
        if score is not None:
            result = self.metric.format(self.metric.oriented(score))
        tried = as_flags(values) or "the defaults"
        log.info(f"Trial {number:<2} {tried}: {result}, {duration(watch.seconds)}")
        return record

    @staticmethod
    def _score(trial: Any, experiment: Experiment, deadline: float) -> float:
        """Train an experiment and return its validation score, signed so that higher is better.

        Raise `optuna.TrialPruned` if an intermediate score is poor or the deadline passes.
        """
        evaluation_numbers = count()

        def report_score(score: float) -> None:
            trial.report(score, next(evaluation_numbers))
            if trial.should_prune() or time.monotonic() > deadline:
                raise optuna.TrialPruned

        job = experiment.job
        if job.selection or (job.folds and experiment.spec.is_quick):
            fitted = experiment.method(replace(job, watch=report_score)).fit(None)
            inputs = [example.input for example in job.selection]
            return job.selection_score(fitted.selection_predictions or fitted.model.predict(inputs))
        # With few labels, a slow method is scored on one fold. It must not look at that fold to
        # choose an epoch, since the final training has none to look at.
        fold = experiment.fold_jobs()[0]
        model = experiment.method(replace(fold, selection=[])).fit(None).model
        return fold.selection_score(model.predict([example.input for example in fold.selection]))
