"""`python -m benchmarks.speed.student TEACHER STUDENT`: their rates on 2,000 AG News test texts."""

import csv
import sys
from functools import partial

from benchmarks.common import data_folder
from benchmarks.speed import tmcli_side
from benchmarks.speed.interleaving import ROUNDS, WARM_UP, race, tell

_CHUNK = 400


def main(teacher: str, student: str) -> None:
    with (data_folder() / "ag_news/test.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    chunks = [texts[:8]] * WARM_UP + [texts[at * _CHUNK :][:_CHUNK] for at in range(ROUNDS)]
    contenders = {name: partial(tmcli_side.predict, name, chunks) for name in (student, teacher)}
    small, large = race(contenders, len(chunks)).values()
    small.work = large.work = small.work * _CHUNK
    tell(small, {"the teacher": large}, "texts")


if __name__ == "__main__":
    main(*sys.argv[1:])
