"""What the runs that a training builds on have seen of its data."""

from pathlib import Path
from typing import Any

from tmcli.data.dataset import Dataset
from tmcli.data.splits import input_key
from tmcli.errors import InputError
from tmcli.methods.base import Job
from tmcli.progress import log
from tmcli.runs.record import is_run
from tmcli.runs.seen import PLAIN, count_seen

_MOST_SEEN, _MOST_READ = 0.2, 0.02


def earlier_runs(settings: Any) -> list[Path]:
    """Those that the model starts from or learns from."""
    names = filter(None, (getattr(settings, key, None) for key in ("model", "teacher", "vectors")))
    return [folder for name in dict.fromkeys(names) if is_run(folder := Path(name).expanduser())]


def check_unseen(folder: Path, whole: Dataset) -> None:
    """Texts that are in train too have a warning of their own."""
    known = {input_key(example.input) for example in whole.examples("train")}
    for split in ("test", "dev"):
        examples = whole.examples(split)
        texts = [e.text for e in examples if input_key(e.input) not in known]
        seen, of_all = count_seen(folder, texts), f"of the {len(examples):,} {split} texts"
        if seen > _MOST_SEEN * len(examples):
            raise InputError(
                f"{folder} was trained on {seen:,} {of_all}, so a score on them would be wrong. "
                f"Give that run's split options, a run without --refit, or unseen texts with "
                f"--{split}."
            )
        if seen:
            log.warning(
                f"{folder} was trained on {seen:,} {of_all}, so their score is a little high."
            )
        if (read := count_seen(folder, texts, PLAIN)) > _MOST_READ * len(examples):
            log.warning(
                f"{folder} was trained on {read:,} {of_all}, without their labels, which may "
                "flatter the score. Give both commands the same split options."
            )


def warn_of_other_labels(folder: Path, whole: Dataset, job: Job) -> None:
    """A label budget means little if the teacher had more."""
    trained = {example.text for example in job.train}
    if count_seen(folder, (e.text for e in whole.examples("train") if e.text not in trained)):
        log.warning(
            f"{folder} learnt from labels of this data that this run does not train on, so its "
            "scores are not those of --train-size labels alone."
        )
