"""Finding a Hub model without the minutes of retries that an unreachable Hub would cost."""

from functools import cache
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from tmcli.errors import InputError, listed
from tmcli.progress import log

_PATIENCE_SECONDS = 10


@cache
def reachable_source(name: str) -> str:
    """The name itself if the Hub answers, and otherwise the folder of a copy in the cache."""
    if hub.is_offline_mode():
        return name
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=_PATIENCE_SECONDS)
    except HFValidationError:
        return name
    except Exception as error:  # A failed connection raises the HTTP library's own errors.
        if isinstance(error, HfHubHTTPError) and error.response.status_code < 500:
            return name
        kept = hub.try_to_load_from_cache(name, "config.json")
        if not isinstance(kept, str):
            raise InputError(
                f"{name} is no folder here, and the Hugging Face Hub cannot be reached "
                f"({listed([error])}). Check the connection, or give a local folder."
            ) from error
        log.info(f"The Hub cannot be reached, so the cached copy of {name} is used.")
        return str(Path(kept).parent)
    return name
