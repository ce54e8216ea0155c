"""This module implements `tmcli accept`, which updates the checksums of an edited model's files."""

from tmcli.errors import listed
from tmcli.progress import log
from tmcli.runs.digests import file_digest
from tmcli.runs.file_ownership import OwnFiles
from tmcli.runs.integrity import changed_files, is_model_file, missing_files
from tmcli.runs.record import RUN_FILE, read_run, write_record
from tmcli.settings.inference import AcceptSettings


def accept(settings: AcceptSettings) -> dict[str, list[str]]:
    """Store the current checksums of a trained model's files, so that the edited model loads.

    Return the names of the files that had changed, were removed, or had no checksum before.
    """
    folder = settings.run.expanduser()
    run = read_run(folder)
    changed = changed_files(folder, run)
    removed = missing_files(folder, run)
    kept = {name: digest for name, digest in run.digests.items() if name not in removed}
    recorded = [name for name, digest in kept.items() if digest is None and is_model_file(name)]
    if not (changed or removed or recorded):
        log.info(f"The model in {folder} is as it was recorded. There is nothing to accept.")
        return {"changed": [], "removed": [], "recorded": []}
    edited = OwnFiles.of(folder, folder / RUN_FILE).edited
    run.accepted = sorted(path.relative_to(folder).as_posix() for path in edited)
    run.digests = kept | {name: file_digest(folder / name) for name in [*changed, *recorded]}
    run.files = [name for name in run.files if name not in removed]
    write_record(folder / RUN_FILE, run)
    outcome = {"changed": changed, "removed": removed, "recorded": recorded}
    for change, names in outcome.items():
        if names:
            log.info(f"{change.capitalize():<8} {listed(names)}")
    if changed or removed:
        log.info("The stored scores are from before this change. `tmcli evaluate` gives new ones.")
    return outcome
