"""Time `tmcli vectors train` against gensim alone on Wikipedia, and score tmcli's vectors."""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from gensim.models import Word2Vec
from gensim.utils import simple_preprocess

from benchmarks.common import TMCLI, data_folder

_EPOCHS = 5


def time_gensim(corpus: Path, folder: Path) -> tuple[float, float]:
    """Return the seconds that gensim takes to tokenise a corpus, and to train and save vectors.

    gensim gets tmcli's default settings, and its fastest kind of input, which is a file of words.
    """
    words = folder / "words.txt"
    started = time.perf_counter()
    with (
        gzip.open(corpus, "rt", encoding="utf-8") as rows,
        words.open("w", encoding="utf-8") as file,
    ):
        for row in rows:
            print(*simple_preprocess(json.loads(row)["text"], min_len=1), file=file)
    tokenised = time.perf_counter()
    settings = {"sg": 1, "sample": 1e-4, "alpha": 0.05, "workers": os.cpu_count()}
    model = Word2Vec(corpus_file=str(words), vector_size=100, epochs=_EPOCHS, **settings)
    model.wv.save_word2vec_format(str(folder / "vectors.bin"), binary=True)
    return tokenised - started, time.perf_counter() - tokenised


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    corpus = data_folder() / "wikipedia/articles.jsonl.gz"
    with tempfile.TemporaryDirectory() as folder:
        tokenising, training = time_gensim(corpus, Path(folder))
        run = Path(folder, "run")
        command = [*TMCLI, "vectors", "train", corpus, "--epochs", str(_EPOCHS), "-o", run]
        started = time.perf_counter()
        subprocess.run(command, check=True)
        ours = time.perf_counter() - started
        evaluation_files = sorted((data_folder() / "word_eval").iterdir())
        subprocess.run([*TMCLI, "vectors", "evaluate", run, *evaluation_files], check=True)
    theirs = tokenising + training
    print(f"tmcli: {ours:.0f} s in all, {ours / theirs:.2f} × gensim's {theirs:.0f} s")
    print(f"Against gensim on text that is already tokenised: {ours / training:.2f} ×")


if __name__ == "__main__":
    main()
