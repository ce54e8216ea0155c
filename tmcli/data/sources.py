"""From a DATA argument to its splits: a file, a folder, a sample or a Hub data set."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tmcli.data.formats.class_folders import has_class_folders
from tmcli.data.formats.detect import EXCEL, Source, open_file
from tmcli.data.formats.excel import sheet_names
from tmcli.data.formats.hub import HUB_NAMES, load_hub
from tmcli.data.formats.table import with_languages
from tmcli.data.formats.text_files import subfolders, suffix_of, visible_files
from tmcli.errors import InputError, listed
from tmcli.settings.data_options import ReadSettings

T = TypeVar("T")

_SPLIT_NAMES = {
    "train": "train|training",
    "dev": "dev|devel|development|val|valid|validation|testa",
    "test": "test|testing|testb",
}
_NOT_DATA = re.compile(r"readme|licen[cs]e|.*\.(py|pl|sh|zip)$", re.IGNORECASE)


def local_path(data: str) -> Path | None:
    """Where the data lies on this machine, or None for a Hub set."""
    path = Path(data).expanduser()
    if data and path.exists():
        return path
    if data.startswith("hf:") or data in HUB_NAMES:
        return None
    samples = _samples()
    if data in samples:
        return samples[data]
    raise InputError(
        f"{data} does not exist. Give a file, a folder, {listed(HUB_NAMES)}, "
        f"{listed(samples, len(samples))} or hf:OWNER/NAME."
    )


def _samples() -> dict[str, Path]:
    """Return the folder of each bundled sample, by the name that a user gives for it."""
    package = Path(__file__).parent.parent
    # A wheel holds the samples inside the package; a checkout holds them beside it.
    folder = package / "samples" if (package / "samples").is_dir() else package.parent / "data"
    return {f"sample:{sample.name}": sample for sample in subfolders(folder)}


def open_splits(data: str, settings: ReadSettings) -> dict[str, Source]:
    """The splits that exist. A lone file is the train split."""
    path = local_path(data)
    outright = {
        name: file for name, file in (("dev", settings.dev), ("test", settings.test)) if file
    }
    splits: dict[str, Source] = {}
    if path is None:
        tables = ((name, with_languages(table)) for name, table in load_hub(data).items())
        splits.update(_one_each(data, tables))
        files = {}
    elif path.is_dir():
        files = _in_folder(data, path)
    elif sheets := _sheet_splits(path, settings):
        splits.update(
            {
                name: open_file(path, replace(settings, sheet=sheet))
                for name, sheet in sheets.items()
            }
        )
        files = {}
    else:
        files = {"train": path}
    if not (splits or files):
        raise InputError(
            f"{data} has no train, dev or test split. Give a file, a folder for each class, or "
            "files named train.csv, dev.csv and test.csv, with the ending of their format."
        )
    return splits | {name: open_file(file, settings) for name, file in (files | outright).items()}


def _in_folder(data: str, folder: Path) -> dict[str, Path]:
    """Files named after splits; or a folder for each class, in one for each split or alone."""
    named = [inner for inner in subfolders(folder) if split_named(inner.name)]
    nested = _one_each(data, ((inner.name, inner) for inner in named if has_class_folders(inner)))
    files = nested or _one_each(data, ((file.name, file) for file in data_files(folder)))
    only_splits = named == subfolders(folder)
    return files or ({"train": folder} if has_class_folders(folder) and not only_splits else {})


def _sheet_splits(path: Path, settings: ReadSettings) -> dict[str, str]:
    """The sheets of a workbook, where they are named after splits."""
    if suffix_of(path) not in EXCEL or settings.sheet:
        return {}
    sheets = _one_each(str(path), ((name, name) for name in sheet_names(path)))
    return sheets if "train" in sheets and len(sheets) > 1 else {}


def data_files(folder: Path) -> list[Path]:
    """The files in a folder, but for hidden ones, scripts, a README and a licence."""
    return [file for file in visible_files(folder) if not _NOT_DATA.match(file.name)]


def split_named(name: str) -> str | None:
    """The split that a name such as `eng.testa` or `wnut17train.conll` stands for."""
    for split, pattern in _SPLIT_NAMES.items():
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", name.lower()):
            return split
    return None


def _one_each(data: str, parts: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, tuple[str, T]] = {}
    for name, part in parts:
        if split := split_named(name):
            if split in found:
                raise InputError(
                    f"{data}: {found[split][0]} and {name} could each be the {split} split. "
                    "Give the train file itself, and the others with --dev and --test."
                )
            found[split] = name, part
    return {split: part for split, (_, part) in found.items()}
