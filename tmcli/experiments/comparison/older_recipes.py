"""This module finds and archives the outdated runs in the output folder of `tmcli compare`.

A run's recipe is the revision number of the code that trained and scored it. Runs with an older
recipe than the current one are kept, but not ranked.
"""

from itertools import count
from pathlib import Path

from tmcli.methods.registry import has_older_recipe
from tmcli.progress import log
from tmcli.runs.folder import unfinished_request
from tmcli.runs.record import is_run, read_run

OLDER_FOLDER = "older-recipes"


def holds_older_recipe(folder: Path) -> bool:
    """Return whether `folder` holds a run that predates a change to its training or scoring code.

    The run may be finished or unfinished.
    """
    run = read_run(folder) if is_run(folder) else unfinished_request(folder)
    return run is not None and has_older_recipe(run)


def set_aside(folder: Path) -> None:
    """Move the folder of a model trained by outdated code into `older-recipes/`, beside it.

    This frees the folder's name, so that the model can be trained again.
    """
    archive = folder.parent / OLDER_FOLDER
    archive.mkdir(exist_ok=True)
    names = (folder.name if number == 1 else f"{folder.name}-{number}" for number in count(1))
    destination = next(archive / name for name in names if not (archive / name).exists())
    folder.rename(destination)
    log.info(
        f"{folder.name} was made by an older recipe, so it is trained again. The older run is in "
        f"{destination}."
    )


def older_runs(comparison: Path) -> list[str]:
    """Return the paths of the finished runs that predate a change to their training or scoring.

    The paths are relative to `comparison`, an output folder of `tmcli compare`.
    """
    folders = sorted([*comparison.glob("*"), *comparison.glob(f"{OLDER_FOLDER}/*")])
    return [
        folder.relative_to(comparison).as_posix()
        for folder in folders
        if is_run(folder) and holds_older_recipe(folder)
    ]
