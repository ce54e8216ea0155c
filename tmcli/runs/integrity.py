"""Check that the files of a stored model are the ones that its run wrote."""

from pathlib import Path

from tmcli.errors import listed
from tmcli.runs.record import BESIDE_THE_MODEL, Run, damaged


def check_model_files(folder: Path, run: Run) -> None:
    """Refuse a run that lacks a file of its model."""
    # People leave out the predictions and the history when they pass a model on.
    needed = [name for name in run.files if name not in BESIDE_THE_MODEL]
    if missing := [name for name in needed if not (folder / name).exists()]:
        raise damaged(folder, f"it lacks {listed(missing)}")
