"""This module reads and writes `compare.json`, which `tmcli compare` keeps in its output folder.

The file holds what the trained models' own folders do not show, such as which models are missing.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tmcli.runs.migration import FORMAT_VERSION
from tmcli.runs.record import read_record, write_record

COMPARISON_FILE = "compare.json"
REPORT_FILE = "report.html"
FAILED = "failed: "
"""The reason for a missing model starts with this if its training raised an error."""


class Missing(BaseModel):
    """A `Missing` names a model that `tmcli compare` planned but has not trained, and says why."""

    variant: str
    run: str
    reason: str

    @property
    def has_failed(self) -> bool:
        """Return whether training raised an error, and did not merely run out of time."""
        return self.reason.startswith(FAILED)


class Call(BaseModel):
    """A `Call` records one `tmcli compare` command, and the models that it was to train.

    `variants` maps the name of each configuration to be compared to its settings.
    """

    command: str
    variants: dict[str, dict[str, Any]] = {}
    runs: list[str] = []
    """These are the names of the model folders that this `tmcli compare` command was to create."""


class SubsetCurve(BaseModel):
    """A `SubsetCurve` holds the test scores of one run's method on subsets of its training data."""

    run: str
    """This is the name of the run's folder."""
    identity: str
    """This is a digest of the run's data and settings, which shows whether it is still that run."""
    points: list[tuple[int, float]]
    """Each is a number of labels and a score. The first is the run's own."""


class Comparison(Call):
    """A `Comparison` records the latest `tmcli compare` and its outcome, in `compare.json`."""

    format_version: int = FORMAT_VERSION
    earlier: list[Call] = []
    """These are earlier `tmcli compare` commands with the same output folder.

    If several commands asked for the same model, only the latest of them lists its folder.
    """
    margin: float
    missing: list[Missing] = []
    outdated: list[str] = []
    """These model folders were due to be retrained by `--overwrite`, but have not been yet.

    They stay on disk, but are left out of the ranking.
    """
    older_recipe: list[str] = []
    """These folders hold models that an earlier release of tmcli trained by a different procedure.

    They stay on disk, but are left out of the ranking.
    """
    warnings: list[str] = []
    subsets: SubsetCurve | None = None
    """The report's forecast for more labels comes from this curve."""

    def calls_beyond(self, runs: list[str]) -> list[Call]:
        """Return the recorded `tmcli compare` commands that asked for model folders not in `runs`.

        `runs` is a list of folder names. If a command asked for the folders `a` and `b`, and `runs`
        is `["a"]`, the command is returned with only `b`. The oldest command comes first.
        """
        calls = (
            Call(
                command=call.command,
                variants=call.variants,
                runs=[name for name in call.runs if name not in runs],
            )
            for call in (*self.earlier, self)
        )
        return [call for call in calls if call.runs]


def read_comparison(folder: Path) -> Comparison | None:
    """Read a folder's `compare.json`, or return None if the folder has none."""
    if not (folder / COMPARISON_FILE).is_file():
        return None
    return read_record(folder, COMPARISON_FILE, Comparison)


def write_comparison(folder: Path, record: Comparison) -> None:
    write_record(folder / COMPARISON_FILE, record)
