"""Time a distilled student against its teacher on 2,000 AG News test texts."""

import argparse
from functools import partial

from benchmarks.common import data_folder, read_rows
from benchmarks.speed import tmcli_side
from benchmarks.speed.interleaving import ROUNDS, WARM_UP_TURNS, print_speedups, race, sum_by_round

_TEXTS_PER_ROUND = 400
_WARM_UP_TEXTS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", help="This is the teacher's run folder.")
    parser.add_argument("student", help="This is the student's run folder.")
    options = parser.parse_args()
    texts = [row["text"] for row in read_rows(data_folder() / "ag_news/test.csv")]
    timed_chunks = [
        texts[number * _TEXTS_PER_ROUND : (number + 1) * _TEXTS_PER_ROUND]
        for number in range(ROUNDS)
    ]
    chunks = [texts[:_WARM_UP_TEXTS]] * WARM_UP_TURNS + timed_chunks
    contenders = {
        "student": partial(tmcli_side.predict, options.student, chunks),
        "teacher": partial(tmcli_side.predict, options.teacher, chunks),
    }
    results = race(contenders, len(chunks))
    for result in results.values():
        result.work = sum_by_round([len(chunk) for chunk in timed_chunks])
    print_speedups(results["student"], {"the teacher": results["teacher"]}, "texts")


if __name__ == "__main__":
    main()
