"""This module finds the splits of a DATA argument: a file, folder, sample or Hub data set."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tmcli.data.annotation_tools.brat import is_brat_folder
from tmcli.data.formats import limits, suffixes
from tmcli.data.formats.class_folders import has_class_folders
from tmcli.data.formats.detect import Source, open_file, open_json_document
from tmcli.data.formats.frames import is_lent, lent_tables
from tmcli.data.formats.grids.excel import sheet_names
from tmcli.data.formats.hub import HUB_NAMES, load_hub
from tmcli.data.formats.json_records import read_json_document, record_lists
from tmcli.data.formats.parquet import parquet_parts
from tmcli.data.formats.split_names import SPLIT_NAMES, split_named
from tmcli.data.formats.table import with_language_columns
from tmcli.data.formats.text_files import read_start, subfolders, suffix_of, visible_files
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

T = TypeVar("T")

_SPLIT_KEY = re.compile(r'"\w*(train|dev|val|test)\w*"\s*:\s*\[', re.IGNORECASE)
_NOT_DATA = re.compile(r"readme|licen[cs]e|.*\.(py|pl|sh|zip)$", re.IGNORECASE)


def local_path(data: str) -> Path | None:
    """Return the path of a file, folder or bundled sample, or None for a Hub data set."""
    path = Path(data).expanduser()
    if (data and path.exists()) or is_lent(data):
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
    """Return a map from each bundled sample data set's name, `sample:NAME`, to its folder."""
    package = Path(__file__).parent.parent
    # A wheel holds the samples inside the package; a checkout holds them beside it.
    folder = package / "samples" if (package / "samples").is_dir() else package.parent / "data"
    return {f"sample:{sample.name}": sample for sample in subfolders(folder)}


def open_splits(data: str, settings: ReadSettings) -> dict[str, Source]:
    """Open the splits of a file, folder, sample or Hub data set, keyed "train", "dev" or "test".

    A single file is the train split. A file given with --dev or --test replaces that split.
    """
    path = local_path(data)
    splits: dict[str, Source] = {}
    files: dict[str, Path] = {}
    if path is None:
        splits.update(load_hub(data))
    elif is_lent(data) and len(tables := lent_tables(data)) > 1:
        splits.update(
            _by_split(data, ((key, with_language_columns(table)) for key, table in tables.items()))
        )
    elif path.is_dir():
        files = _folder_splits(data, path)
    elif sheets := _sheet_splits(path, settings):
        for name, sheet in sheets.items():
            splits[name] = open_file(path, replace(settings, sheet=sheet))
    elif lists := _json_splits(path, settings):
        splits.update(lists)
    else:
        files = {"train": path}
    if not (splits or files):
        raise InputError(
            f"{data} has no train, dev or test split. Give a file, a folder for each class, or "
            "files named train.csv, dev.csv and test.csv, with the ending of their format."
        )
    if settings.dev:
        files["dev"] = settings.dev
    if settings.test:
        files["test"] = settings.test
    return splits | {name: _open_split(file, name, settings) for name, file in files.items()}


def _open_split(file: Path, split: str, settings: ReadSettings) -> Source:
    """Open a file, or the split of a Hub data set that --dev or --test names."""
    if not file.as_posix().startswith("hf:"):
        return open_file(file, settings)
    tables = load_hub(file.as_posix())
    if len(tables) > 1 and split not in tables:
        raise InputError(f"{file} has no {split} split. Name another, as in {file}[train].")
    return tables.get(split) or next(iter(tables.values()))


def _folder_splits(data: str, folder: Path) -> dict[str, Path]:
    """Return the path of each split in a folder, keyed "train", "dev" or "test".

    Three layouts are tried in turn: `train/CLASS/a.txt`, `train.csv`, and `CLASS/a.txt`. In the
    last one, the whole folder is the train split. A folder of brat files may take the place of a
    folder of classes.
    """
    split_folders = [inner for inner in subfolders(folder) if split_named(inner.name)]
    filled = [inner for inner in split_folders if is_brat_folder(inner) or has_class_folders(inner)]
    if folders := _by_split(data, ((inner.name, inner) for inner in filled)):
        return folders
    if is_brat_folder(folder):
        return {"train": folder}
    if files := _by_split(data, ((file.name, file) for file in data_files(folder))):
        return files
    if parquet_parts(folder) and not split_folders:
        return {"train": folder}
    if has_class_folders(folder) and split_folders != subfolders(folder):
        return {"train": folder}
    return {}


def _sheet_splits(path: Path, settings: ReadSettings) -> dict[str, str]:
    """Return each split's sheet name, if `path` is a workbook with sheets named after splits."""
    if suffix_of(path) not in suffixes.EXCEL or settings.sheet:
        return {}
    sheets = _by_split(str(path), ((name, name) for name in sheet_names(path)))
    return sheets if "train" in sheets and len(sheets) > 1 else {}


def _json_splits(path: Path, settings: ReadSettings) -> dict[str, Source]:
    """Open each split of a JSON file such as `{"train": [...], "test": [...]}`, or return {}."""
    if suffix_of(path) not in suffixes.JSON:
        return {}
    # This spares a large file without splits from being parsed twice.
    start = read_start(path, settings.encoding, limits.raised(limits.LINE_CHARACTERS))
    if not (start.lstrip().startswith("{") and _SPLIT_KEY.search(start)):
        return {}
    lists = record_lists(read_json_document(path, settings.encoding))
    # CLINC150 has the keys `train` and `oos_train`, of which the first is the split.
    exact = [key for key in lists if re.fullmatch("|".join(SPLIT_NAMES.values()), key.lower())]
    keys = _by_split(str(path), ((key, key) for key in exact or lists))
    if len(keys) < 2:
        return {}
    if unread := [key for key in lists if key not in keys.values()]:
        log.info(f"{path}: the lists {listed(unread)} are not splits, and are not read.")
    return {
        split: open_json_document(lists[key], f"{path} [{key}]", settings)
        for split, key in keys.items()
    }


def data_files(folder: Path) -> list[Path]:
    """Return the files in a folder, except hidden files, scripts, ZIPs, READMEs and licences."""
    return [file for file in visible_files(folder) if not _NOT_DATA.match(file.name)]


def _by_split(data: str, parts: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Return a map from split to value, given (name, value) pairs such as files by name.

    For example, `("valid.csv", path)` gives `{"dev": path}`. A name that implies no split is
    skipped, and two names that imply the same split are an error.
    """
    by_split: dict[str, tuple[str, T]] = {}
    for name, part in parts:
        if split := split_named(name):
            if split in by_split:
                raise InputError(
                    f"{data}: {by_split[split][0]} and {name} could each be the {split} split. "
                    "Give the train file itself, and the others with --dev and --test."
                )
            by_split[split] = name, part
    return {split: part for split, (_, part) in by_split.items()}
