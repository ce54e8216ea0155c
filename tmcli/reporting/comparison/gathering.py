"""This module finds the finished runs in some folders, and builds a report from them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.results import StoredRun
from tmcli.runs.comparison import Comparison, read_comparison
from tmcli.runs.record import is_run, is_unfinished, read_run
from tmcli.settings.analysis import DEFAULT_MARGIN


def gather(paths: Sequence[Path], margin: float | None) -> Report:
    """Build a report on the trained models whose folders are `paths`, or are inside `paths`.

    The report suggests a faster-training method if its dev score is within `margin` of the best. A
    margin of 1 means 0.01, such as one percentage point of accuracy. None means the margin stored
    in the first `compare.json` found, or `DEFAULT_MARGIN` if there is no such file.
    """
    folders: dict[Path, Path] = {}
    comparisons: dict[Path, Comparison] = {}
    pending = list(paths)
    while pending:
        path = pending.pop(0)
        if path.is_file() and len(paths) > 1:
            log.warning(f"{path} is left out: it is a file, not a run.")
            continue
        children = sorted(path.iterdir()) if path.is_dir() and not is_run(path) else []
        if comparison := read_comparison(path):
            comparisons[path] = comparison
        else:
            for folder in filter(is_unfinished, children):
                log.warning(f"{folder} is left out: it is not finished.")
        nested = [folder for folder in children if folder.is_dir() and read_comparison(folder)]
        pending += nested
        outdated = [*comparison.outdated, *comparison.older_recipe] if comparison else []
        runs = [folder for folder in children if is_run(folder) and folder.name not in outdated]
        if not (runs or nested or comparison):
            # The path must be a run itself. If it is not, reading it gives the error.
            runs = [path]
        for folder in runs:
            folders.setdefault(folder.resolve(), folder)
    if not folders:
        raise InputError("None of these is a finished run. Give folders that -o made.")
    if margin is None:
        margin = next((one.margin for one in comparisons.values()), DEFAULT_MARGIN)
    return Report(_read_distinct_runs(folders.values()), comparisons, margin)


def _read_distinct_runs(folders: Iterable[Path]) -> list[StoredRun]:
    """Read the runs in `folders`, and leave out any run that is identical to an earlier one.

    Two comparisons often hold the same run, which would otherwise be ranked against itself.
    """
    distinct: dict[str, StoredRun] = {}
    runs = {folder: read_run(folder) for folder in folders}
    originals = {
        repr(run.identity()): folder for folder, run in runs.items() if run.command != "calibrate"
    }
    for folder, run in runs.items():
        key = repr((run.variant, run.identity(), run.metrics))
        if run.command == "calibrate" and (original := originals.get(repr(run.identity()))):
            log.info(f"{folder} is left out: it is a calibrated copy of {original}.")
        elif key in distinct:
            log.info(f"{folder} is left out: it is the same run as {distinct[key].folder}.")
        else:
            distinct[key] = StoredRun(folder, run)
    return list(distinct.values())
