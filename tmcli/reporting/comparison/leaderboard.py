"""Entries that were scored on the same test examples, and so can be ranked."""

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

_OF_THE_DRAW = ("seed", "fold", "train_size")


@dataclass(frozen=True)
class LeaderboardRow:
    entry: MethodResult
    gap: float | None = None
    """On test, to the leader. None for the leader, and where there is none."""
    p_value: float | None = None
    """After Holm's correction."""


@dataclass(eq=False)
class Leaderboard:
    entries: list[MethodResult]

    @property
    def run(self) -> Run:
        """One that stands for all in what they share."""
        return self.entries[0].first.run

    @property
    def metric(self) -> Metric:
        """Return the metric by which the methods are ranked."""
        return METRICS[self.run.headline_metric]

    @cached_property
    def can_rank(self) -> bool:
        """Choices are made on dev, so all must have had the same."""
        devs = {entry.fingerprint("dev") for entry in self.entries}
        return len(devs) == 1 and None not in devs

    @cached_property
    def curves(self) -> dict[str, list[MethodResult]]:
        """For each method, its entries from the fewest labels to the most."""
        curves = defaultdict(list)
        for entry in sorted(self.entries, key=lambda entry: entry.labels_used):
            curves[entry.name].append(entry)
        return dict(sorted(curves.items(), key=lambda curve: curve[0]))

    @cached_property
    def finalists(self) -> list[MethodResult]:
        """Each method at its largest budget, the best on dev first."""
        return self.ranked([curve[-1] for curve in self.curves.values()])

    @property
    def leader(self) -> MethodResult | None:
        return self.finalists[0] if self.can_rank else None

    @cached_property
    def budgets(self) -> list[list[MethodResult]]:
        """The entries of each budget, ranked, from the fewest labels to the most."""
        by_size = defaultdict(list)
        for entry in sorted(self.entries, key=lambda entry: entry.labels_used):
            by_size[entry.size].append(entry)
        return [self.ranked(entries) for entries in by_size.values()]

    @cached_property
    def standings(self) -> list[list[LeaderboardRow]]:
        """The finalists, and then each budget that has any other entry, the largest first."""
        others = [b for b in reversed(self.budgets) if not set(b) <= set(self.finalists)]
        return [self._tested(entries) for entries in (self.finalists, *others)]

    @cached_property
    def findings(self) -> list[str]:
        """What the runs found about the data. One that only some found is under their names."""
        finders = defaultdict(list)
        for entry in self.finalists:
            for finding in entry.first.run.findings:
                finders[finding.summary].append(entry.name)
        return [
            summary if len(names) == len(self.finalists) else f"{', '.join(names)}: {summary}"
            for summary, names in finders.items()
        ]

    def ranked(self, entries: list[MethodResult]) -> list[MethodResult]:
        if not self.can_rank:
            return entries

        def rank(entry: MethodResult) -> tuple[float, float]:
            return -round(self.metric.oriented(entry.score("dev")), 12), entry.train_seconds

        return sorted(entries, key=rank)

    def difference(
        self, first: MethodResult, second: MethodResult, split: str
    ) -> bootstrap.Difference:
        """Its interval allows for the examples and, where there are several, for the seeds."""
        ours, theirs = first.by_seed(split), second.by_seed(split)
        if len(shared := ours.keys() & theirs.keys()) > 1:
            gaps = [ours[seed] - theirs[seed] for seed in shared]
        else:
            gaps = [a - b for a in ours.values() for b in theirs.values()]
        return bootstrap.difference(
            *self._units(first, second, split), gaps, first.task.measure, self.metric.range
        )

    def _tested(self, entries: list[MethodResult]) -> list[LeaderboardRow]:
        if not self.can_rank:
            return [*map(LeaderboardRow, entries)]
        leader, *others = entries
        raw = [
            bootstrap.paired_p(*self._units(other, leader, "test"), leader.task.measure)
            for other in others
        ]
        return [LeaderboardRow(leader)] + [
            LeaderboardRow(other, other.score("test") - leader.score("test"), p_value)
            for other, p_value in zip(others, bootstrap.holm(raw), strict=True)
        ]

    def _units(
        self, first: MethodResult, second: MethodResult, split: str
    ) -> tuple[np.ndarray, np.ndarray]:
        groups = min(first.groups(split), second.groups(split), key=lambda own: own.count(None))
        one, other = bootstrap.widened(
            [bootstrap.by_unit(e.mean_counts(split), groups) for e in (first, second)]
        )
        return one, other


def leaderboards_of(results: list[StoredRun]) -> list[Leaderboard]:
    kinds: dict[Hashable, list[StoredRun]] = defaultdict(list)
    for result in results:
        kinds[_kind(result.run), result.run.requested.get("train_size")].append(result)
    by_test: dict[Hashable, list[MethodResult]] = defaultdict(list)
    for entry in (entry for alike in kinds.values() for entry in _entries(alike)):
        run = entry.first.run
        by_test[run.task, run.headline_metric, entry.fingerprint("test")].append(entry)
    for entries in by_test.values():
        _name(entries)
    return [Leaderboard(entries) for entries in by_test.values()]


def _kind(run: Run) -> str:
    """Equal for runs of one method on one source, whatever their draw."""
    options = {key: value for key, value in run.requested.items() if key not in _OF_THE_DRAW}
    cuts = [*run.requested.get("fold", "").split("/")[1:]] or [run.splits["test"].fingerprint]
    return json.dumps(
        [run.variant, run.method, run.recipe, run.source_fingerprint, cuts, options], sort_keys=True
    )


def _entries(alike: list[StoredRun]) -> list[MethodResult]:
    """One over all seeds. Runs that repeat a seed, and single folds, stand by themselves.

    A comparison's folds count only once all are there.
    """
    seeds: dict[int, list[StoredRun]] = defaultdict(list)
    for result in sorted(alike, key=lambda result: (result.run.settings["seed"], result.fold)):
        seeds[result.run.settings["seed"]].append(result)
    whole: dict[Hashable, dict[int, list[StoredRun]]] = defaultdict(dict)
    alone = []
    for seed, folds in seeds.items():
        count = folds[0].fold[1] if folds[0].fold else 1
        if len(folds) == len({result.fold for result in folds}) == count:
            entry = MethodResult("", {seed: folds})
            whole[entry.fingerprint("test"), entry.fingerprint("dev")][seed] = folds
        elif len(folds) > count or not folds[0].run.variant:
            alone += [MethodResult("", {seed: [result]}) for result in folds]
    return [MethodResult("", by_seed) for by_seed in whole.values()] + alone


def _name(entries: list[MethodResult]) -> None:
    """The method and its model, and as much more as tells the entries apart."""
    runs = [entry.first.run for entry in entries]
    for entry, run in zip(entries, runs, strict=True):
        entry.name = run.variant or method_name(run)
        if not run.variant:
            rivals = [other.requested for other in runs if method_name(other) == method_name(run)]
            entry.name += "".join(
                f" {flag(key)}" + ("" if value is True else f" {_brief(value)}")
                for key, value in run.requested.items()
                if key not in _OF_THE_DRAW and any(other.get(key) != value for other in rivals)
            )
    kinds = Counter(name for name, _ in {(entry.name, _kind(entry.first.run)) for entry in entries})
    twins = Counter((entry.name, entry.size) for entry in entries)
    for entry in [e for e in entries if kinds[e.name] > 1 or twins[e.name, e.size] > 1]:
        entry.name += f" ({entry.first.folder})"


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_brief, value))
    return str(value.get("data", "...") if isinstance(value, dict) else value)
