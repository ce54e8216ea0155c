"""This module writes a run: the output folder that holds a trained model and its `run.json`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from tmcli.data.corpus.load import Corpus
from tmcli.data.text.tokenization import word_count
from tmcli.inference.load import ModelInfo
from tmcli.progress import duration, log
from tmcli.reporting.model_card import card
from tmcli.runs.folder import Draft, claim
from tmcli.runs.processes import is_main_process, process_count
from tmcli.runs.record import CARD_FILE, LOGS_FOLDER, Run, SplitRecord
from tmcli.settings.data_options import CorpusOptions
from tmcli.settings.fields import Settings
from tmcli.settings.model_options import DeviceOptions
from tmcli.settings.resolve import as_json, requested
from tmcli.settings.run_options import RunOptions

T = TypeVar("T")
# These settings control one call of a command. They do not describe the run, so it omits them.
_UNRECORDED_SETTINGS = ("output", "overwrite", "resume", "dry_run")
_NOTABLE_HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class DryRun:
    """A `DryRun` is the result of --dry-run: the resolved settings and the expected duration."""

    settings: dict[str, Any]
    expected_seconds: float

    def as_json(self) -> dict[str, Any]:
        return vars(self)


def new_run(settings: Settings, **facts: Any) -> Run:
    """Return the `run.json` record for a model that is yet to be trained with `settings`.

    `facts` are values for other fields of `Run`, such as `task` and `method`.
    """
    values = {
        key: value for key, value in as_json(settings).items() if key not in _UNRECORDED_SETTINGS
    }
    return Run(requested=requested(settings), settings=values, **facts)


def record_of(info: ModelInfo, method: str) -> Run:
    """Return a model's `run.json` record, or a bare one with `method` if tmcli did not train it."""
    return info.run or Run(
        task=info.task,
        method=method,
        headline_metric=info.scorer.headline_metric,
        data="unknown data",
        splits={},
        labels=info.labels,
        started_from=info.name,
        requested={},
        settings={},
        timing={"train_seconds": 0.0},
    )


def corpus_facts(corpus: Corpus, settings: CorpusOptions) -> dict[str, Any]:
    """Return a corpus's name, hash and split sizes, as fields for `run.json` (a `Run`).

    Warn if the dev documents contain over 15% of the corpus's words.
    """
    lengths = [word_count(text) for text in corpus.documents(held_out=True)]
    held_out = len(lengths)
    if sum(lengths) > _NOTABLE_HELD_OUT_SHARE * corpus.words:
        log.warning(
            f"The {held_out} documents held out for scoring are {sum(lengths) / corpus.words:.0%} "
            "of the text. Split the corpus into more documents to train on more of it."
        )
    sizes = {"train": corpus.size - held_out, "dev": held_out}
    return {
        "data": " ".join(settings.corpus),
        "source_fingerprint": corpus.fingerprint,
        "splits": {
            name: SplitRecord(size=size, fingerprint=f"{corpus.fingerprint}-{name}")
            for name, size in sizes.items()
        },
    }


def produce_run(settings: RunOptions, run: Run, work: Callable[[Draft | None], None]) -> Run:
    """Lock the output folder, call `work` to train a model, and save the model and its `run.json`.

    `work` writes the model's files into a staging folder (a `Draft`) and its results into `run`,
    the content of `run.json`, which is returned. In distributed training, only the main process
    saves files, so the other processes call `work(None)`.

    If --resume finds that training has already finished, return the saved `run.json` without
    calling `work`.
    """
    # Each process has checked the output folder. The main one may change it only when all are done,
    # or a slower node would find it half prepared, and refuse it.
    _wait_for_other_processes(settings)
    if not is_main_process():
        if _broadcast_should_train(settings):
            work(None)
        return run
    finished = _write_run(settings, run, work)
    message = f"Saved in {settings.output}"
    # These commands record the training time of the original model, and train nothing themselves.
    if finished.command not in ("export", "calibrate"):
        message = f"Trained in {duration(finished.timing['train_seconds'])}. {message}"
    log.info(message)
    return finished


def _write_run(settings: RunOptions, run: Run, work: Callable[[Draft | None], None]) -> Run:
    """Lock the output folder, call `work` to train a model, and save it with a model card.

    `work` writes into a staging folder and fills in `run`, the content of `run.json`, which is
    returned. If --resume finds the model finished, its saved `run.json` is returned instead, and
    `work` is not called.
    """
    with ExitStack() as stack:
        claimed = None
        try:
            claimed = stack.enter_context(claim(settings, run))
        finally:
            _broadcast_should_train(settings, isinstance(claimed, Draft))
        if isinstance(claimed, Run):
            return claimed
        if settings.log_to:
            from tmcli.engine.tracking import tracking

            with tracking(settings.log_to, run, settings.output, claimed.files / LOGS_FOLDER):
                work(claimed)
        else:
            work(claimed)
        if run.model:
            (claimed.files / CARD_FILE).write_text(card(run, run.model), encoding="utf-8")
        claimed.publish(run)
    return run


def _wait_for_other_processes(settings: RunOptions) -> None:
    """Return once every distributed process has made this call (a barrier)."""
    _gather(settings, None)


def _broadcast_should_train(settings: RunOptions, should_train: bool = False) -> bool:
    """Send the main process's `should_train` to all distributed processes, and return it.

    Only the main process locks the output folder, so only it knows whether training is needed. The
    other processes wait in this call until they are told.
    """
    return _gather(settings, should_train)[0]


def _gather(settings: RunOptions, value: T) -> list[T]:
    """Connect to any other distributed processes, and return each one's `value` in rank order."""
    if process_count() == 1 or not isinstance(settings, DeviceOptions):
        return [value]
    from tmcli.engine.devices import accelerator_for, gather_from_processes, pick_device

    accelerator_for(pick_device(settings))
    return gather_from_processes(value)
