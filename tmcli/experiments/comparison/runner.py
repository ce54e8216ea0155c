"""This module trains the planned runs of a comparison, and keeps its record."""

import gc
from collections import Counter
from itertools import groupby

from tmcli.errors import InputError, TrainingError, listed
from tmcli.experiments.comparison.encoder_choice import EncoderChooser, takes_chosen_encoder
from tmcli.experiments.comparison.guards import (
    NewWarningsFilter,
)
from tmcli.experiments.comparison.older_recipes import holds_older_recipe, older_runs, set_aside
from tmcli.experiments.comparison.planning import PlannedRun, Planner, expected_seconds
from tmcli.experiments.comparison.remote import train_on
from tmcli.experiments.comparison.subsets import identity_of, stand_in, subset_curve
from tmcli.experiments.comparison.variants import Variant
from tmcli.experiments.experiment import check_held_out_labels
from tmcli.experiments.training import run_experiment
from tmcli.methods.registry import is_trivial
from tmcli.progress import duration, log, silently, without_bars
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.results import MethodResult
from tmcli.runs.cluster import Cluster
from tmcli.runs.comparison import FAILED, Comparison, Missing, write_comparison
from tmcli.runs.folder import check_clashes
from tmcli.runs.record import Run, is_run, read_run
from tmcli.scoring.metrics import METRICS
from tmcli.settings.method_options import LayerOptions
from tmcli.settings.resolve import command_line
from tmcli.settings.training import CompareSettings

REFIT_FOLDER = "refit"
# If the remaining runs will take longer than this, a note says how to shorten the comparison.
_LONG_WAIT_SECONDS = 300
# The runs for the forecast add at most this share to the time, or else this many seconds.
_FORECAST_SHARE = 0.2
_LEAST_FORECAST_SECONDS = 1
# The report gives one of these reasons for a run that is missing but did not fail.
OUT_OF_TIME = "cut short by --max-time"
INTERRUPTED = "not reached before an interruption"


class ComparisonRunner:
    """This class trains the models that `compare` needs, and tracks the pending and failed ones."""

    def __init__(
        self, settings: CompareSettings, planner: Planner, variants: list[Variant]
    ) -> None:
        self.settings = settings
        self.planner = planner
        self.warnings = NewWarningsFilter()
        planner.scored(planner.folds[0]).announce()
        self.encoders = EncoderChooser(settings)
        with self.warnings.applied():
            self.planned = [run for variant in variants for run in planner.runs(variant)]
            largest = max(self.planned, key=lambda run: len(run.experiment.job.train))
            check_held_out_labels(largest.experiment.dataset, largest.experiment.job.labels)
        self.pending = [run for run in self.planned if not run.earlier]
        for run in self.pending:
            if is_run(run.folder) and run.experiment.settings.overwrite:
                check_clashes(run.experiment.settings, run.experiment.request())
        self.failures: dict[str, str] = {}
        """This maps the title of each failed run to the reason for its failure."""
        self.refit_is_due = settings.refit
        self.subsets = (
            planner.earlier.subsets if planner.earlier and not settings.overwrite else None
        )
        self.outdated = planner.outdated | {
            run.folder.name
            for run in self.pending
            if is_run(run.folder) and run.experiment.settings.overwrite
        }
        done = len(self.planned) - len(self.pending)
        names = listed(dict.fromkeys(run.variant.name for run in self.planned), 30)
        status = f"Runs     {len(self.planned):,} of {names}"
        if done:
            status += f"; {done:,} are done"
        log.info(status)

    def train(self) -> None:
        """Train the models that are still to be trained, starting with the quick methods.

        An estimate of the remaining time is logged before the slow methods start.
        """
        for run in [run for run in self.pending if run.variant.spec.is_quick]:
            self._train(run)
        if slow := [run for run in self.pending if not run.variant.spec.is_quick]:
            self._choose_encoders(slow)
            self.estimate(slow)
        for run in slow:
            if run.title not in self.failures:
                self._train(run)

    def train_on(self, cluster: Cluster) -> None:
        """Train the models that are still to be trained, on the workers of a cluster."""
        runs = list(self.pending)
        with self.warnings.applied():
            choosing = [run.experiment for run in runs if takes_chosen_encoder(run.experiment)]
            self.encoders.try_on(cluster, choosing)
        self._choose_encoders(runs)
        for planned in runs:
            _set_aside_older_recipe(planned)
        outcomes = train_on(cluster, [planned.experiment for planned in runs])
        for _ in runs:
            with self.warnings.applied():
                index, outcome = next(outcomes)
            if isinstance(outcome, Run):
                self._record_finished(runs[index], outcome)
            else:
                self._fail(runs[index].title, [runs[index]], outcome)

    def _choose_encoders(self, runs: list[PlannedRun]) -> None:
        """Give the best encoder of the short list to each of the runs that names no encoder."""
        needing = [run for run in runs if run.variant.spec.is_transformer]
        chosen = Counter[str]()
        for run in needing:
            experiment = run.experiment
            if LayerOptions.of(experiment.settings).model:
                continue
            # This comes outside the filter, so that the language and any download are announced.
            candidates = experiment.encoders()
            if takes_chosen_encoder(experiment):
                if not chosen and len(candidates) > 1:
                    log.info(f"Encoder  trying {' and '.join(candidates)}, frozen")
                with self.warnings.applied():
                    experiment.chosen_encoder = self.encoders.best_for(experiment)
                chosen[experiment.chosen_encoder] += 1
        if len(chosen) == 1:
            log.info(f"Encoder  {listed(chosen)}")
        elif chosen:
            counts = (f"{name} for {count} runs" for name, count in chosen.items())
            log.info(f"Encoder  {', '.join(counts)}")

    def estimate(self, pending: list[PlannedRun]) -> float:
        """Log and return the expected number of seconds that training the `pending` models takes.

        If a method raises an error while its time is estimated, all its pending models are marked
        as failed, with one warning.
        """
        times = {}
        for name, group in groupby(pending, lambda run: run.variant.name):
            runs = list(group)
            try:
                with self.warnings.applied():
                    times[name] = expected_seconds(runs)
            except Exception as error:
                self._fail(name, runs, error)
        if times:
            each = listed(f"{name} {duration(spent)}" for name, spent in times.items())
            log.info(f"Expected about {duration(sum(times.values()))} more: {each}")
        if sum(times.values()) > _LONG_WAIT_SECONDS:
            log.info("         To shorten it, use --methods, --train-sizes or --max-time.")
        return sum(times.values())

    def train_on_subsets(self, report: Report, seconds_so_far: float) -> None:
        """Measure how a cheap method's score grows with the labels, unless that is known."""
        planned_by_folder = {run.folder: run for run in self.planned}
        for leaderboard in report.leaderboards:
            result = stand_in(leaderboard)
            if not (result and (planned := planned_by_folder.get(result.first.folder))):
                continue
            run = result.first.run
            if self.subsets and self.subsets.identity == identity_of(run):
                return
            # A comparison that was resumed has spent its time in earlier commands.
            recorded = sum(sum(stored.run.timing.values()) for stored in report.stored_runs)
            allowed = max(_LEAST_FORECAST_SECONDS, _FORECAST_SHARE * max(seconds_so_far, recorded))
            try:
                with silently(), without_bars():
                    self.subsets = subset_curve(planned, run, allowed)
            except (InputError, TrainingError) as error:
                log.warning(f"There is no forecast for more labels. {error}")
            return

    def refit(self, report: Report) -> None:
        """Retrain the comparison's best method on train, dev and test together, into `refit/`.

        No data is left on which to score the new model. It is saved with the scores that `report`
        gives for the same method when trained with data held out.
        """
        variant_by_folder = {run.folder: run.variant for run in self.planned}
        leaderboards = (
            leaderboard
            for leaderboard in report.leaderboards
            if any(result.first.folder in variant_by_folder for result in leaderboard.results)
        )
        winner = next((leaderboard.leader for leaderboard in leaderboards), None)
        if winner and not winner.labels_used:
            log.warning(f"{winner.name} leads, and learns from no labels, so nothing is refitted.")
        elif (
            winner is None
            or winner.size is not None
            or winner.first.folder not in variant_by_folder
        ):
            log.warning("No method of this command leads on all examples, so none is refitted.")
        elif is_trivial(winner.first.run):
            log.warning("No method beats a constant answer on dev, so none is refitted.")
        else:
            experiment = self.planner.refit(variant_by_folder[winner.first.folder], REFIT_FOLDER)
            experiment.chosen_encoder = winner.first.run.started_from
            folder = experiment.settings.output
            if not self.settings.overwrite and holds_older_recipe(folder):
                set_aside(folder)
            is_done = (
                is_run(folder) and read_run(folder).identity() == experiment.request().identity()
            )
            if self.settings.overwrite or not is_done:
                log.info(f"Refit    {winner.name} on all examples, into {folder}")
                with self.warnings.applied():
                    run_experiment(experiment, earlier=_over_all_folds(winner))
        self.refit_is_due = False

    def missing(self, default_reason: str) -> list[Missing]:
        """List the planned models that are not yet trained, each with the reason why.

        The reason is the error message if training failed, and `default_reason` otherwise.
        """
        runs = [
            Missing(
                variant=run.variant.name,
                run=run.title,
                reason=self.failures.get(run.title, default_reason),
            )
            for run in self.pending
        ]
        if self.refit_is_due:
            runs.append(Missing(variant="refit", run="the refit", reason=default_reason))
        return runs

    def write_record(self, why_missing: str) -> None:
        """Write `compare.json`, which lists the planned models and why any are not yet trained.

        `why_missing` is the reason given for an untrained model that has not failed, such as a
        timeout.
        """
        write_comparison(self.settings.output, self.record(why_missing))

    def record(self, why_missing: str) -> Comparison:
        """Return the content of `compare.json`."""
        runs = [run.folder.name for run in self.planned]
        earlier = self.planner.earlier
        calls = earlier.calls_beyond(runs) if earlier else []
        folder = self.settings.output
        return Comparison(
            command=command_line("compare", self.settings),
            variants=self.settings.variants,
            runs=runs,
            earlier=[call for call in calls if any(is_run(folder / name) for name in call.runs)],
            margin=self.settings.margin,
            missing=self.missing(why_missing),
            outdated=sorted(self.outdated),
            older_recipe=older_runs(folder),
            warnings=self.warnings.messages,
            subsets=self.subsets,
        )

    def _train(self, planned: PlannedRun) -> None:
        _set_aside_older_recipe(planned)
        try:
            with self.warnings.applied():
                run = run_experiment(planned.experiment)
        except Exception as error:
            self._fail(planned.title, [planned], error)
            return
        finally:
            # A network has reference cycles, and would stay in memory while the next one trains.
            if not planned.variant.spec.is_quick:
                gc.collect()
        self._record_finished(planned, run)

    def _record_finished(self, planned: PlannedRun, run: Run) -> None:
        self.pending.remove(planned)
        self.outdated.discard(planned.folder.name)
        self.write_record(INTERRUPTED)
        position = f"{len(self.planned) - len(self.pending)}/{len(self.planned)}"
        outcome = duration(run.timing["train_seconds"])
        if dev := run.metrics["dev"]:
            score = METRICS[run.headline_metric].format(dev[run.headline_metric], brief=True)
            outcome = f"dev {score}, {outcome}"
        log.info(f"{position:<8} {planned.title}: {outcome}")

    def _fail(self, title: str, runs: list[PlannedRun], error: Exception) -> None:
        """Warn that training these models failed, and keep the error's message for the report."""
        if isinstance(error, InputError | TrainingError):
            message = str(error)
        else:
            message = f"{type(error).__name__}: {error}"
        cause = " ".join(message.split())[:400]
        log.warning(f"{title} failed, and the others go on. {cause}")
        self.failures |= dict.fromkeys((run.title for run in runs), FAILED + cause)


def _set_aside_older_recipe(planned: PlannedRun) -> None:
    if not planned.experiment.settings.overwrite and holds_older_recipe(planned.folder):
        set_aside(planned.folder)


def _over_all_folds(winner: MethodResult) -> Run:
    """Return the training settings and scores of the best method in a comparison.

    A method may have several models, one for each seed or fold, and the result describes the first.
    Under cross-validation, its only scores are test scores, computed on the pooled predictions of
    all folds.
    """
    run = winner.first.run
    if not winner.first.fold:
        return run
    task = winner.task
    records = winner.records
    gold = [record["gold"] for record in records]
    test = task.score(gold, [task.recorded(record) for record in records])
    return run.model_copy(
        update={
            "out_of_fold": None,
            "metrics": {"dev": None, "test": test | {"folds": winner.first.fold[1]}},
        }
    )
