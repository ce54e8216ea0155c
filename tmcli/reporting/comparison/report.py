"""This module defines `Report`, the content of a report before it is rendered in any format."""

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
from tmcli.reporting.tables.runs import findings_tables, run_tables
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.comparison import Comparison

_MAX_MISSING_RUNS_NAMED = 3


@dataclass(frozen=True)
class Report:
    """A `Report` holds a set of runs, and derives their leaderboards, verdicts and caveats."""

    stored_runs: list[StoredRun]
    comparisons: list[Comparison]
    """These hold the `compare.json` of each `tmcli compare` output folder in the report."""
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
        return any(one.has_failed for call in self.comparisons for one in call.missing)

    @cached_property
    def caveats(self) -> list[str]:
        """Return sentences about the runs that failed, are unfinished, or are not ranked."""
        titles_by_cause = defaultdict(list)
        for comparison in self.comparisons:
            for missing in comparison.missing:
                titles_by_cause[missing.variant, missing.reason].append(missing.run)
        lines = [
            _missing_runs_caveat(variant, reason, titles)
            for (variant, reason), titles in titles_by_cause.items()
        ]
        return lines + self._unranked_caveats()

    @cached_property
    def models_to_ship(self) -> list[str]:
        """Return a sentence for each leaderboard that names the folder of its best model.

        The list is empty unless the runs come from `tmcli compare`. A leaderboard gets no sentence
        if its winner ignores the text, as the majority baseline does.
        """
        if not self.comparisons:
            return []
        leaders = [leader for leader in self._leaders if not is_trivial(leader.first.run)]
        return [self._model_to_ship(leader) for leader in leaders]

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

    def closing_sections(self) -> list[TextTable]:
        """Return the report's last two sections, leaving out any that is empty.

        One lists the models that failed, are unfinished or are not ranked. The other names the
        folder of each leaderboard's best model.
        """
        sections = {"Not in this report": self.caveats, "To ship": self.models_to_ship}
        return [TextTable(title, [], [], notes=lines) for title, lines in sections.items() if lines]

    def summary(self) -> list[TextTable]:
        """Return the report as brief tables for a terminal.

        The most important come last, since the end of the output is what stays on the screen.
        """
        tables = list(self.other_tables)
        for leaderboard in reversed(self.leaderboards):
            tables += findings_tables(leaderboard.findings)
            tables += reversed(leaderboard_tables(leaderboard, brief=True))
            tables.append(TextTable("Verdict", [], [], notes=self.verdict(leaderboard)))
        return tables + self.closing_sections()

    def _unranked_caveats(self) -> list[str]:
        """Return sentences about finished runs that no leaderboard includes."""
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
        ]
        older = [name for comparison in self.comparisons for name in comparison.older_recipe]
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
            if not any(_is_refit_of(leader, refit) for leader in self._leaders):
                lines.append(
                    f"{refit.folder} is left from an earlier comparison, and is not this winner."
                )
        return lines

    def _model_to_ship(self, leader: MethodResult) -> str:
        """Return a sentence that says which folder holds the best method's model.

        If --refit retrained that method on all splits, the retrained model's folder is named.
        """
        for refit in self._refits:
            if _is_refit_of(leader, refit):
                return (
                    f"{refit.folder} holds {refit.run.variant}, trained again on all "
                    f"{(refit.run.refit or {})['examples']:,} labelled examples. "
                    "The scores are the earlier model's."
                )
        sentence = f"{leader.first.folder} holds {leader.name}"
        sentence += ", the best on dev." if leader.held_out_dev else "."
        if leader.first.fold:
            sentence += " That is one fold's model; --refit trains on every row."
        return sentence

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
