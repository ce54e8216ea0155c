"""word2vec, by gensim, on a file of words that each core reads its own part of."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import Word2Vec
from gensim.models.callbacks import CallbackAny2Vec

from tmcli.data.text.tokenization import terms
from tmcli.errors import InputError, TrainingError
from tmcli.pretraining.vectors.word_vectors import Vectors
from tmcli.pretraining.word_counts import WordCounts
from tmcli.progress import Update, log, track
from tmcli.runs.processes import cores
from tmcli.settings.vectors import TrainVectorsSettings

_WORDS_TO_SEE, _FEWEST_EPOCHS, _MOST_EPOCHS = 30e6, 5, 50
_OWNER_ONLY = 0o600


def train_vectors(
    documents: Iterable[str], settings: TrainVectorsSettings, scratch: Path
) -> tuple[Vectors, dict[str, Any], dict[str, Any]]:
    """The vectors, the settings as resolved, and facts for `run.json`."""
    counts = WordCounts(settings.cased, settings.public_corpus)
    _write_words(documents, counts, scratch)
    kept = counts.commonest(settings.min_count)
    if len(kept) < 2:
        where = "" if settings.public_corpus else " and in two different documents"
        raise InputError(
            f"Under two words occur {settings.min_count} times{where}. Give more text, or lower "
            "--min-count."
        )
    total = counts.total()
    unknown = 1 - sum(kept.values()) / total
    left_out = "rarer ones (--min-count)"
    if not settings.public_corpus:
        left_out += " and those of one document (--public-corpus)"
    log.info(f"Words    {len(kept):,}; {left_out} are {unknown:.1%} of the text")
    usual = min(max(_FEWEST_EPOCHS, math.ceil(_WORDS_TO_SEE / total)), _MOST_EPOCHS)
    epochs, threads = settings.epochs or usual, settings.threads or cores()
    model = Word2Vec(
        sg=settings.method == "skipgram",
        vector_size=settings.dimension,
        window=settings.window,
        min_count=settings.min_count,
        negative=settings.negatives,
        ns_exponent=settings.noise_exponent,
        sample=settings.subsample,
        alpha=settings.lr,
        seed=settings.seed,
        workers=threads,
    )
    spellings = {counts.key(word): word for word in kept}
    model.build_vocab_from_freq({key: kept[word] for key, word in spellings.items()})
    with track("Training", "--epochs or less text") as show:
        progress = [_Progress(show, epochs)]
        model.train(corpus_file=str(scratch), total_words=total, epochs=epochs, callbacks=progress)
    if not np.isfinite(model.wv.vectors).all():
        raise TrainingError("The vectors are no longer numbers. Start again with a lower --lr.")
    facts = {"words": len(kept), "tokens": total, "unknown_rate": unknown}
    vectors = Vectors([spellings[key] for key in model.wv.index_to_key], model.wv.vectors)
    return vectors, {"epochs": epochs, "threads": threads}, facts


def _write_words(documents: Iterable[str], counts: WordCounts, path: Path) -> None:
    """Count the words, and write a paragraph to a line. No window reaches over a line's end."""
    path.touch(mode=_OWNER_ONLY)
    with track("Reading"), path.open("w", encoding="utf-8") as file:
        for text in documents:
            lines = [words for line in text.split("\n") if (words := terms(line, fold=str))]
            counts.add(text, [word for words in lines for word in words])
            file.writelines(counts.key(" ".join(words)) + "\n" for words in lines)


class _Progress(CallbackAny2Vec):
    def __init__(self, show: Update, epochs: int) -> None:
        self._show, self._epochs, self._done = show, epochs, 0

    def on_epoch_begin(self, model: Any) -> None:
        self._show(self._done / self._epochs, f"epoch {self._done + 1} of {self._epochs}")
        self._done += 1
