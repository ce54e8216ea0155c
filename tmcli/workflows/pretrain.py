"""`tmcli pretrain`."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name

from tmcli.data.corpus.load import load_corpus
from tmcli.errors import InputError
from tmcli.experiments.earlier_runs import earlier_runs
from tmcli.experiments.resuming import run_to_resume
from tmcli.experiments.run_writer import DryRun, corpus_facts, new_run, produce
from tmcli.pretraining.base import Trainer
from tmcli.progress import log
from tmcli.runs.description import (
    MASKED_WORD,
    NEXT_WORD,
    EncoderDescription,
    HeadDescription,
    ModelDescription,
)
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import HISTORY_FILE, Run, is_run, read_run, write_json_lines
from tmcli.runs.seen_texts import write_seen
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import flag, non_default
from tmcli.settings.pretraining import PretrainSettings
from tmcli.settings.tasks import PRETRAINING

_RECIPE = 2
_MOST_FINGERPRINTS = 100
_BY_HEART_GAP = 2.0


@dataclass(frozen=True)
class _Architecture:
    trainer: str
    encoder: str
    head: str
    headline_metric: str
    unused: tuple[str, ...]


_OF_BERT = ("init", "mask_rate", "no_nsp")
_OF_NETWORKS = (
    "model",
    "preset",
    "epochs",
    "steps",
    "max_time",
    "batch_size",
    "lr",
    "dropout",
    "max_length",
    "log_to",
)
_NETWORK = "causal_lm.neural_trainer:NetworkTraining"
_ARCHITECTURES = {
    "bert": _Architecture(
        "masked_lm.trainer:Pretraining", "transformer", MASKED_WORD, "mlm_loss", ("order",)
    ),
    "awd-lstm": _Architecture(_NETWORK, "awd-lstm", NEXT_WORD, "perplexity", (*_OF_BERT, "order")),
    "feedforward": _Architecture(_NETWORK, "feedforward", NEXT_WORD, "perplexity", _OF_BERT),
    "ngram": _Architecture(
        "causal_lm.trainer:NgramTrainer", "ngram", NEXT_WORD, "perplexity", _OF_BERT + _OF_NETWORKS
    ),
}


def pretrain(settings: PretrainSettings) -> Run | DryRun:
    """Train a language model, new or further, and score it on held-out documents."""
    name = _architecture_of(settings)
    architecture = _ARCHITECTURES[name]
    for key in non_default(settings, architecture.unused):
        raise InputError(f"{flag(key)} does nothing for --arch {name}. Leave it out.")
    check_output(settings)
    corpus = load_corpus(settings.corpus, ReadSettings.of(settings))
    if len(corpus.held_out_keys) < 2:
        raise InputError(
            "Pretraining needs 4 different documents or more, since some are held out. Put blank "
            "lines between documents, or give more files."
        )
    facts = corpus_facts(corpus, settings) | {"started_from": settings.model or settings.vocab}
    metric = architecture.headline_metric
    run = new_run(
        settings, command="pretrain", task=PRETRAINING, method=name, headline_metric=metric, **facts
    )
    # An older recipe built another vocabulary, which its checkpoint depends on.
    builds_vocabulary = name != "bert" or not (settings.model or settings.vocab)
    begun = run_to_resume(settings, name, _RECIPE if builds_vocabulary else 1)
    run.recipe = begun.recipe if begun else _RECIPE
    kind: type[Trainer] = resolve_name(f"tmcli.pretraining.{architecture.trainer}")

    def prepared(scratch: Path | None) -> Trainer:
        trainer = kind(corpus, replace(settings, arch=name), scratch)  # type: ignore[arg-type]
        run.settings |= trainer.resolved | {"arch": name}
        return trainer

    if settings.dry_run:
        seconds = prepared(None).expected_seconds()
        return DryRun(run.settings, seconds)

    def work(draft: Draft | None) -> None:
        started = time.perf_counter()
        trainer = prepared(draft.work if draft else None)
        run.timing["setup_seconds"] = time.perf_counter() - started
        trained = trainer.fit(draft.begin(run) if draft else None)
        run.timing["train_seconds"] = trained.seconds
        seen = {"source_fingerprints": corpus.part_fingerprints[:_MOST_FINGERPRINTS]}
        run.training = trained.facts | seen
        run.metrics["dev"] = scores = trainer.score()
        loss = math.log(scores[metric]) if metric == "perplexity" else scores[metric]
        if trained.history and loss > trained.history[-1]["loss"] + _BY_HEART_GAP:
            log.warning(
                "The loss is far higher on held-out text than in training: the model has begun to "
                "learn the corpus by heart. Give it more text, or train for less long."
            )
        encoder = EncoderDescription(
            kind=architecture.encoder, weights=settings.model, max_length=run.settings["max_length"]
        )
        head = HeadDescription(kind=architecture.head)
        run.describe(ModelDescription(runtime="torch", encoder=encoder, head=head))
        if draft:
            trainer.model.save(draft.files)
            write_json_lines(draft.files / HISTORY_FILE, trained.history)
            write_seen(draft.files, [], earlier_runs(settings), corpus.documents(held_out=False))

    return produce(settings, run, work)


def _architecture_of(settings: PretrainSettings) -> str:
    """The one asked for, once it is known to suit --model or --vocab."""
    if not (source := settings.model or settings.vocab):
        return settings.arch or "bert"
    folder = Path(source).expanduser()
    method = read_run(folder).method if is_run(folder) else "bert"
    theirs = method if method in _ARCHITECTURES else "bert"
    name = settings.arch or (theirs if settings.model else "bert")
    if settings.model and theirs == "ngram":
        raise InputError("An n-gram model is counted afresh. Give all the text, and no --model.")
    if settings.model and name != theirs:
        raise InputError(
            f"--model {source} is no {name} from `pretrain`. Give one, or drop --arch."
        )
    if (name == "bert") != (theirs == "bert"):
        raise InputError(
            f"--vocab {source} does not suit --arch {name}: bert takes pieces from `tmcli vocab`, "
            "and the others take the words of a run of theirs. Change it, or leave it out."
        )
    return name
