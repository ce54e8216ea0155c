"""This module writes a run (a trained model's folder) so that no failure loses the old contents.

Work in progress is kept in `unfinished/`: a lock, the command's settings, the checkpoints and the
new files. The new files move into place only when all are written, with `run.json` last.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.atomic_writes import OWNER_ONLY, copy_access, is_draft
from tmcli.runs.contents import expected_files
from tmcli.runs.digests import file_digest
from tmcli.runs.file_ownership import OwnFiles, files_under, short_digest
from tmcli.runs.input_files import being_read, digests_of, input_files_among, protecting
from tmcli.runs.locks import acquire_lock
from tmcli.runs.record import (
    CARD_FILE,
    LOGS_FOLDER,
    PREDICTIONS_FOLDER,
    RUN_FILE,
    UNFINISHED,
    Run,
    is_run,
    library_versions,
    read_run,
    write_record,
)
from tmcli.settings.run_options import RunOptions

LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db"}
# An unfinished run of format 1 may hold this cache of features.
_FEATURES_CHECKPOINT = "checkpoint-features.sqlite"
# This file lists the checkpoints of extra training stages, to tell them from a user's copies.
_STAGES = "stages.txt"
# SQLite and optuna keep these beside a file while they write to it.
_SIDE_FILES = ("", "-journal", ".lock")
# Checkpoints and scratch files hold training texts, or what gives them away.
_PRIVATE_FOLDER = 0o700


@dataclass(frozen=True)
class Draft:
    """A `Draft` manages an output folder's `unfinished/` subfolder, to which training writes.

    The files move to the output folder itself only when they are complete.
    """

    folder: Path
    resuming: bool = False

    @property
    def work(self) -> Path:
        """Return the output folder's `unfinished/` subfolder, where training writes its files."""
        return self.folder / UNFINISHED

    @property
    def files(self) -> Path:
        """Return `unfinished/new/`, which holds the new model's files until all are written."""
        return self.work / "new"

    @property
    def scratch(self) -> Path:
        """Return the folder for temporary files, which is deleted when the command ends."""
        return self.work / "scratch"

    @property
    def lock(self) -> Path:
        return self.work / "lock"

    @property
    def request(self) -> Path:
        """Return the path of `request.json`, which records the training's settings and data.

        `--resume` compares that file with the current command.
        """
        return self.work / "request.json"

    @property
    def checkpoint(self) -> Path:
        return self.work / "checkpoint.pt"

    @property
    def has_checkpoint(self) -> bool:
        return any(path.suffix not in (".draft", ".lock") for path in self._checkpoints())

    def start_afresh(self) -> None:
        """Empty `unfinished/new/` and `unfinished/scratch/`, but keep the checkpoints."""
        _record_stages(self.work, [path.name for path in self._checkpoints()])
        for folder in (self.files, self.scratch):
            _remove(folder)
            folder.mkdir()

    def begin(self, request: Run) -> Path:
        """Save `request`, the planned training's settings and data, and return the checkpoint path.

        Unless training is resuming, old checkpoints are deleted. Call this only once the input has
        been validated, so that a command with invalid input deletes no checkpoint.
        """
        if not self.resuming:
            self.drop_checkpoints()
        write_record(self.request, request)
        return self.checkpoint

    def drop_checkpoints(self) -> None:
        for path in self._checkpoints():
            _remove(path)

    def tidy(self) -> bool:
        """Delete the temporary files in `unfinished/`, and return whether that folder can go too.

        The folder must stay if it holds a checkpoint, or a complete model that has not yet been
        moved to the output folder. Those files are kept.
        """
        for path in (self.scratch, *filter(is_draft, self.work.iterdir())):
            _remove(path)
        if is_run(self.files):
            return False
        _remove(self.files)
        if self.has_checkpoint:
            return False
        self.drop_checkpoints()
        for path in (self.request, self.work / _STAGES):
            _remove(path)
        return True

    def publish(self, run: Run) -> None:
        """Write `run.json`, and move the new model's files from `unfinished/` to the output folder.

        `run` first gets the library versions and the files' digests. Any old model is replaced.
        """
        self._skip_names_taken_by_user()
        run.versions = dict(library_versions())
        run.card_fingerprint = short_digest(self.files / CARD_FILE)
        run.files = sorted(path.name for path in self.files.iterdir())
        run.digests = {name: file_digest(self.files / name) for name in files_under(self.files)}
        run.accepted = []
        # An export starts from its original's record, and so inherits the original's input files.
        run.read_files = sorted({*run.read_files, *digests_of(being_read())})
        write_record(self.files / RUN_FILE, run)
        self._set_modes([*run.digests, RUN_FILE])
        try:
            self.move_into_place()
        except InputError as error:
            raise InputError(
                f"{error} The new run is complete, and --resume puts it in place."
            ) from None

    def move_into_place(self) -> None:
        """Replace the output folder's old model files with the new ones, keeping the user's files.

        This is safe to repeat after a crash at any point.
        """
        record = self.folder / RUN_FILE
        replaced = self.work / "replaced.json"
        old = OwnFiles.of(self.folder, record if record.is_file() else replaced)
        names = files_under(self.files)
        old.refuse_clashes(names)
        if record.is_file():
            record.replace(replaced)
        old.clear()
        replaced.unlink(missing_ok=True)
        for name in names:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.files / name).replace(self.folder / name)
        self.drop_checkpoints()
        (self.files / RUN_FILE).replace(record)

    def _skip_names_taken_by_user(self) -> None:
        """Discard the newly written `README.md` or `logs/` if it would replace the user's own.

        An existing `README.md` or `logs/` in the output folder counts as the user's, unless the
        folder's `run.json` lists it as written by tmcli.
        """
        owned = read_run(self.folder).files if is_run(self.folder) else []
        for name in (CARD_FILE, LOGS_FOLDER):
            is_taken = name not in owned and os.path.lexists(self.folder / name)
            if is_taken and (self.files / name).exists():
                log.warning(f"{self.folder / name} is your own, so it is not replaced.")
                _remove(self.files / name)

    def _set_modes(self, names: list[str]) -> None:
        """Set the permissions of the new run's files.

        Predictions hold dev and test texts, so only their owner may read them. Any other file takes
        the permissions of the file that it replaces.
        """
        for name in names:
            if name.startswith(f"{PREDICTIONS_FOLDER}/"):
                (self.files / name).chmod(OWNER_ONLY)
            elif (self.folder / name).is_file():
                copy_access(self.folder / name, self.files / name)

    def _checkpoints(self) -> list[Path]:
        """Return the checkpoint files that tmcli wrote to `unfinished/`.

        A user's backup, such as `checkpoint-copy.pt`, is left out, because `stages.txt` does not
        list it. If an interrupted training left no `stages.txt`, every `checkpoint*` file is
        returned.
        """
        paths = list(self.work.glob("checkpoint*"))
        stages = self.work / _STAGES
        if self.request.exists() and not stages.exists():
            # An unfinished run that kept no list may have given its checkpoints any such name.
            return paths
        names = stages.read_text(encoding="utf-8").splitlines() if stages.exists() else []
        names += [self.checkpoint.name, _FEATURES_CHECKPOINT]
        checkpoint_names = {name + ending for name in names for ending in _SIDE_FILES}
        return [path for path in paths if path.name in checkpoint_names]


def unfinished_request(folder: Path) -> Run | None:
    """Return the settings and data hashes that an interrupted training saved in `folder`.

    The result is None if the folder has no checkpoint to resume from.
    """
    draft = Draft(folder)
    is_resumable = draft.has_checkpoint and draft.request.is_file()
    return read_run(draft.work, draft.request.name) if is_resumable else None


def stage_checkpoint(checkpoint: Path | None, stage: str) -> Path | None:
    """Return the checkpoint path for an extra training stage: `checkpoint-<stage>.pt`.

    `checkpoint` is the path of the main training's checkpoint, and the new path is in the same
    folder. The new file name is added to `stages.txt` there, which lists the checkpoints that tmcli
    may delete. If `checkpoint` is None, so is the result.
    """
    if checkpoint is None:
        return None
    path = checkpoint.with_stem(f"{checkpoint.stem}-{stage}")
    _record_stages(path.parent, [path.name])
    return path


def logs_for(checkpoint: Path) -> Path:
    """Return the TensorBoard log folder for the training stage that saves to `checkpoint`.

    Within `unfinished/new/`, that is `logs/train` for `checkpoint.pt`, and `logs/<stage>` for
    `checkpoint-<stage>.pt`.
    """
    stage = checkpoint.stem.partition("-")[2] or "train"
    return Draft(checkpoint.parent.parent).files / LOGS_FOLDER / stage


def check_can_write(folder: Path) -> None:
    """Raise an error unless the folder, or its nearest existing parent, is a writable folder."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that can be written to. Choose another -o.")


def is_empty_folder(path: Path) -> bool:
    """Return whether `path` is a folder with nothing in it."""
    return path.is_dir() and not any(path.iterdir())


def check_output(settings: RunOptions) -> None:
    """Raise an error if the output folder holds anything that the command may not replace.

    A trained model or a checkpoint there needs `--resume` or `--overwrite`. A non-empty folder that
    tmcli did not write is always refused. Nothing on disk is changed.
    """
    folder = settings.output
    draft = Draft(folder)
    check_can_write(folder)
    if not folder.exists():
        return
    if is_run(folder):
        read_run(folder)
    elif not (is_run(draft.files) or draft.request.exists()):
        names = {path.name for path in folder.iterdir()} - LEFT_BY_FILE_MANAGERS
        # `unfinished/` is empty if a command was killed before it could create the lock.
        if draft.lock.exists() or is_empty_folder(draft.work):
            names.discard(UNFINISHED)
        if names:
            raise InputError(
                f"{folder} is not a run, and holds {listed(sorted(names), 3)}. It is left as it "
                "is. Give -o a new or empty folder."
            )
    if settings.resume or settings.overwrite:
        return
    if is_run(folder) or is_run(draft.files):
        raise InputError(f"{folder} holds a finished run. Choose another -o, or add --overwrite.")
    if draft.has_checkpoint:
        raise InputError(
            f"{folder} holds an unfinished run. Add --resume to continue it, add --overwrite "
            "to start again, or choose another -o."
        )


def check_clashes(settings: RunOptions, request: Run) -> None:
    """Raise an error if training would overwrite an input file or another of the user's files.

    `request` describes the planned training, whose method determines which files get written.
    """
    folder = settings.output
    with protecting(settings):
        if input_files_among([folder / RUN_FILE], being_read()):
            raise InputError(
                f"{folder} is a model that this command reads, and would be lost. Give another -o."
            )
        names = expected_files(request.method, request.command == "tune")
        OwnFiles.of(folder, folder / RUN_FILE).refuse_clashes(names)


@contextmanager
def claim(settings: RunOptions, request: Run) -> Iterator[Draft | Run]:
    """Lock the output folder for the `with` block, and yield a `Draft` to write the new model to.

    `request` holds the method, settings and data hashes of the planned training. If `--resume`
    finds that this training has already finished, the content of the folder's `run.json` is yielded
    instead.
    """
    folder = settings.output
    draft = Draft(folder, settings.resume)
    new_folders = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    _check_work_folder(draft)
    draft.work.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
    lock = acquire_lock(draft.lock, "run", folder)
    try:
        check_output(settings)
        with protecting(settings):
            yield _prepare(draft, settings, request)
    finally:
        is_done = draft.tidy()
        lock.release()
        if is_done:
            # A folder that holds a file of the user's stays.
            with suppress(OSError):
                _remove(draft.lock)
                for path in (draft.work, *new_folders):
                    path.rmdir()


def _check_work_folder(draft: Draft) -> None:
    """Raise an error if the user has a file at a path that training needs for its partial files.

    Those paths are in the output folder, and include `unfinished/new` and `unfinished/scratch`.
    """
    is_ours = draft.lock.exists() or draft.request.exists() or is_run(draft.files)
    needed = [draft.files, draft.scratch, draft.checkpoint, draft.work / _STAGES]
    if draft.work.is_file():
        needed = [draft.work]
    taken = [path for path in needed if path.exists()]
    if taken and not is_ours:
        raise InputError(
            f"{taken[0]} is your own, and a run needs that name. Move it, or give another -o."
        )


def _prepare(draft: Draft, settings: RunOptions, request: Run) -> Draft | Run:
    """Prepare the output folder for training, and return `draft`, which manages its `unfinished/`.

    `request` holds the method, settings and data hashes of the planned training. If `--resume`
    finds that this training has already finished, the content of its `run.json` is returned
    instead. In either case, a complete model that a crash left in `unfinished/` is first moved to
    the output folder.
    """
    if is_run(draft.files):
        draft.move_into_place()
    if settings.resume and draft.has_checkpoint:
        require_same(draft.folder, read_run(draft.work, draft.request.name), request)
    elif settings.resume and is_run(draft.folder):
        finished = read_run(draft.folder)
        if not settings.overwrite or finished.identity() == request.identity():
            # A finished run stays finished, whichever recipe made it.
            require_same(
                draft.folder, finished.model_copy(update={"recipe": request.recipe}), request
            )
            log.info(f"The run in {draft.folder} is finished already.")
            return finished
    check_clashes(settings, request)
    draft.start_afresh()
    return draft


def require_same(folder: Path, earlier: Run, request: Run) -> None:
    """Raise an error if the current command, `request`, cannot resume the `earlier` training.

    The two must have the same method, headline metric, data and settings. The error lists the
    differences.
    """
    if earlier.method == request.method and earlier.recipe != request.recipe:
        raise InputError(
            f"The run in {folder} was begun by another release of tmcli, which trained "
            f"{earlier.method} differently. Finish it with that release, choose another -o, or "
            "start again with --overwrite alone."
        )
    before = earlier.identity()
    now = request.identity()
    differences = [
        f"{key} (was {before.get(key, 'not given')}, is {now.get(key, 'not given')})"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    if differences:
        raise InputError(
            f"The run in {folder} differs from this command in {'; '.join(differences)}. "
            "Repeat its command, choose another -o, or start again with --overwrite alone."
        )


def _record_stages(work: Path, names: list[str]) -> None:
    with (work / _STAGES).open("a", encoding="utf-8") as file:
        file.writelines(f"{name}\n" for name in names)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
