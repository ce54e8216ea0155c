"""A left-to-right model of any kind: its perplexity, its next words and its files."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tmcli.pretraining.causal_lm.ngram import KneserNey
from tmcli.pretraining.causal_lm.vocabulary import UNKNOWN, Vocabulary, preceding
from tmcli.runs.record import read_run
from tmcli.settings.model_options import DeviceOptions

ARCHITECTURES = ("awd-lstm", "feedforward", "ngram")
_DOCUMENTS_AT_ONCE, _DEFAULT_WORDS = 2048, 5


class NextWordModel(Protocol):
    def losses(self, documents: Sequence[np.ndarray]) -> Iterator[tuple[int, float]]:
        """Each document's index, and its words' summed negative log-probability."""

    def next_chances(self, read: np.ndarray) -> np.ndarray:
        """For each word, the probability that it follows."""

    def parameter_count(self) -> int: ...

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class LanguageModel:
    vocabulary: Vocabulary
    guesser: NextWordModel

    @classmethod
    def load(cls, folder: Path, settings: DeviceOptions) -> "LanguageModel":
        shape, vocabulary = read_run(folder).settings, Vocabulary.load(folder)
        if shape["arch"] == "ngram":
            return cls(vocabulary, KneserNey.load(folder, shape["order"], len(vocabulary)))
        from tmcli.engine.devices import pick_device
        from tmcli.pretraining.causal_lm.networks import load_network

        return cls(
            vocabulary, load_network(folder, shape, len(vocabulary)).to(pick_device(settings))
        )

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        self.guesser.save(folder)

    def facts(self) -> dict[str, Any]:
        """For `run.json`. Perplexities compare only on one vocabulary."""
        return {
            "vocabulary_fingerprint": self.vocabulary.fingerprint,
            "trainable_parameters": self.guesser.parameter_count(),
        }

    def score(self, documents: Iterable[str]) -> dict[str, Any]:
        """Each document is read from its start. Its end and its unknown words are predicted too."""
        from tmcli.scoring.bootstrap import mean_interval

        encoded, rows, unknown = map(self.vocabulary.encode, documents), [], 0
        while batch := list(islice(encoded, _DOCUMENTS_AT_ONCE)):
            rows += [(loss, len(batch[at])) for at, loss in sorted(self.guesser.losses(batch))]
            unknown += sum(int((ids == UNKNOWN).sum()) for ids in batch)
        tallies = np.array(rows)
        (loss, words), interval = tallies.sum(axis=0).tolist(), mean_interval(tallies)
        return {
            "n": len(rows),
            "perplexity": math.exp(loss / words),
            "interval": interval and [*map(math.exp, interval)],
            "words": int(words),
            "unknown_rate": unknown / words,
            "vocabulary_size": len(self.vocabulary),
        }

    def predict(self, texts: Sequence[str], top_k: int | None = None) -> list[dict[str, Any]]:
        """The likeliest words to follow each text."""
        return [{"text": text, "next": self._next(text, top_k or _DEFAULT_WORDS)} for text in texts]

    def _next(self, text: str, count: int) -> list[dict[str, Any]]:
        probabilities = self.guesser.next_chances(preceding(self.vocabulary.encode(text)))
        best = np.argsort(-probabilities, kind="stable")[:count]
        return [
            {"token": self.vocabulary.words[at], "score": float(probabilities[at])} for at in best
        ]
