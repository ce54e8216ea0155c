"""`tmcli vectors train` beside gensim alone, from the same file to saved vectors."""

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


def main() -> None:
    """gensim gets its fastest input, a file of words, and tmcli's settings."""
    corpus = data_folder() / "wikipedia/articles.jsonl.gz"
    with tempfile.TemporaryDirectory() as folder:
        words, run, started = Path(folder, "words.txt"), Path(folder, "run"), time.perf_counter()
        with (
            gzip.open(corpus, "rt", encoding="utf-8") as rows,
            words.open("w", encoding="utf-8") as file,
        ):
            for row in rows:
                print(*simple_preprocess(json.loads(row)["text"], min_len=1), file=file)
        split = time.perf_counter()
        settings = {"sg": 1, "sample": 1e-4, "alpha": 0.05, "workers": os.cpu_count()}
        model = Word2Vec(corpus_file=str(words), vector_size=100, epochs=5, **settings)
        model.wv.save_word2vec_format(f"{folder}/vectors.bin", binary=True)
        bare = time.perf_counter()
        subprocess.run([*TMCLI, "vectors", "train", corpus, "--epochs", "5", "-o", run], check=True)
        ours = time.perf_counter() - bare
        questions = sorted((data_folder() / "word_eval").iterdir())
        subprocess.run([*TMCLI, "vectors", "evaluate", run, *questions], check=True)
    theirs = bare - started
    print(f"tmcli: {ours:.0f} s in all, {ours / theirs:.2f} × gensim's {theirs:.0f} s")
    print(f"Against gensim on words that are split already: {ours / (bare - split):.2f} ×")


if __name__ == "__main__":
    main()
