"""Find the runs in some folders, and make a report of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.results import StoredRun
from tmcli.runs.comparison import read_comparison
from tmcli.runs.record import is_run, is_unfinished, read_run
from tmcli.settings.analysis import DEFAULT_MARGIN


def gather(given: Sequence[Path], margin: float | None) -> Report:
    """From run folders, and from folders that hold runs or comparisons."""
    folders: dict[Path, Path] = {}
    comparisons = []
    pending = list(given)
    while pending:
        path = pending.pop(0)
        if path.is_file() and len(given) > 1:
            log.warning(f"{path} is left out: it is a file, not a run.")
            continue
        inside = sorted(path.iterdir()) if path.is_dir() and not is_run(path) else []
        if comparison := read_comparison(path):
            comparisons.append(comparison)
        else:
            for folder in filter(is_unfinished, inside):
                log.warning(f"{folder} is left out: it is not finished.")
        nested = [folder for folder in inside if folder.is_dir() and read_comparison(folder)]
        pending += nested
        outdated = [*comparison.outdated, *comparison.older_recipe] if comparison else []
        current = [folder for folder in inside if is_run(folder) and folder.name not in outdated]
        for folder in current or ([] if nested or comparison else [path]):
            folders.setdefault(folder.resolve(), folder)
    if not folders:
        raise InputError("None of these is a finished run. Give folders that -o made.")
    if margin is None:
        margin = comparisons[0].margin if comparisons else DEFAULT_MARGIN
    return Report(_without_repeats(folders.values()), comparisons, margin)


def _without_repeats(folders: Iterable[Path]) -> list[StoredRun]:
    """Two comparisons often hold the same run, which would be ranked against itself."""
    results: dict[str, StoredRun] = {}
    for folder in folders:
        run = read_run(folder)
        key = repr((run.variant, run.identity(), run.metrics))
        if (kept := results.setdefault(key, StoredRun(folder, run))).folder != folder:
            log.info(f"{folder} is left out: it is the same run as {kept.folder}.")
    return [*results.values()]
