"""This module implements `tmcli pretrain`, which trains a language model on plain text."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

from tmcli.data.corpus.load import load_corpus
from tmcli.errors import InputError
from tmcli.experiments.contamination import earlier_runs
from tmcli.experiments.resuming import run_to_resume
from tmcli.experiments.run_writer import DryRun, corpus_facts, new_run, produce_run
from tmcli.pretraining.base import EmbeddingTrainer, Trained, Trainer
from tmcli.progress import log
from tmcli.runs.description import (
    MASKED_WORD,
    NEXT_WORD,
    NO_HEAD,
    EncoderDescription,
    HeadDescription,
    ModelDescription,
)
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import HISTORY_FILE, Run, is_run, read_run, write_json_lines
from tmcli.runs.seen_texts import write_seen
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import flag, non_default
from tmcli.settings.pretraining import BIDIRECTIONAL_ARCHITECTURES, PretrainSettings
from tmcli.settings.tasks import PRETRAINING

# This is the revision of the pretraining recipe, which each run records.
_RECIPE = 2
# A run records the fingerprints of at most this many parts of its corpus.
_MAX_FINGERPRINTS = 100
# A held-out loss that is this far above the training loss is reported as overfitting.
_OVERFITTING_GAP = 2.0


@dataclass(frozen=True)
class _Architecture:
    """An `_Architecture` holds the trainer, encoder, head and main metric for one --arch value."""

    trainer: str
    """This is the `module:class` of the trainer, within `tmcli.pretraining`."""
    encoder: str
    head: str
    headline_metric: str
    unused: tuple[str, ...]
    """These settings do not apply to the architecture, so giving one of them is an error."""

    @property
    def is_causal(self) -> bool:
        """Return whether the model predicts the next word, and not masked subword tokens."""
        return self.head == NEXT_WORD


_BERT_SETTINGS = ("init", "mask_rate", "no_nsp", "contrastive")
_CAUSAL_UNUSED = (*_BERT_SETTINGS, "probe")
_BIDIRECTIONAL_UNUSED = (*_BERT_SETTINGS, "order", "model", "vocab", "cased", "dropout")
_NETWORK_SETTINGS = (
    "model",
    "preset",
    "epochs",
    "steps",
    "max_time",
    "batch_size",
    "lr",
    "dropout",
    "max_length",
)
_NETWORK_TRAINER = "causal_lm.neural_trainer:NeuralLmTrainer"
_ARCHITECTURES = {
    "bert": _Architecture(
        "masked_lm.trainer:MaskedLmTrainer", "transformer", MASKED_WORD, "mlm_loss", ("order",)
    ),
    "awd-lstm": _Architecture(
        _NETWORK_TRAINER, "awd-lstm", NEXT_WORD, "perplexity", (*_CAUSAL_UNUSED, "order")
    ),
    "feedforward": _Architecture(
        _NETWORK_TRAINER, "feedforward", NEXT_WORD, "perplexity", _CAUSAL_UNUSED
    ),
    "ngram": _Architecture(
        "causal_lm.trainer:NgramTrainer",
        "ngram",
        NEXT_WORD,
        "perplexity",
        _CAUSAL_UNUSED + _NETWORK_SETTINGS,
    ),
    "elmo": _Architecture(
        "bidirectional.trainer:ElmoTrainer", "elmo", NO_HEAD, "perplexity", _BIDIRECTIONAL_UNUSED
    ),
    "flair": _Architecture(
        "bidirectional.trainer:FlairTrainer",
        "flair",
        NO_HEAD,
        "perplexity",
        (*_BIDIRECTIONAL_UNUSED, "vocab_size"),
    ),
}
# With --contrastive, this replaces "bert" if --model has no head for masked words.
_SENTENCE_ENCODER = _Architecture(
    "contrastive.trainer:ContrastiveTrainer",
    "transformer",
    NO_HEAD,
    "crop_accuracy",
    ("order", "mask_rate", "no_nsp", "pass_tokens"),
)


def pretrain(settings: PretrainSettings) -> Run | DryRun:
    """Train a new language model or continue training one, and score it on held-out documents."""
    name = _architecture_of(settings)
    architecture = _ARCHITECTURES[name]
    subject = f"--arch {name}"
    if name == "bert" and settings.contrastive and settings.model:
        from tmcli.pretraining.contrastive.trainer import lacks_mlm_head

        if lacks_mlm_head(settings.model, settings.trust_remote_code):
            architecture, subject = _SENTENCE_ENCODER, "a model with no head for masked words"
    if unused := non_default(settings, architecture.unused):
        raise InputError(f"{flag(unused[0])} does nothing for {subject}. Leave it out.")
    check_output(settings)
    probe = None
    if settings.probe:
        from tmcli.pretraining.probe import Probe

        probe = Probe.of(settings.probe, ReadSettings.of(settings))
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
    # The first recipe built its vocabulary differently, so a run of that recipe can be resumed
    # only if it did not build one.
    builds_vocabulary = architecture.is_causal or not (settings.model or settings.vocab)
    unfinished = run_to_resume(settings, name, _RECIPE if builds_vocabulary else 1)
    run.recipe = unfinished.recipe if unfinished else _RECIPE
    trainer_class: type[Trainer] = resolve_name(f"tmcli.pretraining.{architecture.trainer}")

    def make_trainer(scratch: Path | None) -> Trainer:
        with_arch = replace(settings, arch=name)  # type: ignore[arg-type]
        trainer = trainer_class(corpus, with_arch, scratch)
        run.settings |= trainer.resolved | {"arch": name}
        return trainer

    if settings.dry_run:
        seconds = make_trainer(None).expected_seconds()
        return DryRun(run.settings, seconds)

    def work(draft: Draft | None) -> None:
        started = time.perf_counter()
        trainer = make_trainer(draft.work if draft else None)
        run.timing["setup_seconds"] = time.perf_counter() - started
        before = probe.measure(cast(EmbeddingTrainer, trainer).embed) if probe else None
        trained = trainer.fit(draft.begin(run) if draft else None)
        run.timing["train_seconds"] = trained.seconds
        seen = {"source_fingerprints": corpus.part_fingerprints[:_MAX_FINGERPRINTS]}
        run.training = trained.facts | seen
        run.metrics["dev"] = scores = trainer.score()
        if probe and before is not None:
            after = probe.measure(cast(EmbeddingTrainer, trainer).embed)
            run.training["probe"] = probe.compare(before, after)
        _warn_of_overfitting(trained, scores, metric)
        encoder = EncoderDescription(
            kind=architecture.encoder,
            weights=settings.model,
            revision=_revision(settings.model),
            max_length=run.settings["max_length"],
            prefix=run.settings.pop("prefix", None),
        )
        head = HeadDescription(kind=architecture.head)
        run.describe(ModelDescription(runtime="torch", encoder=encoder, head=head))
        if draft:
            trainer.model.save(draft.files)
            write_json_lines(draft.files / HISTORY_FILE, trained.history)
            write_seen(draft.files, [], earlier_runs(settings), corpus.documents(held_out=False))

    return produce_run(settings, run, work)


def _warn_of_overfitting(trained: Trained, scores: dict[str, Any], metric: str) -> None:
    """Warn if the held-out loss is far above the last training loss.

    `metric` names the headline metric among the held-out `scores`. Crop accuracy gives no loss.
    """
    if not trained.history or metric == "crop_accuracy":
        return
    loss = math.log(scores[metric]) if metric == "perplexity" else scores[metric]
    if loss > trained.history[-1]["loss"] + _OVERFITTING_GAP:
        log.warning(
            "The loss is far higher on held-out text than in training: the model has begun to "
            "learn the corpus by heart. Give it more text, or train for fewer steps."
        )


def _architecture_of(settings: PretrainSettings) -> str:
    """Return the architecture to train: --arch, or else that of --model, or else "bert".

    Raise an `InputError` if --model or --vocab cannot be used with that architecture.
    """
    if not (source := settings.model or settings.vocab):
        return settings.arch or "bert"
    folder = Path(source).expanduser()
    method = read_run(folder).method if is_run(folder) else "bert"
    source_architecture = method if method in _ARCHITECTURES else "bert"
    name = settings.arch or (source_architecture if settings.model else "bert")
    if source_architecture in BIDIRECTIONAL_ARCHITECTURES:
        raise InputError(
            f"{source} keeps no output layer, so it cannot be trained further. Give all the text, "
            "and neither --model nor --vocab."
        )
    if settings.model and source_architecture == "ngram":
        raise InputError(
            "An n-gram model cannot be trained further, and is counted afresh. Give all the text, "
            "and no --model."
        )
    if settings.model and name != source_architecture:
        raise InputError(
            f"--model {source} is not a `pretrain` run with --arch {name}. Give such a run, or "
            "drop --arch."
        )
    if (name == "bert") != (source_architecture == "bert"):
        raise InputError(
            f"--vocab {source} does not suit --arch {name}: bert takes subword tokens from "
            "`tmcli vocab`, and the other architectures take the words of a causal language "
            "model's run. Change --vocab, or leave it out."
        )
    return name


def _revision(model: str | None) -> str | None:
    """Return the commit of the Hub model that pretraining began from, if there is one."""
    if not model or Path(model).expanduser().is_dir():
        return None
    from tmcli.engine.hf.hub import revision_of

    return revision_of(model)
