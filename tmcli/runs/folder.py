"""Writing a run folder so that no failure loses what was there.

Work in progress lies in `unfinished/`: a lock, the request, the checkpoints, and the new run's
files. They move up only when all are written, `run.json` last.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.contents import expected_files
from tmcli.runs.digests import file_digest
from tmcli.runs.ownership import OwnFiles, files_under, short_digest
from tmcli.runs.read_files import among, being_read, digests_of, protecting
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
from tmcli.runs.whole_files import OWNER_ONLY, copy_access, is_draft
from tmcli.settings.run_options import RunOptions

LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db"}
FEATURES_CHECKPOINT = "checkpoint-features.sqlite"
# The names of the further checkpoints, which tell them from a user's copies.
_STAGES = "stages.txt"
# SQLite and optuna keep these beside a file while they write to it.
_SIDE_FILES = ("", "-journal", ".lock")
# Checkpoints and scratch files hold training texts, or what gives them away.
_PRIVATE_FOLDER = 0o700


@dataclass(frozen=True)
class Draft:
    """A run that is being made."""

    folder: Path
    resuming: bool = False

    @property
    def work(self) -> Path:
        return self.folder / UNFINISHED

    @property
    def files(self) -> Path:
        """Where the new run's files are written."""
        return self.work / "new"

    @property
    def scratch(self) -> Path:
        """A folder for what is of no use once the command has ended."""
        return self.work / "scratch"

    @property
    def lock(self) -> Path:
        return self.work / "lock"

    @property
    def request(self) -> Path:
        return self.work / "request.json"

    @property
    def checkpoint(self) -> Path:
        return self.work / "checkpoint.pt"

    @property
    def has_checkpoint(self) -> bool:
        return any(path.suffix not in (".draft", ".lock") for path in self._checkpoints())

    def start_afresh(self) -> None:
        """Make room for the new run's files. The checkpoints stay."""
        _note_stages(self.work, [path.name for path in self._checkpoints()])
        for folder in (self.files, self.scratch):
            _remove(folder)
            folder.mkdir()

    def begin(self, request: Run) -> Path:
        """Gives the checkpoint's place. Only now, with all input checked, is an old one dropped."""
        if not self.resuming:
            self.drop_checkpoints()
        write_record(self.request, request)
        return self.checkpoint

    def drop_checkpoints(self) -> None:
        for path in self._checkpoints():
            _remove(path)

    def tidy(self) -> bool:
        """Delete what no later command can use, and return whether that was everything."""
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
        """Complete the record, and put the new run in place of any old one."""
        self._give_way_to_the_user()
        run.versions = library_versions()
        run.card_fingerprint = short_digest(self.files / CARD_FILE)
        run.files = sorted(path.name for path in self.files.iterdir())
        run.digests = {name: file_digest(self.files / name) for name in files_under(self.files)}
        run.accepted = []
        # An export starts from its original's record, and so keeps what that one read.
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
        """Safe to repeat after a crash at any point. Files that no run wrote are left alone."""
        record, replaced = self.folder / RUN_FILE, self.work / "replaced.json"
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

    def _give_way_to_the_user(self) -> None:
        """A README or logs that someone put beside the old run take the place of ours."""
        owned = read_run(self.folder).files if is_run(self.folder) else []
        for name in (CARD_FILE, LOGS_FOLDER):
            is_taken = name not in owned and os.path.lexists(self.folder / name)
            if is_taken and (self.files / name).exists():
                log.warning(f"{self.folder / name} is your own, so this run's is not written.")
                _remove(self.files / name)

    def _set_modes(self, names: list[str]) -> None:
        """Only their owner reads the dev and test texts. Other files keep the modes of the old."""
        for name in names:
            if name.startswith(f"{PREDICTIONS_FOLDER}/"):
                (self.files / name).chmod(OWNER_ONLY)
            elif (self.folder / name).is_file():
                copy_access(self.folder / name, self.files / name)

    def _checkpoints(self) -> list[Path]:
        paths = [*self.work.glob("checkpoint*")]
        stages = self.work / _STAGES
        if self.request.exists() and not stages.exists():
            # An unfinished run that kept no list may have given its checkpoints any such name.
            return paths
        names = stages.read_text(encoding="utf-8").splitlines() if stages.exists() else []
        names += [self.checkpoint.name, FEATURES_CHECKPOINT]
        ours = {name + ending for name in names for ending in _SIDE_FILES}
        return [path for path in paths if path.name in ours]


def unfinished_request(folder: Path) -> Run | None:
    """Return the record with which the folder's unfinished run began, if it can be resumed."""
    draft = Draft(folder)
    is_resumable = draft.has_checkpoint and draft.request.is_file()
    return read_run(draft.work, draft.request.name) if is_resumable else None


def stage_checkpoint(checkpoint: Path | None, stage: str) -> Path | None:
    """Return the checkpoint of a further training in the same run, and note it as the run's."""
    if checkpoint is None:
        return None
    path = checkpoint.with_stem(f"{checkpoint.stem}-{stage}")
    _note_stages(path.parent, [path.name])
    return path


def logs_for(checkpoint: Path) -> Path:
    """Where the training that keeps this checkpoint writes its curves."""
    stage = checkpoint.stem.partition("-")[2] or "train"
    return Draft(checkpoint.parent.parent).files / LOGS_FOLDER / stage


def check_can_write(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that can be written to. Choose another -o.")


def check_output(settings: RunOptions) -> None:
    """Refuse an output folder that holds something else. Changes nothing."""
    folder, draft = settings.output, Draft(settings.output)
    check_can_write(folder)
    if not folder.exists():
        return
    if is_run(folder):
        read_run(folder)
    elif not (is_run(draft.files) or draft.request.exists()):
        ours = {UNFINISHED} if draft.lock.exists() else set()
        names = {path.name for path in folder.iterdir()} - ours - LEFT_BY_FILE_MANAGERS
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
            f"{folder} holds an unfinished run. Add --resume to go on with it, add --overwrite "
            "to start again, or choose another -o."
        )


def check_clashes(settings: RunOptions, request: Run) -> None:
    """Refuse a run that would replace a file which it reads, or one of the user's own."""
    folder = settings.output
    with protecting(settings):
        if among([folder / RUN_FILE], being_read()):
            raise InputError(
                f"{folder} is a model that this command reads, and would be lost. Give another -o."
            )
        names = expected_files(request.method, request.command == "tune")
        OwnFiles.of(folder, folder / RUN_FILE).refuse_clashes(names)


@contextmanager
def claim(settings: RunOptions, request: Run) -> Iterator[Draft | Run]:
    """Hold the folder. Gives the run itself where `--resume` finds it finished."""
    folder, draft = settings.output, Draft(settings.output, settings.resume)
    made = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    _check_work_folder(draft)
    draft.work.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
    lock = FileLock(draft.lock, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait, or choose another -o."
        ) from None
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
                for path in (draft.work, *made):
                    path.rmdir()


def _check_work_folder(draft: Draft) -> None:
    """Refuse an `unfinished` that no run made, if it has a name that a run would use."""
    is_ours = draft.lock.exists() or draft.request.exists() or is_run(draft.files)
    needed = [draft.files, draft.scratch, draft.checkpoint, draft.work / _STAGES]
    if draft.work.is_file():
        needed = [draft.work]
    if not is_ours and (taken := [path for path in needed if path.exists()]):
        raise InputError(
            f"{taken[0]} is your own, and a run needs that name. Move it, or give another -o."
        )


def _prepare(draft: Draft, settings: RunOptions, request: Run) -> Draft | Run:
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
    if earlier.method == request.method and earlier.recipe != request.recipe:
        raise InputError(
            f"The run in {folder} was begun by another release of tmcli, which trained "
            f"{earlier.method} differently. Finish it with that release, choose another -o, or "
            "start again with --overwrite alone."
        )
    before, now = earlier.identity(), request.identity()
    differences = [
        f"{key} (was {before.get(key, 'not given')}, is {now.get(key, 'not given')})"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    if differences:
        raise InputError(
            f"The run in {folder} is another one. This differs: {'; '.join(differences)}. "
            "Repeat its command, choose another -o, or start again with --overwrite alone."
        )


def _note_stages(work: Path, names: list[str]) -> None:
    with (work / _STAGES).open("a", encoding="utf-8") as file:
        file.writelines(f"{name}\n" for name in names)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
