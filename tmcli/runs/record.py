"""This module defines `run.json`, and reads and writes the JSON files in a run.

A run is the output folder of a training command, and `run.json` describes its model and results.
"""

import json
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, field_validator, model_validator
from safetensors import SafetensorError

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.runs.atomic_writes import open_whole
from tmcli.runs.description import Abstention, ModelDescription
from tmcli.runs.migration import FORMAT_VERSION, migrate
from tmcli.settings.fields import flag
from tmcli.tasks import task_for
from tmcli.tasks.base import Task

R = TypeVar("R", bound=BaseModel)

RUN_FILE = "run.json"
HISTORY_FILE = "history.jsonl"
PREDICTIONS_FOLDER = "predictions"
CALIBRATION_FILE = f"{PREDICTIONS_FOLDER}/calibration.jsonl"
SEEN_FILE = "seen.safetensors"
BEST_FILE = "best.toml"
TRIALS_FILE = "trials.jsonl"
CARD_FILE = "README.md"
LOGS_FOLDER = "logs"
NON_MODEL_FILES = {
    HISTORY_FILE,
    PREDICTIONS_FOLDER,
    SEEN_FILE,
    BEST_FILE,
    TRIALS_FILE,
    CARD_FILE,
    LOGS_FOLDER,
}
"""These files and subfolders are saved beside a trained model, but are not needed to load it."""
EXPORTED = "onnx"
"""This is the `method` that is recorded in a folder made by `tmcli export`."""
UNFINISHED = "unfinished"
"""This subfolder of an output folder holds work in progress, such as checkpoints."""
READING_ERRORS = (OSError, ValueError, KeyError, TypeError, SafetensorError)
_LIBRARIES = (
    "tmcli",
    "torch",
    "transformers",
    "tokenizers",
    "accelerate",
    "datasets",
    "scikit-learn",
)


class SplitRecord(BaseModel):
    """A `SplitRecord` holds the size, hash and origin of a data split, as stored in `run.json`."""

    size: int
    fingerprint: str
    origin: str = ""
    sampled_from: int | None = None
    """If the split is a subsample, this is its size before subsampling."""
    text_fingerprint: str | None = None
    """This is a hash of the test texts, ignoring their order, case, spacing and punctuation.

    It is taken before any subsampling, and identifies a published benchmark in any file format.
    """


class RunFinding(BaseModel):
    """A `RunFinding` summarises a problem found in a model's data, for storage in `run.json`.

    It quotes no text, id or path, since `run.json` is shared with the model.
    """

    kind: str
    summary: str


class Run(BaseModel):
    """A `Run` is the content of `run.json`: a trained model's settings, data and scores."""

    model_config = ConfigDict(extra="allow")

    format_version: int = FORMAT_VERSION
    command: str | None = None
    """This names the tmcli subcommand that made the model, such as `finetune`.

    For a model from `tmcli compare`, it is the subcommand that would train that model alone.
    """
    task: str
    method: str
    recipe: int = 1
    """This is the version number of the method's training procedure.

    It rises when a release of tmcli changes how the method trains.
    """
    variant: str | None = None
    """This is the name, such as `svm`, under which `tmcli compare` ranks the model.

    The name stands for a method and its settings. It is None for a model from another command.
    """
    headline_metric: str
    data: str
    source_fingerprint: str | None = None
    """This is a digest of the training data as it was read, before any split was made."""
    splits: dict[str, SplitRecord]
    selection_split: str | None = None
    """This names the split that chose the epoch and hyperparameters, or is `cross-validation`."""
    out_of_fold: SplitRecord | None = None
    """If no dev split was held out, this describes the training examples that stand in for it.

    The `dev` scores and predictions are then those of models that had not seen each one's label.
    """
    split_rule: int = 1
    """This is the version number of the rule that decides when validation data is held out."""
    group_columns: list[str] = []
    """Rows that share a value in these columns were kept in one split.

    The user named the columns, or tmcli detected them.
    """
    skipped_rows: dict[str, list[int]] = {}
    """For each split's file, these are the lines of the rows that --skip-bad-rows left out."""
    labels: list[str] = []
    model: ModelDescription | None = None
    """This describes the model's encoder, head and prediction settings.

    It is None if the output is a vocabulary or word vectors, or if training has not finished.
    """
    started_from: str | None = None
    """This is the Hugging Face Hub name or the path of the model that was fine-tuned or exported.

    For pretraining, it may name a vocabulary instead. It is None if there was no such input.
    """
    requested: dict[str, Any]
    """These are the settings that differ from their defaults and that affect the result."""
    settings: dict[str, Any]
    """These are all the command's settings, including the values that were chosen automatically."""
    metrics: dict[str, dict[str, Any] | None] = {"dev": None, "test": None}
    findings: list[RunFinding] = []
    calibrated: bool = False
    temperature: float | None = None
    thresholds: dict[str, Any] | None = None
    refit: dict[str, Any] | None = None
    export: dict[str, Any] | None = None
    calibration: dict[str, Any] | None = None
    """For a model that abstains, this says which rows calibrated it, and how it did on them."""
    timing: dict[str, float] = {}
    training: dict[str, Any] = {}
    versions: dict[str, str] = {}
    files: list[str] = []
    """These name the files and subfolders that tmcli wrote directly in the model's folder."""
    digests: dict[str, str | None] = {}
    """This maps the relative path of each file that tmcli saved with the model to its SHA-256.

    Where the digest is not known, the value is None, and the path may be a glob pattern.
    """
    accepted: list[str] = []
    """These are the model files that the user has edited, and then approved with `tmcli accept`."""
    read_files: list[str] = []
    """These are hashes of the paths and contents of the files that the model was made from.

    Later commands use the hashes to avoid overwriting those files.
    """
    card_fingerprint: str | None = None

    @property
    def labels_used(self) -> int:
        """Return the number of labelled examples that training used.

        With --train-size, some of the sampled examples may be held out for validation, and these
        count too. The examples of the dev split do not count.
        """
        return sum(self.splits[name].size for name in ("train", "selection") if name in self.splits)

    def scored_split(self, name: str) -> SplitRecord:
        """Return the record of the examples behind the `dev` or the `test` scores."""
        return self.out_of_fold if name == "dev" and self.out_of_fold else self.splits[name]

    @property
    def abstention(self) -> Abstention | None:
        """Return the rule by which the model abstains, if `tmcli calibrate` gave it one."""
        return self.model.decision_rule.abstention if self.model else None

    @property
    def encoder_kind(self) -> str | None:
        return self.model.encoder.kind if self.model else None

    def describe(self, model: ModelDescription) -> None:
        """Store `model` as `self.model`, and give it this object's `temperature` and `thresholds`.

        The two values are written into `model.decision_rule`, in place.
        """
        model.decision_rule.temperature = self.temperature
        model.decision_rule.thresholds = self.thresholds
        self.model = model

    @model_validator(mode="after")
    def _sync_calibration(self) -> Self:
        """Copy the top-level `temperature` and `thresholds` into `model.decision_rule`.

        `run.json` stores both values in both places. If the copies differ, the top-level copy is
        used, since that is the one that a user may have edited.
        """
        if self.model:
            self.describe(self.model)
        return self

    @field_validator("files", "digests")
    @classmethod
    def _require_paths_inside_run(cls, names: Any) -> Any:
        """Reject a file path in `run.json` that leads outside the model's folder.

        The listed files are deleted when the model is overwritten, and a downloaded `run.json`
        cannot be trusted.
        """
        for name in names:
            # Windows' rules cover both kinds of slash, and drives.
            path = PureWindowsPath(name)
            if path.anchor or not path.parts or ".." in path.parts:
                raise ValueError(f"{name!r} is not a path inside the run")
        return names

    def identity(self) -> dict[str, Any]:
        """Return the method, metric, data hashes and settings that must match for `--resume`.

        The keys, such as "the test data", are worded for an error message that lists the
        differences.
        """
        splits = {f"the {name} data": split.fingerprint for name, split in self.splits.items()}
        flags = {flag(name): value for name, value in self.requested.items()}
        method = {"the method": self.method, "its recipe": self.recipe}
        return method | {"the headline metric": self.headline_metric} | splits | flags


@cache
def library_versions() -> dict[str, str]:
    """Return the installed versions of Python, tmcli and the main libraries."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def is_run(folder: Path) -> bool:
    """Return whether the folder is the finished output of a tmcli command: it has a `run.json`."""
    return (folder / RUN_FILE).is_file()


def is_unfinished(folder: Path) -> bool:
    """Return whether training in the folder began but never finished: it has no `run.json` yet.

    Such a folder is recognised by its `unfinished/` subfolder.
    """
    return (folder / UNFINISHED).is_dir() and not is_run(folder)


def read_run(folder: Path, name: str = RUN_FILE) -> Run:
    """Read the `run.json` in a model's folder, and raise an error if it is missing or invalid."""
    path = folder / name
    if not path.is_file():
        if is_unfinished(folder):
            raise InputError(
                f"The run in {folder} is not finished. Repeat its command with --resume."
            )
        raise InputError(f"{folder} is not a run: it has no {name}. Give a folder that -o made.")
    return read_record(folder, name, Run)


def description_of(run: Run, folder: Path) -> ModelDescription:
    """Return the `ModelDescription` in `run`, or raise an error that calls `folder` damaged."""
    if run.model:
        return run.model
    raise damaged(folder, f"{RUN_FILE} does not describe a model")


def task_of(run: Run) -> Task:
    """Return the `Task` that a saved model was trained for, such as tagging, with its labels."""
    task = task_for(run.task, run.labels, run.settings.get("select_by"))
    return task.with_input_shape(run.model.encoder.input) if run.model else task


def read_record(folder: Path, name: str, kind: type[R]) -> R:
    """Read the JSON file `name` in a model's `folder` as an instance of the pydantic class `kind`.

    An older file format is converted to the current one. Invalid content raises `InputError`.
    """
    try:
        content = json.loads((folder / name).read_text(encoding="utf-8"))
        return kind.model_validate(migrate(content, folder))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(folder, f"{name}: {error!r}") from None


def damaged(folder: Path, cause: object) -> InputError:
    """Return an `InputError` that says a model's folder is damaged, and quotes `cause`.

    `cause` is an exception or a message, and is cut to 200 characters.
    """
    brief = " ".join(str(cause).split())[:200]
    return InputError(f"The run in {folder} is damaged ({brief}). Copy it again, or retrain it.")


@contextmanager
def report_damaged_run(folder: Path) -> Iterator[None]:
    """Within the block, turn file and parsing errors into an error that calls `folder` damaged."""
    try:
        yield
    except READING_ERRORS as error:
        raise damaged(folder, error) from error


def write_record(path: Path, record: BaseModel) -> None:
    """Write the pydantic object `record` to `path` as JSON, atomically."""
    with open_whole(path) as file:
        file.write(record.model_dump_json(indent=2) + "\n")


def write_json_lines(path: Path, records: Iterable[dict[str, Any]]) -> None:
    """Write records to a JSON Lines file atomically, creating its folder if needed."""
    path.parent.mkdir(exist_ok=True)
    with open_whole(path) as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_json_lines(folder: Path, name: str) -> list[dict[str, Any]] | None:
    """Return the records in the JSON Lines file `name` in `folder`.

    The result is None if the file is missing, or if the user lacks permission to read it.
    """
    if not (folder / name).is_file():
        return None
    try:
        with (folder / name).open(encoding="utf-8", newline="\n") as file:
            return json.loads(f"[{','.join(file)}]")
    except PermissionError:
        log.warning(f"{folder / name} is left out, because its owner has not shared it.")
        return None
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{name}: {error!r}") from None
