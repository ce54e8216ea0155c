"""This module checks that the files of a stored model are the ones that its run wrote."""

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
    """Raise an error if any of the files of a run's model is missing or has changed."""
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
    """Check the model's files if `path` is a run or a part of one, such as `encoder/`.

    Any other path is accepted without a check.
    """
    if is_run(path):
        check_model_files(path, read_run(path))
        return
    folder = path.absolute().parent
    run = run_in(folder)
    if run and path.name in run.files:
        check_model_files(folder, run)


def missing_files(folder: Path, run: Run) -> list[str]:
    """Return the names of the model files that the run recorded but its folder lacks."""
    names = dict.fromkeys([*run.files, *run.digests])
    return [name for name in names if is_model_file(name) and not (folder / name).exists()]


def changed_files(folder: Path, run: Run) -> list[str]:
    """Return the names of the model files that have changed since the run wrote them.

    The record of the training texts, `seen.safetensors`, is checked too.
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

    This is the one kind of damage that shows without a digest, and that loading would not notice.
    """
    if path.name not in _TRAINED_WEIGHTS:
        return False
    with path.open("rb") as file:
        file.seek(int(path.stat().st_size * (1 - _BLANK_SHARE)))
        return not any(block.strip(b"\0") for block in iter(partial(file.read, 65536), b""))


def is_model_file(name: str) -> bool:
    """Return whether a path in a run folder belongs to the model, and not to the run's results.

    The other files may change: people edit the model card, and leave out the predictions when they
    share a model.
    """
    return PurePosixPath(name).parts[0] not in NON_MODEL_FILES
