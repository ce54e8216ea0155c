"""`run.json`, and the JSON files that lie beside it."""

import json
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, field_validator, model_validator
from safetensors import SafetensorError

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.runs.description import ModelDescription
from tmcli.runs.migration import FORMAT_VERSION, migrate
from tmcli.runs.whole_files import open_whole
from tmcli.settings.fields import flag
from tmcli.tasks import task_for
from tmcli.tasks.base import Task

R = TypeVar("R", bound=BaseModel)

RUN_FILE = "run.json"
HISTORY_FILE, PREDICTIONS_FOLDER = "history.jsonl", "predictions"
SEEN_FILE, BEST_FILE, TRIALS_FILE = "seen.safetensors", "best.toml", "trials.jsonl"
CARD_FILE, LOGS_FOLDER = "README.md", "logs"
BESIDE_THE_MODEL = {
    HISTORY_FILE, PREDICTIONS_FOLDER, SEEN_FILE, BEST_FILE, TRIALS_FILE, CARD_FILE, LOGS_FOLDER,
}  # fmt: skip
EXPORTED = "onnx"
"""The method of a folder that `export` made."""
UNFINISHED = "unfinished"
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
    size: int
    fingerprint: str
    origin: str = ""
    sampled_from: int | None = None
    text_fingerprint: str | None = None
    """Of test's letters before any subsample, by which a published set is known."""


class RunFinding(BaseModel):
    """Something that was found about a run's data. It quotes no text, id or path."""

    kind: str
    summary: str


class Run(BaseModel):
    """Everything that is known of a run without loading its model."""

    model_config = ConfigDict(extra="allow")

    format_version: int = FORMAT_VERSION
    command: str | None = None
    """This command made the run, or would make it alone if it is a part of a comparison."""
    task: str
    method: str
    recipe: int = 1
    """The revision of the way in which the method trains."""
    variant: str | None = None
    """Its name in a comparison."""
    headline_metric: str
    data: str
    source_fingerprint: str | None = None
    splits: dict[str, SplitRecord]
    selection_split: str | None = None
    group_columns: list[str] = []
    """The columns whose values were kept in one split, whether named or found."""
    labels: list[str] = []
    model: ModelDescription | None = None
    """A vocabulary, word vectors and an unfinished run have none."""
    started_from: str | None = None
    requested: dict[str, Any]
    settings: dict[str, Any]
    metrics: dict[str, dict[str, Any] | None] = {"dev": None, "test": None}
    findings: list[RunFinding] = []
    calibrated: bool = False
    temperature: float | None = None
    thresholds: dict[str, Any] | None = None
    refit: dict[str, Any] | None = None
    export: dict[str, Any] | None = None
    timing: dict[str, float] = {}
    training: dict[str, Any] = {}
    versions: dict[str, str] = {}
    files: list[str] = []
    """The files and folders that the run wrote at its top level."""
    digests: dict[str, str | None] = {}
    """The SHA-256 of every file that the run wrote, by its path in the folder.

    Where that is not known, the value is None, and the path may be a glob pattern.
    """
    accepted: list[str] = []
    """The files whose digests are of a user's own changes."""
    read_files: list[str] = []
    """Digests by which the files that the run read are known again, wherever they lie."""
    card_fingerprint: str | None = None

    @property
    def labels_used(self) -> int:
        return sum(self.splits[name].size for name in ("train", "selection") if name in self.splits)

    @property
    def encoder_kind(self) -> str | None:
        return self.model.encoder.kind if self.model else None

    def describe(self, model: ModelDescription) -> None:
        """Store the description of the run's model, with the calibration that the run records."""
        model.decision_rule.temperature = self.temperature
        model.decision_rule.thresholds = self.thresholds
        self.model = model

    @model_validator(mode="after")
    def _one_calibration(self) -> Self:
        """Users read and adjust the top-level `thresholds`, so those are the ones that count."""
        if self.model:
            self.describe(self.model)
        return self

    @field_validator("files", "digests")
    @classmethod
    def _stay_in_the_folder(cls, names: Any) -> Any:
        """These are deleted when the run is replaced, and a record may come from a stranger."""
        for name in names:
            # Windows' rules cover both kinds of slash, and drives.
            path = PureWindowsPath(name)
            if path.anchor or not path.parts or ".." in path.parts:
                raise ValueError(f"{name!r} is not a path inside the run")
        return names

    def identity(self) -> dict[str, Any]:
        """What must be the same for one run to go on as another."""
        splits = {f"the {name} data": split.fingerprint for name, split in self.splits.items()}
        flags = {flag(name): value for name, value in self.requested.items()}
        method = {"the method": self.method, "its recipe": self.recipe}
        return method | {"the headline metric": self.headline_metric} | splits | flags


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def is_run(folder: Path) -> bool:
    return (folder / RUN_FILE).is_file()


def is_unfinished(folder: Path) -> bool:
    return (folder / UNFINISHED).is_dir() and not is_run(folder)


def read_run(folder: Path, name: str = RUN_FILE) -> Run:
    path = folder / name
    if not path.is_file():
        if is_unfinished(folder):
            raise InputError(
                f"The run in {folder} is not finished. Repeat its command with --resume."
            )
        raise InputError(f"{folder} is not a run: it has no {name}. Give a folder that -o made.")
    return read_record(folder, name, Run)


def read_description(folder: Path) -> ModelDescription:
    """Return the description of the model in a run folder."""
    if described := read_run(folder).model:
        return described
    raise damaged(folder, f"{RUN_FILE} does not describe a model")


def task_of(run: Run) -> Task:
    """Return the task by which a run's stored predictions are read and scored."""
    task = task_for(run.task, run.labels, run.settings.get("select_by"))
    return task.with_input_shape(run.model.encoder.input) if run.model else task


def read_record(folder: Path, name: str, kind: type[R]) -> R:
    try:
        content = json.loads((folder / name).read_text(encoding="utf-8"))
        return kind.model_validate(migrate(content, folder))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(folder, f"{name}: {error!r}") from None


def damaged(folder: Path, cause: object) -> InputError:
    brief = " ".join(str(cause).split())[:200]
    return InputError(f"The run in {folder} is damaged ({brief}). Copy it again, or train it anew.")


@contextmanager
def damage_named(folder: Path) -> Iterator[None]:
    """Around the reading of a run's model."""
    try:
        yield
    except READING_ERRORS as error:
        raise damaged(folder, error) from error


def write_record(path: Path, record: BaseModel) -> None:
    with open_whole(path) as file:
        file.write(record.model_dump_json(indent=2) + "\n")


def write_json_lines(path: Path, records: Iterable[dict[str, Any]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with open_whole(path) as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_json_lines(folder: Path, name: str) -> list[dict[str, Any]] | None:
    """None where the file was left out of the folder, or only its owner may read it."""
    if not (folder / name).is_file():
        return None
    try:
        with (folder / name).open(encoding="utf-8", newline="\n") as file:
            return json.loads(f"[{','.join(file)}]")
    except PermissionError:
        log.warning(f"{folder / name} is left out: its owner has not shared it.")
        return None
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{name}: {error!r}") from None
