"""This module checks that a saved model's files have not been lost or changed since training."""

import shlex
from functools import partial
from pathlib import Path, PurePosixPath

from tmcli.errors import InputError, listed
from tmcli.runs.digests import file_digest
from tmcli.runs.input_files import run_in
from tmcli.runs.record import NON_MODEL_FILES, SEEN_FILE, Run, is_run, read_run

_TRAINED_WEIGHTS = {f"{stem}.safetensors" for stem in ("model", "weights", "linear", "head")}
# Intact weights can end in zeros, from a bias or a constant label, but not for this much of a file.
_BLANK_SHARE = 0.4


def check_model_files(folder: Path, run: Run) -> None:
    """Raise an error if a model file that `run.json` lists is missing or has changed."""
    missing = missing_files(folder, run)
    changed = changed_files(folder, run)
    causes = []
    if missing:
        causes.append(f"it lacks {listed(missing)}")
    if changed:
        causes.append(f"changed since the run wrote it: {listed(changed)}")
    if causes:
        raise InputError(
            f"The run in {folder} is damaged ({'; '.join(causes)}). Copy it again, or retrain "
            "it. If you made this change on purpose, run: "
            f"tmcli accept {shlex.quote(str(folder))}"
        )


def check_if_run(path: Path) -> None:
    """Raise an error if `path` holds a model saved by tmcli that has missing or changed files.

    `path` may also be a part of the model's folder, such as `encoder/`. Any other path is ignored.
    """
    if is_run(path):
        check_model_files(path, read_run(path))
        return
    folder = path.absolute().parent
    run = run_in(folder)
    if run and path.name in run.files:
        check_model_files(folder, run)


def missing_files(folder: Path, run: Run) -> list[str]:
    """Return the names of the model files that `run.json` lists but `folder` lacks."""
    names = dict.fromkeys([*run.files, *run.digests])
    return [name for name in names if is_model_file(name) and not (folder / name).exists()]


def changed_files(folder: Path, run: Run) -> list[str]:
    """Return the names of the model files that have changed since tmcli wrote them.

    `seen.safetensors`, which holds hashes of the training texts, is checked too.
    """
    changed = []
    for name, digest in run.digests.items():
        path = folder / name
        if not (is_model_file(name) or name == SEEN_FILE) or not path.is_file():
            continue
        has_changed = file_digest(path) != digest if digest else _has_blank_end(path)
        if has_changed:
            changed.append(name)
    return changed


def _has_blank_end(path: Path) -> bool:
    """Return whether a weights file ends in a long stretch of zeros, as an interrupted copy can.

    Such a file would load without an error. This check needs no stored hash of the file.
    """
    if path.name not in _TRAINED_WEIGHTS:
        return False
    with path.open("rb") as file:
        file.seek(int(path.stat().st_size * (1 - _BLANK_SHARE)))
        return not any(block.strip(b"\0") for block in iter(partial(file.read, 65536), b""))


def is_model_file(name: str) -> bool:
    """Return whether a relative path in a trained model's folder is part of the model itself.

    Results, logs and the model card are not. Those may change: people edit the model card, and
    leave out the predictions when they share a model.
    """
    return PurePosixPath(name).parts[0] not in NON_MODEL_FILES
