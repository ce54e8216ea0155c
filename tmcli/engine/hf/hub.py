"""Finding a Hub model without the minutes of retries that an unreachable Hub would cost."""

from functools import cache
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.record import LOGS_FOLDER, PREDICTIONS_FOLDER, RUN_FILE, is_run

_PATIENCE_SECONDS = 10


def source_of(name: str) -> str:
    """A folder, or a name for `transformers` to fetch. A run on the Hub becomes a folder."""
    folder = Path(name).expanduser()
    if folder.exists():
        return str(folder)
    beside_runs = len(folder.parts) > 1 and any(map(is_run, folder.parent.glob("*")))
    if beside_runs or name.startswith(("/", ".", "~")):
        raise InputError(f"{name} does not exist. Check the path of the model.")
    try:
        return _on_hub(name)
    except HFValidationError:
        return name


def revision_of(name: str) -> str | None:
    """Return the commit of a Hub model that has been fetched. A local folder has none."""
    if Path(name).expanduser().exists():
        return None
    # The cache names each snapshot's folder after its commit.
    snapshot = _cached(name, "config.json") or _cached(name, RUN_FILE)
    return Path(snapshot).name if snapshot else None


@cache
def _on_hub(name: str) -> str:
    if hub.is_offline_mode():
        return _cached(name, RUN_FILE) or name
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, RUN_FILE), timeout=_PATIENCE_SECONDS)
        if '"headline_metric"' not in Path(hub.hf_hub_download(name, RUN_FILE)).read_text("utf-8"):
            return name
        unused = [f"{PREDICTIONS_FOLDER}/*", f"{LOGS_FOLDER}/*"]
        return hub.snapshot_download(name, ignore_patterns=unused)
    except HFValidationError:
        raise
    except Exception as error:  # A failed connection raises the HTTP library's own errors.
        if isinstance(error, HfHubHTTPError) and error.response.status_code < 500:
            return name
        if not (kept := _cached(name, RUN_FILE) or _cached(name, "config.json")):
            raise InputError(
                f"{name} is no folder here, and the Hugging Face Hub cannot be reached "
                f"({listed([error])}). Check the connection, or give a local folder."
            ) from error
        log.info(f"The Hub cannot be reached, so the cached copy of {name} is used.")
        return kept


def _cached(name: str, file: str) -> str | None:
    kept = hub.try_to_load_from_cache(name, file)
    return str(Path(kept).parent) if isinstance(kept, str) else None
