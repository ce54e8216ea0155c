"""This module trains word2vec with gensim, from a tokenised file that is read in parallel."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import Word2Vec
from gensim.models.callbacks import CallbackAny2Vec
from gensim.models.word2vec import LineSentence

from tmcli.data.text.tokenization import terms
from tmcli.errors import InputError, TrainingError
from tmcli.pretraining.vectors.word_vectors import Vectors
from tmcli.pretraining.word_counts import WordCounts
from tmcli.progress import Update, log, track
from tmcli.runs.processes import cores
from tmcli.settings.vectors import TrainVectorsSettings

# By default, training runs for enough epochs to see this many words, within the two limits below.
_WORDS_TO_SEE = 30e6
_MIN_EPOCHS = 5
_MAX_EPOCHS = 50
_OWNER_ONLY = 0o600


def train_vectors(
    documents: Iterable[str], settings: TrainVectorsSettings, scratch: Path
) -> tuple[Vectors, dict[str, Any], dict[str, Any]]:
    """Train skip-gram or CBOW word vectors on the documents.

    Return the vectors, the values chosen for the epochs and threads, and statistics for `run.json`.
    The tokenised corpus is written to the file `scratch`.
    """
    counts = WordCounts(settings.cased, settings.public_corpus)
    _write_words(documents, counts, scratch)
    kept = counts.commonest(settings.min_count)
    if len(kept) < 2:
        where = "" if settings.public_corpus else " and in two different documents"
        raise InputError(
            f"Fewer than two words occur at least {settings.min_count} times{where}. Give more "
            "text, or lower --min-count."
        )
    total = counts.total()
    unknown_rate = 1 - sum(kept.values()) / total
    left_out = "rarer ones (--min-count)"
    if not settings.public_corpus:
        left_out += " and those of one document (--public-corpus)"
    log.info(f"Words    {len(kept):,}; {left_out} are {unknown_rate:.1%} of the text")
    default_epochs = min(max(_MIN_EPOCHS, math.ceil(_WORDS_TO_SEE / total)), _MAX_EPOCHS)
    epochs = settings.epochs or default_epochs
    threads = settings.threads or cores()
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
        model.train(**_corpus_of(scratch), total_words=total, epochs=epochs, callbacks=progress)
    if not np.isfinite(model.wv.vectors).all():
        raise TrainingError(
            "Training diverged: the vectors are not finite. Start again with a lower --lr."
        )
    facts = {"words": len(kept), "tokens": total, "unknown_rate": unknown_rate}
    vectors = Vectors([spellings[key] for key in model.wv.index_to_key], model.wv.vectors)
    return vectors, {"epochs": epochs, "threads": threads}, facts


def _corpus_of(path: Path) -> dict[str, Any]:
    """Return gensim's argument for a file of words.

    Its fast reader cannot open a path on Windows that is not ASCII, so Python then reads the file.
    """
    if sys.platform == "win32" and not str(path).isascii():
        return {"corpus_iterable": LineSentence(str(path))}
    return {"corpus_file": str(path)}


def _write_words(documents: Iterable[str], counts: WordCounts, path: Path) -> None:
    """Count the documents' words, and write them to `path` with one paragraph on each line.

    The context windows of word2vec do not cross line ends.
    """
    path.touch(mode=_OWNER_ONLY)
    with track("Reading"), path.open("w", encoding="utf-8") as file:
        for text in documents:
            lines = [words for line in text.split("\n") if (words := terms(line, fold=str))]
            counts.add(text, [word for words in lines for word in words])
            file.writelines(counts.key(" ".join(words)) + "\n" for words in lines)


class _Progress(CallbackAny2Vec):
    """This gensim callback updates the progress bar at the start of each epoch."""

    def __init__(self, show: Update, epochs: int) -> None:
        self._show = show
        self._epochs = epochs
        self._done = 0

    def on_epoch_begin(self, model: Any) -> None:
        self._show(self._done / self._epochs, f"epoch {self._done + 1} of {self._epochs}")
        self._done += 1
