"""All that a report says, before it is given a form."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from tmcli.report.published import published_table
from tmcli.report.results import Result
from tmcli.report.runs import comparison
from tmcli.report.standings import standing_tables
from tmcli.report.studies import Study, studies_of
from tmcli.report.table import Table
from tmcli.report.verdict import verdict
from tmcli.runs.comparison import Comparison


@dataclass(frozen=True)
class Report:
    results: list[Result]
    comparisons: list[Comparison]
    margin: float

    @cached_property
    def studies(self) -> list[Study]:
        """The largest first."""
        found = studies_of([result for result in self.results if result.has_predictions])
        return sorted(found, key=lambda study: -sum(len(entry.results) for entry in study.entries))

    @cached_property
    def other_tables(self) -> list[Table]:
        """For runs with no test predictions to compare: vocabularies and pretrained models, say."""
        others = [r for r in self.results if not r.has_predictions and r not in self._refits]
        return comparison({str(result.folder): result.run for result in others})

    @cached_property
    def caveats(self) -> list[str]:
        """What is missing, and what was made besides the runs."""
        runs = defaultdict(list)
        for missing in (missing for record in self.comparisons for missing in record.missing):
            runs[missing.variant, missing.reason].append(missing.run)
        return [
            f"{titles[0]}: {reason.rstrip('.')}."
            if len(titles) == 1
            else f"{len(titles)} runs of {variant}, from {titles[0].removeprefix(f'{variant}, ')} "
            f"on: {reason.rstrip('.')}."
            for (variant, reason), titles in runs.items()
        ]

    @cached_property
    def shipped(self) -> list[str]:
        return [
            f"{result.folder} holds {result.run.variant}, trained again on all "
            f"{(result.run.refit or {})['examples']:,} labels. The scores are the earlier model's."
            for result in self._refits
        ]

    def verdict(self, study: Study) -> list[str]:
        return verdict(study, self.margin)

    def tables(self, study: Study) -> list[Table]:
        first, *others = standing_tables(study)
        return [first, *filter(None, [published_table(study.run)]), *others]

    def summary(self) -> list[Table]:
        """For a terminal, where the end is read first."""
        tables = list(self.other_tables)
        for study in reversed(self.studies):
            tables += reversed(standing_tables(study, brief=True))
            tables.append(Table("Verdict", [], [], notes=self.verdict(study)))
        notes = (("Not in this report", self.caveats), ("To ship", self.shipped))
        return tables + [Table(title, [], [], notes=lines) for title, lines in notes if lines]

    @cached_property
    def _refits(self) -> list[Result]:
        return [r for r in self.results if r.run.refit and r.run.variant and not r.has_predictions]
