"""This module loads, saves, scores and runs a causal language model of any architecture."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tmcli.pretraining.base import DEFAULT_TOP_K
from tmcli.pretraining.causal_lm.ngram import KneserNey
from tmcli.pretraining.causal_lm.vocabulary import UNKNOWN, Vocabulary, preceding
from tmcli.runs.record import read_run
from tmcli.settings.model_options import DeviceOptions

_DOCUMENTS_AT_ONCE = 2048


class NextWordModel(Protocol):
    """A `NextWordModel` is an n-gram model or a network that gives next-word probabilities."""

    def losses(self, documents: Sequence[np.ndarray]) -> Iterator[tuple[int, float]]:
        """Yield each document's index and its summed negative log-likelihood, in any order."""

    def next_word_probabilities(self, context_ids: np.ndarray) -> np.ndarray:
        """Return the probability of each word in the vocabulary following the context."""

    def parameter_count(self) -> int: ...

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class LanguageModel:
    """A `LanguageModel` pairs a vocabulary with a causal language model, so that it reads text."""

    vocabulary: Vocabulary
    predictor: NextWordModel

    @classmethod
    def load(cls, folder: Path, settings: DeviceOptions) -> "LanguageModel":
        """Load a causal language model from the folder to which tmcli saved it.

        Loading an n-gram model does not import torch.
        """
        run_settings = read_run(folder).settings
        vocabulary = Vocabulary.load(folder)
        if run_settings["arch"] == "ngram":
            return cls(vocabulary, KneserNey.load(folder, run_settings["order"], len(vocabulary)))
        from tmcli.engine.devices import place
        from tmcli.pretraining.causal_lm.networks import load_network

        network = load_network(folder, run_settings, len(vocabulary))
        return cls(vocabulary, place(network, settings))

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        self.predictor.save(folder)

    def facts(self) -> dict[str, Any]:
        """Return a hash of the vocabulary and the number of parameters, to store in `run.json`.

        Two models' perplexities are comparable only if their vocabulary hashes are equal.
        """
        return {
            "vocabulary_fingerprint": self.vocabulary.fingerprint,
            "trainable_parameters": self.predictor.parameter_count(),
        }

    def score(self, documents: Iterable[str]) -> dict[str, Any]:
        """Return the perplexity on the documents, with its confidence interval and word counts.

        No context carries over between documents. The perplexity includes each `<unk>` token, and
        the `<eos>` token that ends each document.
        """
        from tmcli.scoring.bootstrap import mean_interval

        encoded = map(self.vocabulary.encode, documents)
        rows = []
        unknown = 0
        while batch := list(islice(encoded, _DOCUMENTS_AT_ONCE)):
            losses = sorted(self.predictor.losses(batch))
            rows += [(loss, len(batch[index])) for index, loss in losses]
            unknown += sum(int((ids == UNKNOWN).sum()) for ids in batch)
        losses_and_lengths = np.array(rows)
        loss, words = losses_and_lengths.sum(axis=0).tolist()
        interval = mean_interval(losses_and_lengths)
        return {
            "n": len(rows),
            "perplexity": math.exp(loss / words),
            "interval": [math.exp(bound) for bound in interval] if interval else None,
            "words": int(words),
            "unknown_rate": unknown / words,
            "vocabulary_size": len(self.vocabulary),
        }

    def predict(self, texts: Sequence[str], top_k: int | None = None) -> list[dict[str, Any]]:
        """Return a dict for each text, with its `top_k` likeliest next words under the key `next`.

        If `top_k` is None, 5 words are given.
        """
        return [
            {"text": text, "next": self._next_words(text, top_k or DEFAULT_TOP_K)} for text in texts
        ]

    def _next_words(self, text: str, count: int) -> list[dict[str, Any]]:
        probabilities = self.predictor.next_word_probabilities(
            preceding(self.vocabulary.encode(text))
        )
        best = np.argsort(-probabilities, kind="stable")[:count]
        return [
            {"token": self.vocabulary.words[index], "score": float(probabilities[index])}
            for index in best
        ]
