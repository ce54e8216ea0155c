"""This module groups runs into leaderboards, one for each test set, and ranks their methods."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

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
    """A `LeaderboardRow` holds one method result, and how it compares with its ranking's leader."""

    result: MethodResult
    gap: float | None = None
    """This is the test score minus the leader's. It is None for the leader, or if there is none."""
    p_value: float | None = None
    """This is the p-value of the gap in a paired test, after Holm's correction."""


@dataclass(eq=False)
class Leaderboard:
    """A `Leaderboard` holds the method results that were scored on the same test examples."""

    results: list[MethodResult]

    @property
    def run(self) -> Run:
        """Return one of the leaderboard's runs, for the task, data and metric that all share."""
        return self.results[0].first.run

    @property
    def metric(self) -> Metric:
        """Return the metric by which the methods are ranked."""
        return METRICS[self.run.headline_metric]

    @cached_property
    def can_rank(self) -> bool:
        """Return whether all methods were scored on the same dev split, which ranking needs."""
        fingerprints = {result.fingerprint("dev") for result in self.results}
        return len(fingerprints) == 1 and None not in fingerprints

    @cached_property
    def curves(self) -> dict[str, list[MethodResult]]:
        """Return each method's learning curve: its results from the smallest label budget up."""
        curves = defaultdict(list)
        for result in sorted(self.results, key=lambda result: result.labels_used):
            curves[result.name].append(result)
        return {name: curves[name] for name in sorted(curves)}

    @cached_property
    def finalists(self) -> list[MethodResult]:
        """Return each method's result at its largest label budget, with the best on dev first."""
        return self.ranked([curve[-1] for curve in self.curves.values()])

    @property
    def leader(self) -> MethodResult | None:
        """Return the best method on dev, or None if the methods share no dev split."""
        return self.finalists[0] if self.can_rank else None

    @cached_property
    def budgets(self) -> list[list[MethodResult]]:
        """Return a ranked list of results for each label budget, from the smallest budget up."""
        by_size = defaultdict(list)
        for result in sorted(self.results, key=lambda result: result.labels_used):
            by_size[result.size].append(result)
        return [self.ranked(results) for results in by_size.values()]

    @cached_property
    def rankings(self) -> list[list[LeaderboardRow]]:
        """Return the rows of each table of the leaderboard.

        The first table has each method at its largest label budget. Then, from the largest budget
        down, there is a table for each budget with a result that the first table lacks.
        """
        finalists = set(self.finalists)
        others = [results for results in reversed(self.budgets) if not set(results) <= finalists]
        return [self._rows(results) for results in (self.finalists, *others)]

    @cached_property
    def findings(self) -> list[str]:
        """Return the runs' findings about the data, such as duplicates or unseen labels.

        A finding that only some methods reported is prefixed with their names.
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
        """Sort method results by dev score, best first. The faster to train wins a tie.

        The order is left as it is if the methods share no dev split.
        """
        if not self.can_rank:
            return results

        def rank(result: MethodResult) -> tuple[float, float]:
            return -round(self.metric.oriented(result.score("dev")), 12), result.train_seconds

        return sorted(results, key=rank)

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
        """Return a row for each ranked result, with its test gap to the first and a p-value."""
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
    """Return two methods' counts on a split, as equally wide arrays of (resampling units, counts).

    Both use the units of the method that leaves fewer examples ungrouped.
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
        by_configuration[_configuration_key(stored.run), budget].append(stored)
    by_test: dict[Hashable, list[MethodResult]] = defaultdict(list)
    for repeats in by_configuration.values():
        for result in _method_results(repeats):
            run = result.first.run
            by_test[run.task, run.headline_metric, result.fingerprint("test")].append(result)
    for results in by_test.values():
        _assign_names(results)
    return [Leaderboard(results) for results in by_test.values()]


def _configuration_key(run: Run) -> str:
    """Return a key that is equal for runs that differ only in seed, fold and label budget."""
    options = {key: value for key, value in run.requested.items() if key not in _SAMPLING_OPTIONS}
    # Each fold has a different test split, so folds are matched by how many there are.
    _, _, fold_count = run.requested.get("fold", "").partition("/")
    test_data = fold_count or run.splits["test"].fingerprint
    return json.dumps(
        [run.variant, run.method, run.recipe, run.source_fingerprint, test_data, options],
        sort_keys=True,
    )


def _method_results(repeats: list[StoredRun]) -> list[MethodResult]:
    """Pool the runs of one configuration and label budget over their seeds and folds.

    Runs that repeat a seed each become a separate result, and so do single folds that were trained
    outside a comparison. A comparison's folds are left out until all of them are finished.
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
            complete[result.fingerprint("test"), result.fingerprint("dev")][seed] = folds
        elif len(folds) > fold_count or not folds[0].run.variant:
            separate += [MethodResult("", {seed: [stored]}) for stored in folds]
    return [MethodResult("", seeds) for seeds in complete.values()] + separate


def _assign_names(results: list[MethodResult]) -> None:
    """Name each method result after its variant, or else after its method and starting model.

    Options, and as a last resort the folder, are added where names would otherwise be ambiguous.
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
    """Return the options, such as ` --lr 0.1`, in which `run` differs from others of its method."""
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
    """Format an option's value for a method's name. An --also table is shown by its data."""
    if isinstance(value, list):
        return " ".join(_value_text(item) for item in value)
    return str(value.get("data", "...") if isinstance(value, dict) else value)
