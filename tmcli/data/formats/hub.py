"""This module loads data sets from the Hugging Face Hub with the `datasets` library."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from tmcli.data.formats.frames import table_of
from tmcli.data.formats.split_names import split_named
from tmcli.data.formats.table import Table, with_language_columns
from tmcli.data.formats.tagged.conll_articles import with_articles
from tmcli.data.schema import column_names
from tmcli.errors import InputError, listed
from tmcli.progress import log

HUB_NAMES = {
    "ag_news": "hf:fancyzhx/ag_news",
    # The main branch is a loading script, which `datasets` refuses.
    "conll2003": "hf:eriktks/conll2003@refs/convert/parquet",
}
"""This maps short names that users may type, such as `ag_news`, to Hugging Face Hub addresses."""
_ADDRESS = re.compile(
    r"hf:(?P<path>[^:@/\[]+/[^:@/\[]+)(?::(?P<name>[^@\[]+))?(?:@(?P<revision>[^\[]+))?"
    r"(?:\[(?P<split>[^\]]+)\])?"
)
_TIMEOUT_SECONDS = 10
_CONLL_TAGS = ["O", *(f"{side}-{kind}" for kind in ("PER", "ORG", "LOC", "MISC") for side in "BI")]
_COPIES_OF_CONLL = ("eriktks/conll2003", "lhoestq/conll2003")
_UNNAMED_CLASSES = {
    "lhoestq/conll2003": {"ner_tags": {str(number): tag for number, tag in enumerate(_CONLL_TAGS)}}
}


def load_hub(data: str) -> dict[str, Table]:
    """Load a Hub data set, and return its tables, keyed "train", "dev" or "test".

    An address that ends in `[SPLIT]` gives that split alone, as "train".
    """
    address = _ADDRESS.fullmatch(HUB_NAMES.get(data, data))
    if address is None:
        raise InputError(
            f"{data} is not a Hub address. Write hf:OWNER/NAME, and then any of :CONFIG, @REVISION "
            "and [SPLIT]."
        )
    path = address["path"]
    sizes = {} if Path(path).is_dir() else _file_sizes(path, address["revision"])
    with _explaining_errors(data, path), _offline(sizes is None):
        splits = _load(data, address, sizes or {})
    tables = {}
    for split, (name, rows) in splits.items():
        if split != "train" and _hides_labels(rows):
            log.info(f"{data}: the labels of {name} are all -1, so that split is not used.")
            continue
        table = table_of(rows, f"{data} ({name})")
        table = replace(table, class_names=_UNNAMED_CLASSES.get(path, {}) | table.class_names)
        tables[split] = (
            with_articles(table) if path in _COPIES_OF_CONLL else with_language_columns(table)
        )
    return tables


def _load(data: str, address: re.Match[str], sizes: dict[str, int]) -> dict[str, tuple[str, Any]]:
    """Download only the splits that are used, and return each with its name on the Hub."""
    import datasets

    path, config, revision = address["path"], address["name"], address["revision"]
    options = {"revision": revision}
    # The Hub's Parquet branch has a folder for each config, but declares none of them.
    folders = _config_folders(path, sizes) if revision == "refs/convert/parquet" else []
    if len(folders) > 1 and config not in folders:
        raise InputError(
            f"{data} has the configs {listed(folders)}. Name one, as in "
            f"hf:{path}:{folders[0]}@{revision}."
        )
    options |= {"data_dir": config} if config in folders else {"name": config}
    builder = datasets.load_dataset_builder(path, **options)
    files = {str(name): list(paths) for name, paths in (builder.config.data_files or {}).items()}
    chosen = _chosen_splits(data, list(files or builder.info.splits), address["split"])
    if files and set(chosen.values()) != set(files):
        files = {name: files[name] for name in chosen.values()}
        # The card's split sizes describe the whole data set, and would not match a part of it.
        options |= {"data_files": files, "verification_mode": "no_checks"}
    urls = [url for paths in files.values() for url in paths]
    if size := sum(
        size for name, size in sizes.items() if any(url.endswith(f"/{name}") for url in urls)
    ):
        log.info(
            f"Download {data}, {size / 1e6:,.0f} MB, from the Hugging Face Hub, unless it is cached"
        )
    loaded = datasets.load_dataset(path, **options)
    return {split: (name, loaded[name]) for split, name in chosen.items()}


def _file_sizes(path: str, revision: str | None) -> dict[str, int] | None:
    """Return the size of each file of a data set, or None if the Hub does not answer in time."""
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError

    if hub.is_offline_mode():
        return None
    try:
        info = hub.dataset_info(
            path, revision=revision, timeout=_TIMEOUT_SECONDS, files_metadata=True
        )
    except Exception as error:  # A failed connection raises the HTTP library's own errors.
        if isinstance(error, HfHubHTTPError) and error.response.status_code < 500:
            # `datasets` explains a missing or gated data set.
            return {}
        log.info("The Hub cannot be reached, so only a cached copy of the data set can be used.")
        return None
    return {file.rfilename: file.size or 0 for file in info.siblings or ()}


def _config_folders(path: str, sizes: dict[str, int]) -> list[str]:
    """Return the top folders of a repository whose files lie in `CONFIG/SPLIT/`."""
    local = (file.relative_to(path).as_posix() for file in Path(path).glob("*/*/*.parquet"))
    files = (PurePosixPath(name) for name in sizes or local)
    return sorted({file.parts[0] for file in files if len(file.parts) == 3})


def _chosen_splits(data: str, names: list[str], wanted: str | None) -> dict[str, str]:
    """Return the Hub's name for each of train, dev and test. The first that fits is taken."""
    if wanted:
        if wanted not in names:
            raise InputError(f"{data}: there is no split {wanted}. Give one of {listed(names)}.")
        return {"train": wanted}
    chosen: dict[str, str] = {}
    for name in sorted(names, key=lambda one: "_" in one):
        if split := split_named(name):
            chosen.setdefault(split, name)
    if unused := [name for name in names if name not in chosen.values()]:
        if not chosen:
            raise InputError(
                f"{data} has the splits {listed(names)}. Name one, as in {data}[{names[0]}]."
            )
        log.info(
            f"{data}: {listed(unused)} are not used. To use one, give --test '{data}[{unused[0]}]'."
        )
    return chosen


def _hides_labels(rows: Any) -> bool:
    """Return whether a split has -1 for every label, as a benchmark's secret test split has."""
    labels = [name for name in rows.column_names if column_names.plain(name) in column_names.LABEL]
    return any(rows[0][name] == -1 and rows.unique(name) == [-1] for name in labels if len(rows))


@contextmanager
def _offline(is_offline: bool) -> Iterator[None]:
    """Within the block, make `datasets` read its cache at once, without minutes of retries."""
    from datasets import config

    before = config.HF_HUB_OFFLINE
    config.HF_HUB_OFFLINE = before or is_offline
    try:
        yield
    finally:
        config.HF_HUB_OFFLINE = before


@contextmanager
def _explaining_errors(data: str, path: str) -> Iterator[None]:
    """Turn an error of `datasets` into an `InputError` whose remedy suits its cause."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The library has no common base for "not found" and "offline".
        cause = " ".join(str(error).split("Example of usage")[0].split())[:300]
        remedy = "Check the name and the connection, or download the files and give their folder."
        if "scripts are no longer supported" in cause:
            remedy = f"Give the Hub's Parquet copy: hf:{path}@refs/convert/parquet."
        elif "config" in cause.lower() and isinstance(error, ValueError):
            remedy = f"Name a config after a colon, as in hf:{path}:CONFIG."
        elif "gated" in cause:
            remedy = "Accept its terms on the Hub, and run `hf auth login`."
        raise InputError(f"{data} could not be loaded from the Hub: {cause}\n{remedy}") from error
