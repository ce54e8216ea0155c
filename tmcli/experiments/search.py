"""The trials of `tmcli tune`, on Optuna. They see the selection set and never test."""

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
from tmcli.experiments.comparison.guards import Warnings
from tmcli.experiments.experiment import Experiment
from tmcli.progress import Stopwatch, duration, log
from tmcli.settings.fields import flag

_RANDOM_TRIALS, _UNPRUNED_TRIALS = 6, 3
_MOST_DRAWS = 20


def distributions(space: dict[str, Any]) -> dict[str, Any]:
    return {name: _distribution(name, span) for name, span in space.items()}


def _distribution(name: str, span: Any) -> Any:
    try:
        if isinstance(span, list):
            return CategoricalDistribution(span)
        is_whole = isinstance(span["low"], int) and isinstance(span["high"], int)
        return (IntDistribution if is_whole else FloatDistribution)(**span)
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"[search]: {name} = {span!r} cannot be searched ({error}). Give a list of choices, or "
            "a range as in {low = 1e-5, high = 1e-3, log = true}."
        ) from None


def as_flags(values: dict[str, Any]) -> str:
    return " ".join(f"{flag(key)} {value}" for key, value in values.items())


@dataclass(frozen=True)
class Outcome:
    trials: list[dict[str, Any]]

    @property
    def finished(self) -> list[dict[str, Any]]:
        return [trial for trial in self.trials if trial["state"] == "complete"]

    @property
    def best(self) -> dict[str, Any]:
        """Of equals, the earliest: the defaults stay unless something beats them."""
        return max(self.finished, key=lambda trial: trial["score"])["settings"]

    @property
    def seconds(self) -> float:
        return sum(trial["seconds"] for trial in self.trials)

    def facts(self) -> dict[str, Any]:
        return {
            "trials": len(self.trials),
            "pruned": sum(trial["state"] == "pruned" for trial in self.trials),
            "failed": sum(trial["state"] == "fail" for trial in self.trials),
            "best": self.best,
            "best_score": max(trial["score"] for trial in self.finished),
            "default_score": self.trials[0]["score"],
        }


class Search:
    def __init__(
        self, space: dict[str, Any], experiment: Callable[[dict[str, Any]], Experiment], seed: int
    ) -> None:
        """`experiment` is the one with these values in place. It refuses those that are wrong."""
        self.space, self.experiment, self.seed = space, experiment, seed
        self.warnings = Warnings()
        self.metric = experiment({}).job.task.metric
        for name, span in space.items():
            for value in getattr(span, "choices", None) or (span.low, span.high):
                experiment({name: value})

    def run(self, journal: Path, trials: int | None, seconds: float | None) -> Outcome:
        """Each trial is in the journal once it ends. Time is left for one more training."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            study_name="tmcli",
            storage=JournalStorage(JournalFileBackend(str(journal))),
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS),
            load_if_exists=True,
        )
        ended = [t.user_attrs["record"] for t in study.trials if "record" in t.user_attrs]
        if ended:
            log.info(f"Going on after {len(ended)} trials.")
        while len(ended) < (trials or math.inf):
            longest = max((trial["seconds"] for trial in ended), default=0.0)
            if ended and seconds and Outcome(ended).seconds + 2 * longest > seconds:
                log.info(f"The time is up after {len(ended)} trials.")
                break
            if (asked := self._ask(study, ended)) is None:
                log.info(f"No untried settings are left after {len(ended)} trials.")
                break
            # A trial must end within half of what is left, since it may be trained again.
            room = (seconds - Outcome(ended).seconds) / 2 if ended and seconds else math.inf
            ended.append(self._try(study, *asked, len(ended) + 1, time.monotonic() + room))
        if not Outcome(ended).finished:
            raise TrainingError(f"No trial finished. The first: {ended[0]['error']}")
        return Outcome(ended)

    def _ask(self, study: Any, ended: list[dict[str, Any]]) -> tuple[Any, dict[str, Any]] | None:
        """The first trial is of the defaults. A draw depends on the earlier trials alone."""
        if not ended:
            return study.ask(), {}
        for draw in range(_MOST_DRAWS):
            seed = hash((self.seed, len(ended), draw)) % 2**32
            study.sampler = (
                optuna.samplers.RandomSampler(seed)
                if draw
                else optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
            )
            trial = study.ask(self.space)
            values = {
                name: float(f"{value:.3g}") if isinstance(value, float) else value
                for name, value in trial.params.items()
            }
            if all(values != earlier["settings"] for earlier in ended):
                return trial, values
            study.tell(trial, state=TrialState.FAIL)
        return None

    def _try(
        self, study: Any, trial: Any, values: dict[str, Any], number: int, deadline: float
    ) -> dict[str, Any]:
        score, state, error = None, TrialState.COMPLETE, None
        with Stopwatch() as watch:
            try:
                with self.warnings.only():
                    score = self._score(trial, self.experiment(values), deadline)
            except optuna.TrialPruned:
                state = TrialState.PRUNED
            except (InputError, TrainingError) as fault:
                state, error = TrialState.FAIL, str(fault)
        # A network refers to itself, and would stay in memory beside the next.
        gc.collect()
        record = {"trial": number, "settings": values, "state": state.name.lower(), "score": score}
        record |= {"seconds": watch.seconds} | ({"error": error} if error else {})
        trial.set_user_attr("record", record)
        study.tell(trial, score, state)
        result = error or "pruned"
        if score is not None:
            result = self.metric.format(self.metric.oriented(score))
        tried = as_flags(values) or "the defaults"
        log.info(f"Trial {number:<2} {tried}: {result}, {duration(watch.seconds)}")
        return record

    @staticmethod
    def _score(trial: Any, experiment: Experiment, deadline: float) -> float:
        job, checks = experiment.job, count()

        def watch(score: float) -> None:
            trial.report(score, next(checks))
            if trial.should_prune() or time.monotonic() > deadline:
                raise optuna.TrialPruned

        fitted = experiment.method(replace(job, watch=watch)).fit(None)
        inputs = [example.input for example in job.selection]
        return job.selection_score(fitted.selection_predictions or fitted.model.predict(inputs))
