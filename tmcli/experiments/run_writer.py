"""The steps that every command which makes a run goes through."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from tmcli.data.corpus.load import Corpus
from tmcli.progress import duration, log
from tmcli.reporting.model_card import card
from tmcli.runs.folder import Draft, claim
from tmcli.runs.processes import is_main_process, process_count
from tmcli.runs.record import CARD_FILE, Run, SplitRecord
from tmcli.settings.data_options import CorpusOptions
from tmcli.settings.fields import Settings
from tmcli.settings.model_options import DeviceOptions
from tmcli.settings.resolve import as_json, requested
from tmcli.settings.run_options import RunOptions

_ABOUT_THE_CALL = ("output", "overwrite", "resume", "dry_run")


@dataclass(frozen=True)
class DryRun:
    """What a run would be, and about how long its training would take."""

    settings: dict[str, Any]
    expected_seconds: float

    def as_json(self) -> dict[str, Any]:
        return vars(self)


def new_run(settings: Settings, **facts: Any) -> Run:
    """The record of a run that is yet to be trained."""
    values = {key: value for key, value in as_json(settings).items() if key not in _ABOUT_THE_CALL}
    return Run(requested=requested(settings), settings=values, **facts)


def corpus_facts(corpus: Corpus, settings: CorpusOptions) -> dict[str, Any]:
    lengths = [len(text.split()) for text in corpus.documents(held_out=True)]
    held_out = len(lengths)
    if sum(lengths) > 0.15 * corpus.words:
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


def produce(settings: RunOptions, run: Run, work: Callable[[Draft | None], None]) -> Run:
    """Have `work` fill in the run and write its files. Only the writing process gets a draft."""
    if not is_main_process():
        if _all_go_on(settings):
            work(None)
        return run
    finished = _written(settings, run, work)
    # An export records the training time of its original.
    trained = (
        "" if finished.export else f"Trained in {duration(finished.timing['train_seconds'])}. "
    )
    log.info(f"{trained}Saved in {settings.output}")
    return finished


def _written(settings: RunOptions, run: Run, work: Callable[[Draft | None], None]) -> Run:
    with ExitStack() as stack:
        claimed = None
        try:
            claimed = stack.enter_context(claim(settings, run))
        finally:
            _all_go_on(settings, isinstance(claimed, Draft))
        if isinstance(claimed, Run):
            return claimed
        work(claimed)
        if run.model:
            (claimed.files / CARD_FILE).write_text(card(run, run.model), encoding="utf-8")
        claimed.publish(run)
    return run


def _all_go_on(settings: RunOptions, verdict: bool = False) -> bool:
    """The writer's verdict. Only it sees the folder, and the others would wait for it forever."""
    if process_count() == 1 or not isinstance(settings, DeviceOptions):
        return verdict
    from tmcli.engine.devices import accelerator_for, from_all, pick_device

    accelerator_for(pick_device(settings))
    return from_all(verdict)[0]
