"""This module implements `tmcli vocab`, which builds a WordPiece vocabulary."""

import time
from functools import partial

from tmcli.data.corpus.load import load_corpus
from tmcli.experiments.run_writer import corpus_facts, new_run, produce_run
from tmcli.pretraining.word_counts import require_several_documents
from tmcli.progress import log, track
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import Run
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.pretraining import DEFAULT_VOCAB_TOKENS, VocabSettings
from tmcli.settings.tasks import VOCABULARY


def vocab(settings: VocabSettings) -> Run:
    """Train a WordPiece vocabulary, and measure how well it covers held-out documents."""
    check_output(settings)
    corpus = load_corpus(settings.corpus, ReadSettings.of(settings))
    require_several_documents(corpus, settings.public_corpus)
    facts = corpus_facts(corpus, settings)
    run = new_run(
        settings,
        command="vocab",
        task=VOCABULARY,
        method="wordpiece",
        headline_metric="pieces_per_word",
        **facts,
    )
    log.info("Task     vocabulary")
    log.info(f"Splits   train {run.splits['train'].size:,}, held out {run.splits['dev'].size:,}")

    def work(draft: Draft | None) -> None:
        from tmcli.pretraining.vocabulary_coverage import coverage
        from tmcli.pretraining.wordpiece import train_wordpiece

        started = time.perf_counter()
        with track("Counting and merging"):
            documents = partial(corpus.documents, held_out=False)
            tokenizer = train_wordpiece(
                documents, settings.vocab_size, settings.cased, settings.public_corpus
            )
        run.timing["train_seconds"] = time.perf_counter() - started
        run.settings["vocab_size"] = settings.vocab_size or max(
            DEFAULT_VOCAB_TOKENS, len(tokenizer)
        )
        run.training["pieces"] = len(tokenizer)
        if corpus.held_out_keys:
            run.metrics["dev"] = coverage(tokenizer, corpus.documents(held_out=True))
        else:
            log.warning("The corpus is one document, so none is held out to measure on.")
        if draft:
            tokenizer.save_pretrained(draft.files)

    return produce_run(settings, run, work)
