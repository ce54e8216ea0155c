"""Split SQuAD's dev set by article: the first 40 as train, and the last 8 as test."""

import gzip
import json
import sys
from pathlib import Path

_TRAINED = 40


def main(source: Path, folder: Path) -> None:
    articles = json.loads(gzip.decompress(source.read_bytes()))["data"]
    folder.mkdir(parents=True, exist_ok=True)
    for split, own in (("train", articles[:_TRAINED]), ("test", articles[_TRAINED:])):
        (folder / f"{split}.json").write_text(json.dumps({"data": own}), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
