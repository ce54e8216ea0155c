"""`tmcli pretrain`."""

import time
from dataclasses import replace

from tmcli.data.corpus import load_corpus
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import HISTORY_FILE, Run, write_json_lines
from tmcli.settings.pretraining import PretrainSettings
from tmcli.workflows.producing import DryRun, corpus_facts, new_run, produce

_MOST_FINGERPRINTS = 100
_BY_HEART_GAP = 2.0


def pretrain(settings: PretrainSettings) -> Run | DryRun:
    """Train a masked language model, new or further, and score it on held-out documents."""
    check_output(settings)
    corpus = load_corpus(settings.corpus, settings)
    if len(corpus.held_out_keys) < 2:
        raise InputError(
            "Pretraining needs 4 different documents or more, to hold some out and to draw "
            "unrelated sentences from. Put blank lines between documents, or give more files."
        )
    facts = corpus_facts(corpus, settings) | {"started_from": settings.model or settings.vocab}
    run = new_run(settings, task="pretraining", method="bert", headline_metric="mlm_loss", **facts)

    from tmcli.engine import loop
    from tmcli.pretraining.trainer import Pretraining

    if settings.dry_run:
        trial = Pretraining(corpus, settings)
        return DryRun(run.settings | trial.resolved, loop.expected_seconds(trial.plan()))

    def work(draft: Draft | None) -> None:
        started = time.perf_counter()
        pretraining = Pretraining(corpus, settings)
        run.timing["setup_seconds"] = time.perf_counter() - started
        state = loop.train(
            replace(pretraining.plan(), checkpoint=draft.begin(run) if draft else None)
        )
        run.settings |= pretraining.resolved
        run.timing["train_seconds"] = state.seconds
        run.training = state.summary() | pretraining.bert.facts()
        run.training["trainable_parameters"] = pretraining.bert.model.num_parameters()
        run.training["source_fingerprints"] = corpus.part_fingerprints[:_MOST_FINGERPRINTS]
        run.metrics["dev"] = scores = pretraining.bert.score(pretraining.held_out)
        if state.history and scores["mlm_loss"] > state.history[-1]["loss"] + _BY_HEART_GAP:
            log.warning(
                "The loss is far higher on held-out text than in training: the model has begun to "
                "learn the corpus by heart. Give it more text, or train for less long."
            )
        if draft:
            pretraining.bert.save(draft.files)
            write_json_lines(draft.files / HISTORY_FILE, state.history)

    return produce(settings, run, work)
