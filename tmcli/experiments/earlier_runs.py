"""What the runs that a training builds on have seen of its data."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path

from tmcli.data.dataset import Dataset
from tmcli.errors import InputError
from tmcli.methods.base import Job
from tmcli.progress import log
from tmcli.runs.record import is_run
from tmcli.runs.seen_texts import Seen
from tmcli.settings.fields import Settings

# A few held-out texts in a large corpus are chance, and change no score.
_NOTABLE_SHARE_READ = 0.02


def earlier_runs(settings: Settings) -> list[Path]:
    """Those that the model starts from or learns from."""
    names = filter(None, map(vars(settings).get, ("model", "teacher", "vectors")))
    return [folder for name in dict.fromkeys(names) if is_run(folder := Path(name).expanduser())]


def without_seen(dataset: Dataset, folders: Iterable[Path], keep_overlap: bool) -> Dataset:
    """Return the data without the dev and test rows that one of these runs trained on."""
    for folder in folders:
        seen = Seen.read(folder)
        for name in ("test", "dev"):
            if name in dataset.splits:
                dataset = _unseen(dataset, name, folder, seen, keep_overlap)
    return dataset


def _unseen(dataset: Dataset, name: str, folder: Path, seen: Seen, keep_overlap: bool) -> Dataset:
    examples, run = dataset.examples(name), folder.resolve().name
    of_all = f"of the {len(examples):,} {name} rows"
    read = int(seen.read_without_labels([example.text for example in examples]).sum())
    if read > _NOTABLE_SHARE_READ * len(examples):
        dataset = dataset.with_finding(
            f"{name}_read_by_{run}",
            f"{run} was trained on {read:,} {of_all}, without their labels. Scores on texts that "
            "it has never read may be lower.",
        )
    is_seen = seen.trained_on_copies(examples) | seen.trained_on_groups(examples)
    if not is_seen.any():
        return dataset
    kind = f"{name}_seen_by_{run}"
    fact = f"was trained on {is_seen.sum():,} {of_all}, or on their copies or groups"
    if keep_overlap:
        return dataset.with_finding(kind, f"{run} {fact}. That flatters the {name} score.")
    if is_seen.all():
        raise InputError(
            f"{folder} {fact}, so a score on them would be wrong. Give that run's split options, "
            f"a run without --refit, or unseen texts with --{name}."
        )
    unseen = replace(dataset.splits[name], examples=list(compress(examples, ~is_seen)))
    dataset = replace(dataset, splits=dataset.splits | {name: unseen})
    return dataset.with_finding(kind, f"{run} {fact}. Those rows are not scored.")


def warn_of_other_labels(folder: Path, whole: Dataset, job: Job) -> None:
    """A label budget means little if the teacher had more."""
    trained = {example.line for example in job.train}
    others = [e.input for e in whole.examples("train") if e.line not in trained]
    if Seen.read(folder).trained_on(others).any():
        log.warning(
            f"{folder} learnt from labels of this data that this run does not train on, so its "
            "scores are not those of --train-size labels alone."
        )
