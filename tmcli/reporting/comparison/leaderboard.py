"""This module groups runs into leaderboards, one for each test set, and ranks their methods."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tmcli.methods.registry import cost_rank
from tmcli.reporting.comparison.few_labels import PreferenceRanking, rank_by_preference
from tmcli.reporting.comparison.results import MethodResult, StoredRun
from tmcli.reporting.tables.runs import method_name
from tmcli.runs.record import Run
from tmcli.scoring import bootstrap
from tmcli.scoring.metrics import METRICS, Metric
from tmcli.settings.fields import flag

# These options only choose the sample of data. Runs that differ in no other are of one method.
_SAMPLING_OPTIONS = ("seed", "fold", "train_size")


@dataclass(frozen=True)
class LeaderboardRow:
    """A `LeaderboardRow` holds a method's result and its test difference from the top row."""

    result: MethodResult
    gap: float | None = None
    """This is the test score minus the top row's. It is None in that row and in unranked tables."""
    p_value: float | None = None
    """This is the Holm-corrected p-value of `gap`, from a paired permutation test."""


@dataclass(eq=False)
class Leaderboard:
    """A `Leaderboard` holds the method results that were scored on the same test examples."""

    results: list[MethodResult]

    @property
    def run(self) -> Run:
        """Return the first model's `run.json`, for the task, data and metric that all share."""
        return self.results[0].first.run

    @property
    def metric(self) -> Metric:
        """Return the metric, such as accuracy, by which this leaderboard ranks its methods."""
        return METRICS[self.run.headline_metric]

    @cached_property
    def shares_dev(self) -> bool:
        """Return whether all methods were scored on the same held-out dev split."""
        fingerprints = {result.held_out_dev for result in self.results}
        return len(fingerprints) == 1 and None not in fingerprints

    @cached_property
    def has_few_labels(self) -> bool:
        """Return whether no method has a dev split, because the same few labels allowed none."""
        runs = [result.first.run for result in self.results]
        if len({run.source_fingerprint for run in runs if run.labels_used}) != 1:
            return False
        return all("dev" not in run.splits and "dev_size" not in run.requested for run in runs)

    @property
    def can_rank(self) -> bool:
        """Return whether a winner can be picked without looking at the test scores."""
        return self.shares_dev or self.has_few_labels

    @cached_property
    def curves(self) -> dict[str, list[MethodResult]]:
        """Map each method's name to its learning curve: its results by rising training-set size."""
        curves = defaultdict(list)
        for result in sorted(self.results, key=lambda result: result.labels_used):
            curves[result.name].append(result)
        return {name: curves[name] for name in sorted(curves)}

    @cached_property
    def finalists(self) -> list[MethodResult]:
        """Return each method's result at its largest training-set size, the best first."""
        return self.ranked([curve[-1] for curve in self.curves.values()])

    @property
    def leader(self) -> MethodResult | None:
        """Return the method to use, or None if the methods cannot be ranked."""
        return self.finalists[0] if self.can_rank else None

    @cached_property
    def budgets(self) -> list[list[MethodResult]]:
        """Return one list of results for each training-set size, with the smallest size first.

        Within a list, the best method comes first.
        """
        by_size = defaultdict(list)
        for result in sorted(self.results, key=lambda result: result.labels_used):
            by_size[result.size].append(result)
        return [self.ranked(results) for results in by_size.values()]

    @cached_property
    def rankings(self) -> list[list[LeaderboardRow]]:
        """Return the leaderboard's tables, each as a list of rows with the best method first.

        The first table has each method at its largest training-set size. A table for each size
        follows, largest first. A size gets no table if it would only repeat results from the first.
        """
        finalists = set(self.finalists)
        others = [results for results in reversed(self.budgets) if not set(results) <= finalists]
        return [self._rows(results) for results in (self.finalists, *others)]

    @cached_property
    def findings(self) -> list[str]:
        """Return the runs' warnings about the data, such as duplicates or unseen labels.

        A warning that only some methods gave is prefixed with the names of those methods.
        """
        reported_by = defaultdict(list)
        for result in self.finalists:
            for finding in result.first.run.findings:
                reported_by[finding.summary].append(result.name)
        return [
            summary if len(names) == len(self.finalists) else f"{', '.join(names)}: {summary}"
            for summary, names in reported_by.items()
        ]

    def ranked(self, results: list[MethodResult]) -> list[MethodResult]:
        """Sort method results, best first, without looking at their test scores.

        On a shared dev split, the better score wins, and the cheaper method wins a tie.
        """
        if self.has_few_labels:
            return self.by_preference(results).ranked
        if not self.shares_dev:
            return results

        def rank(result: MethodResult) -> tuple[float, int, str]:
            score = round(self.metric.oriented(result.score("dev")), 12)
            return -score, cost_rank(result.first.run), result.name

        return sorted(results, key=rank)

    def by_preference(self, results: list[MethodResult]) -> PreferenceRanking:
        """Rank results that have no dev split, by cross-validation and an order of preference."""

        def is_clearly_worse(first: MethodResult, second: MethodResult) -> bool:
            gap = self.difference(first, second, "dev")
            return gap.is_clear and self.metric.oriented(gap.value) < 0

        return rank_by_preference(results, is_clearly_worse)

    def difference(
        self, first: MethodResult, second: MethodResult, split: str
    ) -> bootstrap.Difference:
        """Return the first method's score minus the second's on a split, with a 95% interval.

        The interval allows for the sampling of examples, and of seeds if there are several.
        """
        first_scores = first.by_seed(split)
        second_scores = second.by_seed(split)
        shared_seeds = first_scores.keys() & second_scores.keys()
        if len(shared_seeds) > 1:
            gaps = [first_scores[seed] - second_scores[seed] for seed in shared_seeds]
        else:
            gaps = [a - b for a in first_scores.values() for b in second_scores.values()]
        return bootstrap.difference(
            *_paired_counts(first, second, split), gaps, first.task.measure, self.metric.range
        )

    def _rows(self, ranked: list[MethodResult]) -> list[LeaderboardRow]:
        """Return a table row for each result in `ranked`, which has the best method first.

        If the methods can be ranked, each row after the first has its test score minus the
        first row's, and the Holm-corrected p-value of that difference.
        """
        if not self.can_rank:
            return [LeaderboardRow(result) for result in ranked]
        leader, *others = ranked
        p_values = [
            bootstrap.paired_permutation_test(
                *_paired_counts(other, leader, "test"), leader.task.measure
            )
            for other in others
        ]
        return [LeaderboardRow(leader)] + [
            LeaderboardRow(other, other.score("test") - leader.score("test"), p_value)
            for other, p_value in zip(others, bootstrap.holm(p_values), strict=True)
        ]


def _paired_counts(
    first: MethodResult, second: MethodResult, split: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return two methods' counts for the metric, such as true positives, for a paired test.

    The two arrays have the same shape, with a row for each example. Related examples, such as
    duplicates, are summed into one row. If the two methods group the examples differently, both
    arrays use the grouping that leaves fewer examples ungrouped.
    """
    units = min(first.units(split), second.units(split), key=lambda units: units.count(None))
    first_counts, second_counts = bootstrap.pad_to_same_width(
        [bootstrap.by_unit(result.mean_counts(split), units) for result in (first, second)]
    )
    return first_counts, second_counts


def leaderboards_of(stored_runs: list[StoredRun]) -> list[Leaderboard]:
    """Pool runs over seeds and folds, and return a leaderboard for each test set and metric."""
    by_configuration: dict[Hashable, list[StoredRun]] = defaultdict(list)
    for stored in stored_runs:
        budget = stored.run.requested.get("train_size")
        by_configuration[_configuration_key(stored.run), budget, _added_files(stored.run)].append(
            stored
        )
    by_test: dict[Hashable, list[MethodResult]] = defaultdict(list)
    for repeats in by_configuration.values():
        for result in _method_results(repeats):
            run = result.first.run
            by_test[run.task, run.headline_metric, result.fingerprint("test")].append(result)
    for results in by_test.values():
        _mark_earlier_rounds(results)
        _assign_names(results)
    return [Leaderboard(results) for results in by_test.values()]


def _added_files(run: Run) -> tuple[str, ...]:
    return tuple(run.settings.get("add") or ())


def _mark_earlier_rounds(results: list[MethodResult]) -> None:
    """Mark the results that differ from another only in having fewer rows from --add.

    The rounds of one method then form its learning curve, as several --train-sizes do.
    """
    if not any(_added_files(result.first.run) for result in results):
        return
    by_data: dict[str | None, list[MethodResult]] = defaultdict(list)
    for result in results:
        if result.size is None:
            by_data[result.first.run.source_fingerprint].append(result)
    for rounds in by_data.values():
        most_labels = max(result.labels_used for result in rounds)
        for result in rounds:
            result.is_earlier_round = result.labels_used < most_labels


def _configuration_key(run: Run) -> str:
    """Return a key that is equal for runs that differ only in seed, fold and --train-size."""
    options = {key: value for key, value in run.requested.items() if key not in _SAMPLING_OPTIONS}
    # Each fold has a different test split, so folds are matched by how many there are.
    _, _, fold_count = run.requested.get("fold", "").partition("/")
    test_data = fold_count or run.splits["test"].fingerprint
    return json.dumps(
        [run.variant, run.method, run.recipe, run.source_fingerprint, test_data, options],
        sort_keys=True,
    )


def _method_results(repeats: list[StoredRun]) -> list[MethodResult]:
    """Pool runs that differ only in seed and cross-validation fold into `MethodResult` objects.

    With cross-validation, a seed is pooled only if it has exactly one run for each fold. If a seed
    has too many runs or too few, each of them becomes a separate result. The exception is a seed
    that `tmcli compare` has not finished: its runs are left out.
    """
    by_seed: dict[int, list[StoredRun]] = defaultdict(list)
    for stored in sorted(repeats, key=lambda stored: (stored.run.settings["seed"], stored.fold)):
        by_seed[stored.run.settings["seed"]].append(stored)
    complete: dict[Hashable, dict[int, list[StoredRun]]] = defaultdict(dict)
    separate = []
    for seed, folds in by_seed.items():
        fold_count = folds[0].fold[1] if folds[0].fold else 1
        if len(folds) == len({stored.fold for stored in folds}) == fold_count:
            result = MethodResult("", {seed: folds})
            complete[result.fingerprint("test"), result.held_out_dev][seed] = folds
        elif len(folds) > fold_count or not folds[0].run.variant:
            separate += [MethodResult("", {seed: [stored]}) for stored in folds]
    return [MethodResult("", seeds) for seeds in complete.values()] + separate


def _assign_names(results: list[MethodResult]) -> None:
    """Set each result's `name`, which identifies it in tables and charts.

    The name is the one given by `tmcli compare`, or else the method, its pretrained model and any
    distinguishing options, such as `--lr 0.1`. If names still clash, the model's folder is added.
    """
    runs = [result.first.run for result in results]
    for result, run in zip(results, runs, strict=True):
        result.name = run.variant or method_name(run) + _distinguishing_options(run, runs)
    configurations = {(result.name, _configuration_key(result.first.run)) for result in results}
    configurations_per_name = Counter(name for name, _ in configurations)
    results_per_budget = Counter((result.name, result.size) for result in results)
    for result in results:
        name = result.name
        if configurations_per_name[name] > 1 or results_per_budget[name, result.size] > 1:
            result.name = f"{name} ({result.first.folder})"


def _distinguishing_options(run: Run, runs: list[Run]) -> str:
    """Return the options, such as ` --lr 0.1`, that tell `run` apart from similar models in `runs`.

    Similar models have the same method and pretrained model. The seed, the fold and --train-size
    are ignored.
    """
    namesakes = [other for other in runs if method_name(other) == method_name(run)]
    options = ""
    for key, value in run.requested.items():
        differs = any(other.requested.get(key) != value for other in namesakes)
        if differs and key not in _SAMPLING_OPTIONS:
            options += f" {flag(key)}"
            if value is not True:
                options += f" {_value_text(value)}"
    return options


def _value_text(value: Any) -> str:
    """Format an option's value for use in a method's name, so that `[3, 6]` becomes `3 6`.

    A dictionary, such as the settings of an auxiliary task (--also), is shown as its `data` path.
    """
    if isinstance(value, list):
        return " ".join(_value_text(item) for item in value)
    return str(value.get("data", "...") if isinstance(value, dict) else value)
