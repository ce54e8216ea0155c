"""All that a report says, before it is given a form."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from tmcli.errors import listed
from tmcli.methods.registry import is_trivial
from tmcli.reporting.comparison.leaderboard import Leaderboard, leaderboards_of
from tmcli.reporting.comparison.leaderboard_tables import leaderboard_tables
from tmcli.reporting.comparison.published import published_table
from tmcli.reporting.comparison.results import MethodResult, StoredRun
from tmcli.reporting.comparison.verdict import verdict
from tmcli.reporting.tables.runs import comparison, findings_tables
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.comparison import Comparison


@dataclass(frozen=True)
class Report:
    results: list[StoredRun]
    comparisons: list[Comparison]
    margin: float

    @cached_property
    def leaderboards(self) -> list[Leaderboard]:
        """The largest first."""
        scored = [result for result in self.results if result.has_predictions]
        found = leaderboards_of(scored)
        return sorted(
            found, key=lambda leaderboard: -sum(len(entry.results) for entry in leaderboard.entries)
        )

    @cached_property
    def others(self) -> list[StoredRun]:
        """Those with no test predictions to compare: vocabularies and pretrained models, say."""
        return [r for r in self.results if not r.has_predictions and r not in self._refits]

    @cached_property
    def other_tables(self) -> list[TextTable]:
        return comparison({str(result.folder): result.run for result in self.others})

    @cached_property
    def caveats(self) -> list[str]:
        """What is missing, and what was made besides the runs."""
        runs = defaultdict(list)
        for missing in (missing for record in self.comparisons for missing in record.missing):
            runs[missing.variant, missing.reason].append(missing.run)
        return [
            f"{variant}, {len(titles)} run{'s' * (len(titles) > 1)} "
            f"({'; '.join(title.removeprefix(f'{variant}, ') for title in titles[:3])}"
            f"{'; ...' * (len(titles) > 3)}): {reason.rstrip('.')}."
            for (variant, reason), titles in runs.items()
        ] + self._left_out()

    @cached_property
    def shipped(self) -> list[str]:
        """Where each study's model to use is."""
        return [
            self._model_of(leader)
            for leader in self._leaders
            if self.comparisons and not is_trivial(leader.first.run)
        ]

    def verdict(self, leaderboard: Leaderboard) -> list[str]:
        return verdict(leaderboard, self.margin)

    def tables(self, leaderboard: Leaderboard) -> list[TextTable]:
        first, *others = leaderboard_tables(leaderboard)
        return [first, *filter(None, [published_table(leaderboard.run)]), *others]

    def summary(self) -> list[TextTable]:
        """For a terminal, where the end is read first."""
        tables = list(self.other_tables)
        for leaderboard in reversed(self.leaderboards):
            tables += findings_tables(leaderboard.findings)
            tables += reversed(leaderboard_tables(leaderboard, brief=True))
            tables.append(TextTable("Verdict", [], [], notes=self.verdict(leaderboard)))
        notes = (("Not in this report", self.caveats), ("To ship", self.shipped))
        return tables + [TextTable(title, [], [], notes=lines) for title, lines in notes if lines]

    def _left_out(self) -> list[str]:
        used = {
            r.folder
            for leaderboard in self.leaderboards
            for entry in leaderboard.entries
            for r in entry.results
        }
        partial = [
            r.folder.name for r in self.results if r.has_predictions and r.folder not in used
        ]
        stale = [
            refit.folder
            for refit in self._refits
            if not any(_is_refit_of(leader, refit) for leader in self._leaders)
        ]
        lines = []
        if partial:
            lines.append(f"Done, but left out until their other folds are: {listed(partial, 6)}.")
        if older := [name for record in self.comparisons for name in record.older_recipe]:
            lines.append(
                f"Kept but not ranked, since an older recipe made them: {listed(older, 6)}."
            )
        return lines + [
            f"{folder} is left from an earlier comparison, and is not this winner."
            for folder in stale
        ]

    def _model_of(self, leader: MethodResult) -> str:
        if refit := next((refit for refit in self._refits if _is_refit_of(leader, refit)), None):
            return (
                f"{refit.folder} holds {refit.run.variant}, trained again on all "
                f"{(refit.run.refit or {})['examples']:,} labels. "
                "The scores are the earlier model's."
            )
        return (
            f"{leader.first.folder} holds {leader.name}, the best on dev."
            + " That is one fold's model; --refit trains on every row." * bool(leader.first.fold)
        )

    @cached_property
    def _leaders(self) -> list[MethodResult]:
        return [leaderboard.leader for leaderboard in self.leaderboards if leaderboard.leader]

    @cached_property
    def _refits(self) -> list[StoredRun]:
        refits = [r for r in self.results if r.run.refit and r.run.variant]
        return refits if self.comparisons else []


def _is_refit_of(entry: MethodResult, refit: StoredRun) -> bool:
    asked = {key: value for key, value in refit.run.identity().items() if key != "--refit"}
    return entry.first.run.identity() == asked
