"""`tmcli tune`."""

import time
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from tmcli.data.dataset import digest_of
from tmcli.errors import InputError, listed
from tmcli.experiments.comparison.variants import own_settings
from tmcli.experiments.experiment import Experiment
from tmcli.experiments.resolve_method import narrowed
from tmcli.experiments.run_writer import DryRun, produce
from tmcli.experiments.training import prepared, train_into
from tmcli.methods.registry import METHODS
from tmcli.progress import duration, log
from tmcli.runs.folder import FEATURES_CHECKPOINT, Draft, check_output, stage_checkpoint
from tmcli.runs.processes import process_count
from tmcli.runs.record import BEST_FILE, TRIALS_FILE, Run, write_json_lines
from tmcli.settings.fields import flag, seconds
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.resolve import as_json, as_toml, as_typed, requested, resolve
from tmcli.settings.run_options import RunOptions
from tmcli.settings.training import TuneSettings

_OF_THE_SEARCH = {"method", "trials", "max_time", "search"}
_TRIALS = 20


def tune(settings: TuneSettings) -> Run | DryRun:
    """Search on the selection set, then train with the best settings and score test once."""
    started = time.monotonic()
    if process_count() > 1:
        raise InputError("tune runs in one process. Start it without a launcher.")
    check_output(settings)
    name, fixed = narrowed(settings.method, settings, _OF_THE_SEARCH)
    base = prepared(name, resolve(METHODS[name].settings, fixed))
    if not base.job.selection:
        raise InputError(
            "tune chooses on a selection set, and there is none. Give a dev split, and a "
            "--train-size of 200 or more."
        )

    from tmcli.experiments.search import Search, as_flags, distributions

    def with_values(values: dict[str, Any]) -> Experiment:
        kind = METHODS[name].settings
        chosen: SupervisedSettings = resolve(kind, fixed | as_typed(kind, values))
        return Experiment(name, chosen, base.whole, base.dataset, None, cache, base.extras)

    cache: Path | None = None
    space = distributions(_space(name, settings, fixed))
    search = Search(space, with_values, settings.seed)
    limit = seconds(settings.max_time, "max_time") if settings.max_time else None
    trials = settings.trials or (None if limit else _TRIALS)
    if settings.dry_run:
        each = base.method().expected_seconds([])
        total = min(limit or float("inf"), each * (trials + 1) if trials else float("inf"))
        return DryRun(base.request().settings | {"trials": trials, "search": [*space]}, total)
    run = base.request()
    run.command = "tune"
    run.requested = requested(settings) | ({"search": settings.search} if settings.search else {})

    def work(draft: Draft | None) -> None:
        nonlocal cache
        if draft is None:
            return
        first = base.method()
        if (
            limit
            and not METHODS[name].is_quick
            and 2 * (each := first.expected_seconds([])) > limit
        ):
            raise InputError(
                f"One training takes about {duration(each)}, so --max-time {settings.max_time} "
                "leaves no room to search. Raise it, or use --train-size or --epochs."
            )
        del first
        journal = stage_checkpoint(draft.begin(run), "trials") or draft.checkpoint
        cache = journal.with_name(FEATURES_CHECKPOINT)
        outcome = search.run(journal, trials, limit and limit - (time.monotonic() - started))
        best = with_values(outcome.best)
        log.info(f"Best     {as_flags(outcome.best) or 'the defaults'}")
        request = best.request()
        run.settings = request.settings
        # A checkpoint from before more trials were added may be of other settings.
        train_into(
            replace(draft, resuming=True), run, best, stage=f"best-{digest_of([outcome.best])}"
        )
        run.training["tuning"] = outcome.facts()
        run.timing["search_seconds"] = outcome.seconds
        write_json_lines(draft.files / TRIALS_FILE, outcome.trials)
        (draft.files / BEST_FILE).write_text(as_toml(_repeatable(best)), encoding="utf-8")

    made = produce(settings, run, work)
    if made is not run and (done := made.training["tuning"]["trials"]) < (settings.trials or 0):
        log.warning(
            f"That search ended after {done} trials. For more, start again with --overwrite."
        )
    return made


def _space(name: str, settings: TuneSettings, fixed: dict[str, Any]) -> dict[str, Any]:
    own = {key.replace("-", "_"): value for key, value in settings.search.items()}
    allowed = own_settings(name) - METHODS[name].chosen_by.keys() - {"freeze"}
    for key in own:
        if key not in allowed:
            raise InputError(
                f"[search]: {name} can search {listed(sorted(allowed), 40)}; not {key}."
            )
        if key in fixed:
            raise InputError(f"{flag(key)} is both fixed and under [search]. Keep one of the two.")
    taken = fixed.keys() | ({"epochs"} if "steps" in fixed else set())
    space = own or {key: span for key, span in METHODS[name].space.items() if key not in taken}
    if not space:
        raise InputError(
            f"There is nothing left to tune in {name}. Leave a setting open, or give a [search] "
            "table in --config."
        )
    return space


def _repeatable(best: Experiment) -> dict[str, Any]:
    """The settings with which the method's own command trains the same model."""
    values, of_the_call = as_json(best.settings), {field.name for field in fields(RunOptions)}
    return {
        field.name: values[field.name]
        for field in fields(best.settings)
        if getattr(best.settings, field.name) != field.default or field.name == "method"
        if field.name not in of_the_call
    }
