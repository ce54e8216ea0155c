"""This module finds a model on disk or on the Hugging Face Hub.

If the Hub is unreachable, it avoids the minutes of retries that `transformers` would make.
"""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.record import LOGS_FOLDER, PREDICTIONS_FOLDER, RUN_FILE, is_run

_TIMEOUT_SECONDS = 10
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin", "model.safetensors.index.json")
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.spm", "*.py", "*.onnx")
_UNUSED_FILES = [f"{folder}/*" for folder in (PREDICTIONS_FOLDER, LOGS_FOLDER, "onnx", "openvino")]


def source_of(name: str) -> str:
    """Resolve a model's name to a local folder, or to a Hub name that `transformers` can fetch.

    A Hub model that tmcli trained is downloaded, and its local folder is returned. So is a model
    that `NAME@REVISION` pins to a branch, a tag or a commit.
    """
    folder = Path(name).expanduser()
    if folder.exists():
        return str(folder)
    beside_runs = len(folder.parts) > 1 and any(map(is_run, folder.parent.glob("*")))
    if beside_runs or name.startswith(("/", ".", "~")):
        raise InputError(f"{name} does not exist. Check the path of the model.")
    try:
        return _pinned_snapshot(name) if "@" in name else _hub_source(name)
    except HFValidationError:
        return name


def is_available(name: str) -> bool:
    """Return whether a model is a folder or is cached, or else whether the Hub can be reached."""
    if Path(name).exists() or ("@" not in name and _has_cached_weights(name)):
        return True
    try:
        source_of(name)
    except InputError:
        return False
    return not hub.is_offline_mode()


def has_file(source: str, file: str) -> bool:
    """Return whether a model's folder or Hub repository has this file. Offline, ask the cache."""
    if Path(source).exists():
        return (Path(source) / file).is_file()
    try:
        hub.hf_hub_download(source, file)
    except LocalEntryNotFoundError as error:
        # A mirror's answer for a missing file also ends here. The cache remembers the Hub's own.
        cause = error.__cause__
        is_absent = isinstance(cause, HfHubHTTPError) and cause.response.status_code in (403, 404)
        if not is_absent and hub.try_to_load_from_cache(source, file) is None:
            log.warning(
                f"The Hub cannot be asked whether {source} has a {file}, so the model is read "
                "without it. If it is a sentence-transformers model, use it once while online."
            )
        return False
    except (EntryNotFoundError, HfHubHTTPError):
        return False
    return True


def revision_of(name: str) -> str | None:
    """Return the commit hash of a cached Hub model, or None for a local folder."""
    folder: str | None = name if Path(name).expanduser().exists() else source_of(name)
    if not Path(folder or "").expanduser().exists():
        folder = _cached_snapshot(name, "config.json") or _cached_snapshot(name, RUN_FILE)
    # The cache names each snapshot's folder after its commit.
    commit = re.search(r"/snapshots/([0-9a-f]{40})(/|$)", Path(folder or "").as_posix())
    return commit[1] if commit else None


@cache
def _pinned_snapshot(address: str) -> str:
    """Download the files of `NAME@REVISION`, or find them in the cache, and return their folder."""
    name, _, revision = address.partition("@")
    try:
        for weights in ("*.safetensors", "pytorch_model*.bin"):
            folder = hub.snapshot_download(
                name,
                revision=revision,
                allow_patterns=[*_SMALL_FILES, weights],
                ignore_patterns=_UNUSED_FILES,
                etag_timeout=_TIMEOUT_SECONDS,
                local_files_only=hub.is_offline_mode(),
            )
            if any(Path(folder).rglob(weights)):
                break
    except (OSError, HfHubHTTPError) as error:
        raise InputError(
            f"The revision {revision} of {name} could not be fetched ({listed([error])}). Check "
            "the name, the revision and the connection."
        ) from error
    return folder


@cache
def _hub_source(name: str) -> str:
    """Return the folder or name from which to load a model on the Hugging Face Hub.

    A model that tmcli trained is downloaded, and its folder is returned. For any other model,
    `name` is returned. If the Hub is unreachable, the result is the cached copy's folder.
    """
    if hub.is_offline_mode():
        return _cached_snapshot(name, RUN_FILE) or name
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, RUN_FILE), timeout=_TIMEOUT_SECONDS)
        if '"headline_metric"' not in Path(hub.hf_hub_download(name, RUN_FILE)).read_text("utf-8"):
            return name
        return hub.snapshot_download(name, ignore_patterns=_UNUSED_FILES)
    except HFValidationError:
        raise
    except Exception as error:  # A failed connection raises the HTTP library's own errors.
        if isinstance(error, HfHubHTTPError) and error.response.status_code < 500:
            _announce_download(name)
            return name
        snapshot = _cached_snapshot(name, RUN_FILE) or _cached_snapshot(name, "config.json")
        if not snapshot:
            raise InputError(
                f"{name} is not a local folder, and the Hugging Face Hub cannot be reached "
                f"({listed([error])}). Check the connection, or give a local folder."
            ) from error
        log.info(f"The Hub cannot be reached, so the cached copy of {name} is used.")
        return snapshot


def _announce_download(name: str) -> None:
    """Tell the user that a Hub model will be downloaded, and its size, unless it is cached."""
    if _has_cached_weights(name):
        return
    for file in _WEIGHT_FILES[:2]:
        with suppress(HfHubHTTPError):
            url = hub.hf_hub_url(name, file)
            size = hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS).size or 0
            log.info(f"Download {name}, {size / 1e6:,.0f} MB, from the Hugging Face Hub")
            return


def _has_cached_weights(name: str) -> bool:
    return any(_cached_snapshot(name, file) for file in _WEIGHT_FILES)


def _cached_snapshot(name: str, file: str) -> str | None:
    """Return the folder in the Hub cache that holds this file of the model, if there is one."""
    path = hub.try_to_load_from_cache(name, file)
    return str(Path(path).parent) if isinstance(path, str) else None
