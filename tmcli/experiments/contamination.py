"""This module checks for contamination: held-out rows that a starting model or teacher has seen."""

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

# A large corpus holds a few held-out texts by chance, and so few do not change the score.
_NOTABLE_SHARE_READ = 0.02


def earlier_runs(settings: Settings) -> list[Path]:
    """Return the values of --model, --teacher and --vectors that are folders trained by tmcli."""
    names = dict.fromkeys(vars(settings).get(key) for key in ("model", "teacher", "vectors"))
    folders = [Path(name).expanduser() for name in names if name]
    return [folder for folder in folders if is_run(folder)]


def without_seen(dataset: Dataset, folders: Iterable[Path], keep_overlap: bool) -> Dataset:
    """Return the data set without the dev and test rows that a model in `folders` trained on.

    With `keep_overlap` those rows stay. Either way, any overlap adds a warning to
    `Dataset.findings`, the warnings that are saved with the results.
    """
    for folder in folders:
        seen = Seen.read(folder)
        for split in ("test", "dev"):
            if split in dataset.splits:
                dataset = _without_seen_rows(dataset, split, folder, seen, keep_overlap)
    return dataset


def _without_seen_rows(
    dataset: Dataset, split: str, folder: Path, seen: Seen, keep_overlap: bool
) -> Dataset:
    """Return the data set without the rows of `split` that the model in `folder` trained on.

    `seen` holds hashes of that model's training data. With `keep_overlap` the rows stay. Either
    way, any overlap adds a warning to `Dataset.findings`, which is saved with the results.
    """
    examples = dataset.examples(split)
    run_name = folder.resolve().name
    of_all = f"of the {len(examples):,} {split} rows"
    read_count = int(seen.read_without_labels([example.text for example in examples]).sum())
    if read_count > _NOTABLE_SHARE_READ * len(examples):
        dataset = dataset.with_finding(
            f"{split}_read_by_{run_name}",
            f"{run_name} was trained on {read_count:,} {of_all}, without their labels. Scores on "
            "texts that it has never read may be lower.",
        )
    is_seen = seen.trained_on_duplicates(examples) | seen.trained_on_groups(examples)
    if not is_seen.any():
        return dataset
    kind = f"{split}_seen_by_{run_name}"
    overlap = f"was trained on {is_seen.sum():,} {of_all}, or on their duplicates or groups"
    if keep_overlap:
        return dataset.with_finding(kind, f"{run_name} {overlap}. That flatters the {split} score.")
    if is_seen.all():
        raise InputError(
            f"{folder} {overlap}, so a score on them would be wrong. Give that run's split "
            f"options, a run without --refit, or unseen texts with --{split}."
        )
    unseen = replace(dataset.splits[split], examples=list(compress(examples, ~is_seen)))
    dataset = replace(dataset, splits=dataset.splits | {split: unseen})
    return dataset.with_finding(kind, f"{run_name} {overlap}. Those rows are not scored.")


def warn_if_over_budget(folder: Path, whole: Dataset, job: Job) -> None:
    """Warn if the model in `folder` trained on examples that --train-size now leaves out.

    `job` holds the subsampled training examples, and `whole` is the data set before subsampling. A
    score at a small --train-size means little if the teacher or the starting model had more
    labelled examples.
    """
    train_lines = {example.line for example in job.train}
    omitted = [
        example.input for example in whole.examples("train") if example.line not in train_lines
    ]
    if Seen.read(folder).trained_on(omitted).any():
        log.warning(
            f"{folder} learnt from labels of this data that this run does not train on, so the "
            "scores reflect more labelled examples than --train-size."
        )
