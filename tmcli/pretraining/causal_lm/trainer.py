"""This module prepares a corpus for any causal language model, and trains the n-gram model."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.corpus.load import Corpus
from tmcli.data.text.private_terms import text_identity
from tmcli.errors import InputError
from tmcli.pretraining.base import Trained
from tmcli.pretraining.causal_lm.model import LanguageModel
from tmcli.pretraining.causal_lm.ngram import KneserNey
from tmcli.pretraining.causal_lm.vocabulary import END_OF_DOCUMENT, Vocabulary
from tmcli.progress import log, track
from tmcli.runs.record import report_damaged_run
from tmcli.settings.pretraining import DEFAULT_VOCAB_WORDS, PretrainSettings

_TRIAL_WORDS = 100_000


class CausalLmTrainer:
    """This is the base class of the causal language model trainers.

    It builds the vocabulary, and stores the corpus on disk as a stream of word ids.
    """

    model: LanguageModel

    def __init__(
        self, corpus: Corpus, settings: PretrainSettings, scratch: Path | None = None
    ) -> None:
        self.corpus = corpus
        self.settings = settings
        documents = partial(corpus.documents, held_out=False)
        with track("Preparing") as show, tempfile.TemporaryFile(dir=scratch) as file:
            show(0.0, "vocabulary")
            source = settings.model or settings.vocab
            if source:
                folder = Path(source).expanduser()
                with report_damaged_run(folder):
                    self.vocabulary = Vocabulary.inherit(folder)
            else:
                size = settings.vocab_size or DEFAULT_VOCAB_WORDS
                self.vocabulary = Vocabulary.learn(
                    documents(), size, settings.cased, settings.public_corpus
                )
            self.inherited_size = len(self.vocabulary)
            if settings.model:
                self.vocabulary = self.vocabulary.extended(
                    documents(), DEFAULT_VOCAB_WORDS, settings.public_corpus
                )
            show(0.5, "tokenising")
            for text in documents():
                file.write(self.vocabulary.encode(text).astype(np.int32).tobytes())
            file.flush()
            self.stream = np.memmap(file, np.int32, "r")
        if len(self.vocabulary) <= 2:
            raise InputError("No word occurs in two documents of the corpus. Give more text.")
        self.resolved: dict[str, Any] = {
            "vocab_size": len(self.vocabulary),
            "cased": self.vocabulary.cased,
        }
        added = ""
        if settings.model:
            added = f", {len(self.vocabulary) - self.inherited_size:,} of them new"
        log.info("Task     pretraining: next words")
        log.info(
            f"Words    {len(self.stream):,} to train on; {len(self.vocabulary):,} different{added}"
        )

    def score(self) -> dict[str, Any]:
        """Return the model's perplexity and related metrics on the held-out documents."""
        return self.model.score(self.corpus.documents(held_out=True))


class NgramTrainer(CausalLmTrainer):
    """This trainer estimates a Kneser-Ney n-gram model by counting, without the training loop."""

    def expected_seconds(self) -> float:
        started = time.perf_counter()
        sample = self.stream[:_TRIAL_WORDS]
        KneserNey.count(sample, self.settings.order, len(self.vocabulary))
        return (time.perf_counter() - started) * len(self.stream) / len(sample)

    def fit(self, checkpoint: Path | None) -> Trained:
        started = time.perf_counter()
        with track("Counting"):
            ngram_model = KneserNey.count(
                self.stream, self.settings.order, len(self.vocabulary), self._sources()
            )
        self.model = LanguageModel(self.vocabulary, ngram_model)
        facts = {"tokens": len(self.stream)} | self.model.facts()
        return Trained(time.perf_counter() - started, [], facts)

    def _sources(self) -> np.ndarray | None:
        """Return the document id of each training word, or None with `--public-corpus`.

        The ids serve to drop n-grams that only one document has. Duplicate documents share an id.
        """
        if self.settings.public_corpus:
            return None
        identities = np.fromiter(
            map(text_identity, self.corpus.documents(held_out=False)), np.int64
        )
        return identities.repeat(
            np.diff(np.flatnonzero(self.stream == END_OF_DOCUMENT), prepend=-1)
        )
