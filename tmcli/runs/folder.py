"""Writing a run folder so that no failure loses what was there.

Work in progress lies in `unfinished/`: a lock, the request, the last checkpoint, and the new
run's files. They move up only when all are written, `run.json` last.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.record import (
    CARD_FILE,
    LOGS_FOLDER,
    RUN_FILE,
    UNFINISHED,
    Run,
    is_run,
    library_versions,
    read_run,
    write_record,
)
from tmcli.settings.groups import RunSettings

_LOCK, _REQUEST, _REPLACED = "lock", "request.json", "replaced.json"
_CHECKPOINTS, FEATURES_CHECKPOINT = "checkpoint*", "checkpoint-features.sqlite"
LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db"}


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
    def checkpoint(self) -> Path:
        return self.work / "checkpoint.pt"

    @property
    def has_checkpoint(self) -> bool:
        return any(path.suffix != ".draft" for path in self.work.glob(_CHECKPOINTS))

    def drop_checkpoints(self) -> None:
        for path in list(self.work.glob(_CHECKPOINTS)):
            _remove(path)

    def begin(self, request: Run) -> Path:
        """Gives the checkpoint's place. Only now, with all input checked, is an old one dropped."""
        if not self.resuming:
            self.drop_checkpoints()
        write_record(self.work / _REQUEST, request)
        return self.checkpoint

    def publish(self, run: Run) -> None:
        """Complete the record, and put the new run in place of any old one."""
        run.versions = library_versions()
        self._spare_others_files()
        run.card_fingerprint = _fingerprint(self.files / CARD_FILE)
        run.files = sorted(path.name for path in self.files.iterdir())
        write_record(self.files / RUN_FILE, run)
        self.move_into_place()

    def _spare_others_files(self) -> None:
        """A README or logs that someone put beside the old run take the place of ours."""
        old = read_run(self.folder) if is_run(self.folder) else None
        owned, card = old.files if old else [], self.folder / CARD_FILE
        if old and CARD_FILE in owned and _fingerprint(card) not in (None, old.card_fingerprint):
            kept = card.with_stem(f"{card.stem}-edited-{_fingerprint(card)}")
            shutil.copyfile(card, kept)
            log.warning(f"You edited the old run's card, so it is kept as {kept}.")
        for name in (CARD_FILE, LOGS_FOLDER):
            if name not in owned and (self.folder / name).exists() and (self.files / name).exists():
                log.warning(f"{self.folder / name} is your own, so this run's is not written.")
                _remove(self.files / name)

    def move_into_place(self) -> None:
        """Safe to repeat after a crash at any point. Files that no run wrote are left alone."""
        replaced = self.work / _REPLACED
        if is_run(self.folder):
            (self.folder / RUN_FILE).replace(replaced)
        if replaced.exists():
            owned = read_run(self.work, _REPLACED).files
            for path in list(self.folder.iterdir()):
                if path.name in owned and path != self.work:
                    _remove(path)
            replaced.unlink()
        for path in sorted(self.files.iterdir(), key=lambda path: path.name == RUN_FILE):
            if path.name == RUN_FILE:
                self.drop_checkpoints()
            path.replace(self.folder / path.name)


def further(checkpoint: Path | None, stage: str) -> Path | None:
    """The checkpoint of a further training in the same run."""
    return checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{stage}")


def logs_for(checkpoint: Path) -> Path:
    """Where the training that keeps this checkpoint writes its curves."""
    stage = checkpoint.stem.partition("-")[2] or "train"
    return Draft(checkpoint.parent.parent).files / LOGS_FOLDER / stage


def check_can_write(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that can be written to. Choose another -o.")


def check_output(settings: RunSettings) -> None:
    """Refuse an output folder that holds something else. Changes nothing."""
    folder, draft = settings.output, Draft(settings.output)
    check_can_write(folder)
    if not folder.exists():
        return
    if is_run(folder):
        read_run(folder)
    elif not (is_run(draft.files) or (draft.work / _REQUEST).exists()):
        ours = {UNFINISHED} if (draft.work / _LOCK).exists() else set()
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


@contextmanager
def claim(settings: RunSettings, request: Run) -> Iterator[Draft | Run]:
    """Hold the folder. Gives the run itself where `--resume` finds it finished."""
    folder, draft = settings.output, Draft(settings.output, settings.resume)
    made = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    draft.work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(draft.work / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait, or choose another -o."
        ) from None
    try:
        check_output(settings)
        yield _prepare(draft, settings, request)
    finally:
        worth_keeping = draft.has_checkpoint or is_run(draft.files)
        if not worth_keeping:
            for path in draft.work.iterdir():
                if path.name != _LOCK:
                    _remove(path)
        elif not is_run(draft.files):
            _remove(draft.files)
        lock.release()
        if not worth_keeping:
            with suppress(OSError):
                _remove(draft.work / _LOCK)
                for path in (draft.work, *made):
                    path.rmdir()


def _prepare(draft: Draft, settings: RunSettings, request: Run) -> Draft | Run:
    if is_run(draft.files):
        draft.move_into_place()
    if settings.resume and draft.has_checkpoint:
        require_same(draft.folder, read_run(draft.work, _REQUEST), request)
    elif settings.resume and is_run(draft.folder):
        finished = read_run(draft.folder)
        if not settings.overwrite or finished.identity() == request.identity():
            require_same(draft.folder, finished, request)
            log.info(f"The run in {draft.folder} is finished already.")
            return finished
    _remove(draft.files)
    draft.files.mkdir()
    return draft


def require_same(folder: Path, earlier: Run, request: Run) -> None:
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


def _fingerprint(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:8] if path.is_file() else None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
