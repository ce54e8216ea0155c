"""This module implements `tmcli tune`, which searches for a method's hyperparameters."""

import math
import time
from dataclasses import fields, replace
from typing import Any

from tmcli.data.dataset import digest_of
from tmcli.errors import InputError, listed
from tmcli.experiments.comparison.variants import variable_settings
from tmcli.experiments.experiment import Experiment
from tmcli.experiments.resolve_method import select_method
from tmcli.experiments.run_writer import DryRun, produce_run
from tmcli.experiments.training import prepare_experiment, train_into
from tmcli.methods.registry import METHODS
from tmcli.progress import duration, log
from tmcli.runs.folder import Draft, check_output, stage_checkpoint
from tmcli.runs.processes import process_count
from tmcli.runs.record import BEST_FILE, TRIALS_FILE, Run, write_json_lines
from tmcli.settings.fields import flag, seconds, setting_names
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.resolve import as_json, as_toml, coerce_values, requested, resolve
from tmcli.settings.run_options import RunOptions
from tmcli.settings.training import TuneSettings

# These settings control the search itself, and are not passed on to the method.
_SEARCH_SETTINGS = {"method", "trials", "max_time", "search"}
_DEFAULT_TRIALS = 20


def tune(settings: TuneSettings) -> Run | DryRun:
    """Search for the best hyperparameters on validation data, and train a final model with them.

    Only the final model is scored on the test split.
    """
    started = time.monotonic()
    if process_count() > 1:
        raise InputError("tune runs in one process. Start it without a launcher.")
    check_output(settings)
    name, fixed = select_method(settings.method, settings, _SEARCH_SETTINGS)
    base = prepare_experiment(name, resolve(METHODS[name].settings, fixed))
    if not base.job.selection and not base.folds:
        raise InputError(
            "tune chooses on a selection set or by cross-validation, and there is neither. Give "
            "more examples, and no --dev-size 0."
        )

    from tmcli.experiments.search import Search, as_flags, distributions

    def with_values(values: dict[str, Any]) -> Experiment:
        kind = METHODS[name].settings
        chosen: SupervisedSettings = resolve(kind, fixed | coerce_values(kind, values))
        return Experiment(name, chosen, base.whole, base.dataset, None, base.auxiliary_data)

    space = distributions(_search_space(name, settings, fixed))
    search = Search(space, with_values, settings.seed)
    limit = seconds(settings.max_time, "max_time") if settings.max_time else None
    trials = settings.trials
    if not trials and not limit:
        trials = _DEFAULT_TRIALS
    if settings.dry_run:
        trial_seconds = base.method().expected_seconds([])
        total = limit or math.inf
        if trials:
            # The best settings are trained once more after the last trial.
            total = min(total, trial_seconds * (trials + 1))
        return DryRun(base.request().settings | {"trials": trials, "search": list(space)}, total)
    run = base.request()
    run.command = "tune"
    run.requested = requested(settings)
    if settings.search:
        run.requested["search"] = settings.search

    def work(draft: Draft | None) -> None:
        if draft is None:
            return
        first = base.method()
        if limit and not METHODS[name].is_quick:
            trial_seconds = first.expected_seconds([])
            if 2 * trial_seconds > limit:
                raise InputError(
                    f"One training takes about {duration(trial_seconds)}, so --max-time "
                    f"{settings.max_time} leaves no room to search. Raise it, or use --train-size "
                    "or --epochs."
                )
        del first
        journal = stage_checkpoint(draft.begin(run), "trials") or draft.checkpoint
        seconds_left = limit - (time.monotonic() - started) if limit else None
        outcome = search.run(journal, trials, seconds_left)
        best = with_values(outcome.best)
        log.info(f"Best     {as_flags(outcome.best) or 'the defaults'}")
        request = best.request()
        run.settings = request.settings
        # The stage is named after the best settings, because further trials can change them, and
        # an earlier checkpoint would then not fit.
        train_into(
            replace(draft, resuming=True), run, best, stage=f"best-{digest_of([outcome.best])}"
        )
        run.training["tuning"] = outcome.facts()
        run.timing["search_seconds"] = outcome.seconds
        write_json_lines(draft.files / TRIALS_FILE, outcome.trials)
        (draft.files / BEST_FILE).write_text(as_toml(_repeatable(best)), encoding="utf-8")

    finished = produce_run(settings, run, work)
    # `produce_run` returns another run if --resume found the search already finished.
    if finished is not run:
        done = finished.training["tuning"]["trials"]
        if done < (settings.trials or 0):
            log.warning(
                f"That search ended after {done} trials. For more, start again with --overwrite."
            )
    return finished


def _search_space(name: str, settings: TuneSettings, fixed: dict[str, Any]) -> dict[str, Any]:
    """Return the hyperparameters to search, each with its candidate values or its range.

    They come from the `[search]` table of --config. Without that table, they are the default search
    space of the training method `name`, such as "svm". `fixed` holds the settings to which the user
    gave a value, and these are never searched.
    """
    configured = {key.replace("-", "_"): value for key, value in settings.search.items()}
    allowed = variable_settings(name) - METHODS[name].chosen_by.keys() - {"freeze"}
    for key in configured:
        if key not in allowed:
            raise InputError(
                f"[search]: {name} can search {listed(sorted(allowed), 40)}, but not {key}."
            )
        if key in fixed:
            raise InputError(f"{flag(key)} is both fixed and under [search]. Keep one of the two.")
    taken = set(fixed)
    if "steps" in fixed:
        taken.add("epochs")
    space = configured or {
        key: choices for key, choices in METHODS[name].space.items() if key not in taken
    }
    if not space:
        raise InputError(
            f"There is nothing left to tune in {name}. Leave a setting open, or give a [search] "
            "table in --config."
        )
    return space


def _repeatable(best: Experiment) -> dict[str, Any]:
    """Return the best trial's method and non-default settings, to save as a --config file."""
    values = as_json(best.settings)
    run_options = setting_names(RunOptions)
    return {
        field.name: values[field.name]
        for field in fields(best.settings)
        if getattr(best.settings, field.name) != field.default or field.name == "method"
        if field.name not in run_options
    }
