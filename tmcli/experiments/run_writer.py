"""The steps that every command which makes a run goes through."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from tmcli.data.corpus.load import Corpus
from tmcli.progress import log
from tmcli.reporting.model_card import card, has_card
from tmcli.runs.folder import Draft, claim
from tmcli.runs.processes import is_main_process, process_count
from tmcli.runs.record import CARD_FILE, Run, SplitRecord
from tmcli.settings.groups import DeviceSettings, RunSettings
from tmcli.settings.pretraining import CorpusSettings
from tmcli.settings.resolve import as_json, requested

_ABOUT_THE_CALL = ("output", "overwrite", "resume", "dry_run")


@dataclass(frozen=True)
class DryRun:
    """What a run would be, and about how long its training would take."""

    settings: dict[str, Any]
    expected_seconds: float


def new_run(settings: RunSettings, **facts: Any) -> Run:
    """The record of a run that is yet to be trained."""
    values = {key: value for key, value in as_json(settings).items() if key not in _ABOUT_THE_CALL}
    return Run(requested=requested(settings), settings=values, **facts)


def corpus_facts(corpus: Corpus, settings: CorpusSettings) -> dict[str, Any]:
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


def produce(settings: RunSettings, run: Run, work: Callable[[Draft | None], None]) -> Run:
    """Have `work` fill in the run and write its files. Only the writing process gets a draft."""
    if not is_main_process():
        if _all_go_on(settings):
            work(None)
        return run
    with ExitStack() as stack:
        claimed = None
        try:
            claimed = stack.enter_context(claim(settings, run))
        finally:
            _all_go_on(settings, isinstance(claimed, Draft))
        if isinstance(claimed, Run):
            return claimed
        work(claimed)
        if has_card(run):
            files = [path.name for path in claimed.files.iterdir()]
            (claimed.files / CARD_FILE).write_text(card(run, files), encoding="utf-8")
        claimed.publish(run)
    return run


def _all_go_on(settings: RunSettings, verdict: bool = False) -> bool:
    """The writer's verdict. Only it sees the folder, and the others would wait for it forever."""
    if process_count() == 1 or not isinstance(settings, DeviceSettings):
        return verdict
    from tmcli.engine.devices import accelerator_for, from_all, pick_device

    accelerator_for(pick_device(settings))
    return from_all(verdict)[0]
