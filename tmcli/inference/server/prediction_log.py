"""This module appends a server's predictions to a JSON Lines file, for `serve --log`."""

import hashlib
import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock

from tmcli.data.formats.server_log import LOG_KEYS
from tmcli.errors import InputError
from tmcli.inference.load import ModelInfo
from tmcli.reporting.output_files import check_writable
from tmcli.runs.atomic_writes import OWNER_ONLY
from tmcli.runs.integrity import is_model_file
from tmcli.tasks.base import Record

_INPUT_KEYS = ("id", "text", "text_pair")


def model_id(info: ModelInfo) -> str:
    """Return a digest that changes with the model's weights or its decision rule.

    For a model that tmcli did not train, it covers the name and the revision on the Hub.
    """
    digests = info.run.digests if info.run else {}
    files = {name: digest for name, digest in digests.items() if is_model_file(name)}
    content = json.dumps([files, info.labels, info.description.model_dump()], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


class PredictionLog:
    """A `PredictionLog` adds a line for each prediction to a file that only its owner can read."""

    def __init__(self, path: Path, info: ModelInfo) -> None:
        if path.is_file() and path.stat().st_size:
            _require_log(path)
        elif path.suffix.lower() != ".jsonl":
            raise InputError(f"{path}: give --log a name that ends in .jsonl.")
        else:
            check_writable(path)
        self._path = path
        self._identity = {"model": info.name, "model_id": model_id(info)}
        self._lock = Lock()
        self.append([])

    def append(self, records: Sequence[Record]) -> None:
        """Log the predictions for one request."""
        stamp = {"time": datetime.now(UTC).isoformat(timespec="milliseconds")} | self._identity
        lines = []
        for record in records:
            given = {key: record[key] for key in _INPUT_KEYS if key in record}
            answer = {key: value for key, value in record.items() if key not in given}
            lines.append(json.dumps(stamp | given | {"prediction": answer}, ensure_ascii=False))
        # The file is opened anew each time, so that it can be rotated while the server runs.
        with self._lock, open(self._path, "ab", opener=_private) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, OWNER_ONLY)


def _require_log(path: Path) -> None:
    """Raise an error unless an existing file is a log, so that no other file is appended to."""
    with path.open("rb") as file:
        start = file.readline(100_000)
    if not all(f'"{key}": '.encode() in start for key in LOG_KEYS - {"prediction"}):
        raise InputError(
            f"{path} exists, and is not a log of `tmcli serve`. Give --log another name."
        )
