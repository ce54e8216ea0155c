"""`tmcli report`."""

from dataclasses import dataclass

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.report.runs import comparison
from tmcli.report.table import Table
from tmcli.runs.record import Run, is_run, is_unfinished, read_run
from tmcli.settings.commands import ReportSettings
from tmcli.workflows.writing import write_whole


@dataclass(frozen=True)
class Report:
    runs: dict[str, Run]
    """By folder."""
    tables: list[Table]


def report(settings: ReportSettings) -> Report:
    """Set runs side by side, and write that as Markdown if asked."""
    if settings.output and settings.output.suffix.lower() not in (".md", ".markdown"):
        raise InputError(
            f"{settings.output}: the report is Markdown. Give it a name that ends in .md."
        )
    runs = {}
    for given in settings.runs:
        inside = sorted(given.iterdir()) if given.is_dir() and not is_run(given) else []
        for folder in inside:
            if is_unfinished(folder):
                log.warning(f"{folder} is left out: it is not finished.")
        if given.is_file() and len(settings.runs) > 1:
            log.warning(f"{given} is left out: it is a file, not a run.")
            continue
        for folder in [folder for folder in inside if is_run(folder)] or [given]:
            runs[str(folder)] = read_run(folder)
    if not runs:
        raise InputError("None of these is a run. Give folders that -o made.")
    tables = comparison(runs)
    if settings.output:
        write_whole(
            settings.output, ["# Results\n", *(f"\n{table.markdown()}" for table in tables)]
        )
    return Report(runs, tables)
