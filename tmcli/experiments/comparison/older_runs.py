"""Runs of a comparison that an older recipe made. They are kept, and not ranked."""

from itertools import count
from pathlib import Path

from tmcli.methods.registry import has_older_recipe
from tmcli.progress import log
from tmcli.runs.folder import unfinished_request
from tmcli.runs.record import is_run, read_run

OLDER_FOLDER = "older-recipes"


def holds_older_recipe(folder: Path) -> bool:
    """Return whether the folder holds a run of an older recipe, finished or not."""
    run = read_run(folder) if is_run(folder) else unfinished_request(folder)
    return run is not None and has_older_recipe(run)


def set_aside(folder: Path) -> None:
    """Move such a run into a subfolder of the comparison, so that a new one can take its name."""
    shelf = folder.parent / OLDER_FOLDER
    shelf.mkdir(exist_ok=True)
    names = (folder.name if number == 1 else f"{folder.name}-{number}" for number in count(1))
    place = next(shelf / name for name in names if not (shelf / name).exists())
    folder.rename(place)
    log.info(
        f"{folder.name} was made by an older recipe, so it is trained again. It is in {place}."
    )


def older_runs(comparison: Path) -> list[str]:
    """Return the paths of all such runs within a comparison's folder."""
    folders = sorted([*comparison.glob("*"), *comparison.glob(f"{OLDER_FOLDER}/*")])
    return [
        folder.relative_to(comparison).as_posix()
        for folder in folders
        if is_run(folder) and holds_older_recipe(folder)
    ]
