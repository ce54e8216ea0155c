"""Measure the time and memory that `tmcli select` needs to choose 100 of 100,000 texts.

Each command runs twice. The first run fills the cache of embeddings, and the second is reported.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import data_folder, measured, read_rows

_SETS = ("banking77", "clinc150", "emotion", "wiki_events", "ag_news")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=100_000)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    texts = [
        " ".join(row["text"].split())
        for name in _SETS
        for row in read_rows(data_folder() / name / "train.csv")
    ]
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        pool = folder / "pool.txt"
        pool.write_text("\n".join(texts[: options.texts]), encoding="utf-8")
        data = [str(data_folder() / "banking77"), "--train-size", "600", "--eval-size", "300"]
        measured("baseline", *data, "-o", str(folder / "svm"))
        measured(
            "finetune", *data, "--freeze", "--model", options.model, "-o", str(folder / "frozen")
        )
        cases = {
            "A frozen encoder": ["--model", str(folder / "frozen")],
            "No model": ["--encoder", options.model],
            "An SVM": ["--model", str(folder / "svm")],
        }
        for title, arguments in cases.items():
            command = [
                "select",
                str(pool),
                "-n",
                "100",
                "-o",
                str(folder / "batch.csv"),
                *arguments,
            ]
            first, _ = measured(*command)
            seconds, gigabytes = measured(*command)
            print(f"{title}: {seconds:.1f} s and {gigabytes:.2f} GB; the first time {first:.0f} s")


if __name__ == "__main__":
    main()
