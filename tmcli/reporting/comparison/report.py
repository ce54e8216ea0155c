"""This module defines `Report`, the content of a report before it is rendered in any format."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tmcli.errors import listed
from tmcli.reporting.comparison.decision import Decision, decide
from tmcli.reporting.comparison.leaderboard import Leaderboard, leaderboards_of
from tmcli.reporting.comparison.leaderboard_tables import leaderboard_tables
from tmcli.reporting.comparison.published import published_table
from tmcli.reporting.comparison.results import MethodResult, StoredRun
from tmcli.reporting.comparison.verdict import verdict
from tmcli.reporting.tables.runs import findings_tables, run_tables
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.comparison import Comparison

_MAX_MISSING_RUNS_NAMED = 3


@dataclass(frozen=True)
class Report:
    """A `Report` holds a set of runs, and derives their leaderboards, verdicts and caveats."""

    stored_runs: list[StoredRun]
    comparisons: dict[Path, Comparison]
    """This maps each `tmcli compare` output folder in the report to its `compare.json`."""
    margin: float
    """This is how far a faster-training method may trail the best on dev and still count as close.

    It is in hundredths of the metric, so 1 means one percentage point of accuracy.
    """

    @cached_property
    def leaderboards(self) -> list[Leaderboard]:
        """Return a leaderboard for each test set, starting with the one that has the most runs."""

        def run_count(leaderboard: Leaderboard) -> int:
            return sum(len(result.stored_runs) for result in leaderboard.results)

        scored = [stored for stored in self.stored_runs if stored.has_predictions]
        return sorted(leaderboards_of(scored), key=run_count, reverse=True)

    @cached_property
    def other_runs(self) -> list[StoredRun]:
        """Return the outputs without test predictions, such as vocabularies and language models.

        Models that `tmcli compare --refit` retrained on all splits are left out.
        """
        return [
            stored
            for stored in self.stored_runs
            if not stored.has_predictions and stored not in self._refits
        ]

    @cached_property
    def other_tables(self) -> list[TextTable]:
        """Return tables of the models that have no test predictions, and so are not ranked."""
        return run_tables({str(stored.folder): stored.run for stored in self.other_runs})

    @property
    def has_failures(self) -> bool:
        """Return whether the training of any planned model raised an error."""
        return any(one.has_failed for call in self.comparisons.values() for one in call.missing)

    def caveats(self, leaderboard: Leaderboard | None) -> list[str]:
        """Return sentences on a leaderboard's runs that failed, are unfinished, or are not ranked.

        With None, return those that belong to no leaderboard.
        """
        comparisons = self._comparisons_of(leaderboard)
        titles_by_cause = defaultdict(list)
        for comparison in comparisons.values():
            for missing in comparison.missing:
                titles_by_cause[missing.variant, missing.reason].append(missing.run)
        lines = [
            _missing_runs_caveat(variant, reason, titles)
            for (variant, reason), titles in titles_by_cause.items()
        ]
        return lines + self._unranked_caveats(comparisons)

    def warnings(self, leaderboard: Leaderboard) -> list[str]:
        """Return the distinct warnings that `compare` logged, except for findings on the data."""
        findings = {one.summary for stored in self.stored_runs for one in stored.run.findings}
        logged = [
            line for one in self._comparisons_of(leaderboard).values() for line in one.warnings
        ]
        return [warning for warning in dict.fromkeys(logged) if warning not in findings]

    def decision(self, leaderboard: Leaderboard) -> Decision:
        """Return which model of a leaderboard to use, and what to do next."""
        leader = leaderboard.leader
        refit = next((one for one in self._refits if leader and _is_refit_of(leader, one)), None)
        finalists = {result.first.folder for result in leaderboard.finalists}
        curves = (
            comparison.subsets.points
            for folder, comparison in self.comparisons.items()
            if comparison.subsets and folder / comparison.subsets.run in finalists
        )
        decision = decide(leaderboard, refit, next(curves, []))
        planned = (
            one.variant
            for call in self._comparisons_of(leaderboard).values()
            for one in call.missing
        )
        if untried := [
            name for name in dict.fromkeys(planned) if name not in (*leaderboard.curves, "refit")
        ]:
            decision.facts["Skipped"] = (
                f"These methods did not finish, and one of them may be better: {listed(untried)}. "
                '"Not in this report" says why.'
            )
        return decision

    def verdict(self, leaderboard: Leaderboard) -> list[str]:
        """Return the sentences that say which method on a leaderboard is best, and how surely."""
        return verdict(leaderboard, self.margin)

    def tables(self, leaderboard: Leaderboard) -> list[TextTable]:
        """Return a leaderboard's tables, and a table of published scores on its test set if known.

        The published scores come second, right after the main ranking.
        """
        tables = leaderboard_tables(leaderboard)
        if published := published_table(leaderboard.run):
            tables.insert(1, published)
        return tables

    def caveat_tables(self, leaderboard: Leaderboard | None) -> list[TextTable]:
        """Return a list with one section that holds the `caveats`, or an empty list."""
        lines = self.caveats(leaderboard)
        return [TextTable("Not in this report", [], [], notes=lines)] if lines else []

    def summary(self) -> list[TextTable]:
        """Return the report as brief tables for a terminal.

        The most important come last, since the end of the output is what stays on the screen.
        """
        tables = [*self.other_tables, *self.caveat_tables(None)]
        for leaderboard in reversed(self.leaderboards):
            tables += findings_tables(leaderboard.findings)
            tables += reversed(leaderboard_tables(leaderboard, brief=True))
            tables.append(TextTable("Verdict", [], [], notes=self.verdict(leaderboard)))
            tables += self.caveat_tables(leaderboard)
            tables.append(
                self.decision(leaderboard).as_table(f"Decision for {leaderboard.run.data}")
            )
        return tables

    def _comparisons_of(self, leaderboard: Leaderboard | None) -> dict[Path, Comparison]:
        """Return the comparisons whose runs are on a leaderboard, or with None, on none at all."""

        def first_leaderboard(folder: Path) -> Leaderboard | None:
            for candidate in self.leaderboards:
                if any(result.first.folder.parent == folder for result in candidate.results):
                    return candidate
            return None

        return {
            folder: comparison
            for folder, comparison in self.comparisons.items()
            if first_leaderboard(folder) is leaderboard
        }

    def _unranked_caveats(self, comparisons: dict[Path, Comparison]) -> list[str]:
        """Return sentences about the comparisons' finished runs that no leaderboard includes."""
        ranked_folders = {
            stored.folder
            for leaderboard in self.leaderboards
            for result in leaderboard.results
            for stored in result.stored_runs
        }
        lone_folds = [
            stored.folder.name
            for stored in self.stored_runs
            if stored.has_predictions and stored.folder not in ranked_folders
            if stored.folder.parent in comparisons
        ]
        older = [name for comparison in comparisons.values() for name in comparison.older_recipe]
        lines = []
        if lone_folds:
            lines.append(
                "These runs are done, but left out until their other folds are: "
                f"{listed(lone_folds, 6)}."
            )
        if older:
            lines.append(
                "These runs are kept but not ranked, since an older recipe made them: "
                f"{listed(older, 6)}."
            )
        for refit in self._refits:
            is_current = any(_is_refit_of(leader, refit) for leader in self._leaders)
            if refit.folder.parent in comparisons and not is_current:
                lines.append(
                    f"{refit.folder} is left from an earlier comparison, and is not this winner."
                )
        return lines

    @cached_property
    def _leaders(self) -> list[MethodResult]:
        return [leaderboard.leader for leaderboard in self.leaderboards if leaderboard.leader]

    @cached_property
    def _refits(self) -> list[StoredRun]:
        """Return the winning models that `tmcli compare --refit` retrained on all splits."""
        if not self.comparisons:
            return []
        return [stored for stored in self.stored_runs if stored.run.refit and stored.run.variant]


def _missing_runs_caveat(variant: str, reason: str, titles: list[str]) -> str:
    """Return a line that says which models `tmcli compare` planned but did not train, and why.

    `variant` names the compared configuration, such as `svm`, and `titles` names each of its
    missing models.
    """
    names = [title.removeprefix(f"{variant}, ") for title in titles[:_MAX_MISSING_RUNS_NAMED]]
    if len(titles) > _MAX_MISSING_RUNS_NAMED:
        names.append("...")
    noun = "run" if len(titles) == 1 else "runs"
    return f"{variant}, {len(titles)} {noun} ({'; '.join(names)}): {reason.rstrip('.')}."


def _is_refit_of(result: MethodResult, refit: StoredRun) -> bool:
    """Return whether `refit` is the first model in `result`, retrained on all splits by --refit.

    The two models must have the same method, metric, data and settings, apart from --refit.
    """
    identity = {key: value for key, value in refit.run.identity().items() if key != "--refit"}
    return result.first.run.identity() == identity
