"""Time tmcli's prediction against `transformers.pipeline()` at its fastest batch size."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import measured, read_rows
from benchmarks.speed import tmcli_side, transformers_side
from benchmarks.speed.interleaving import ROUNDS, WARM_UP_TURNS, print_speedups, race, sum_by_round

_BATCH_SIZES = (2, 4, 8, 16, 32, 64)
_TEXTS_PER_TRIAL_TURN = 64
_TURNS = 10
_MOST_TEXTS = 4000


def compare(data: Path, model: str) -> None:
    """Print how fast tmcli classifies with a pretrained encoder, relative to `pipeline()`.

    The classification head is untrained, which takes the same time as a trained one.
    """
    with tempfile.TemporaryDirectory() as folder:
        tmcli_side.finetuning(str(data), model).model.save(Path(folder))
        against_pipeline(data, folder, folder)


def compare_static(data: Path, model: str) -> None:
    """Print how fast a static student of `model` classifies, relative to `pipeline()`."""
    with tempfile.TemporaryDirectory() as temporary:
        teacher, student = f"{temporary}/teacher", f"{temporary}/student"
        # How well either model is trained makes no difference to its speed.
        brief = [data, "--model", model, "--steps", 1, "--train-size", 2000, "--eval-size", 10]
        measured("finetune", *brief, "-o", teacher)
        measured("distill", teacher, *brief, "--student", "static", "-o", student)
        against_pipeline(data, student, teacher)


def against_pipeline(data: Path, tmcli_model: str, pipeline_model: str) -> None:
    """Print how fast tmcli predicts the texts of `data/test.csv`, relative to `pipeline()`."""
    texts = [row["text"] for row in read_rows(data / "test.csv")][:_MOST_TEXTS]
    trial_chunks = [
        texts[turn * _TEXTS_PER_TRIAL_TURN : (turn + 1) * _TEXTS_PER_TRIAL_TURN]
        for turn in range(WARM_UP_TURNS + ROUNDS)
    ]
    batch_size = _fastest_batch_size(pipeline_model, trial_chunks)
    timed_chunks = [part.tolist() for part in np.array_split(np.array(texts), _TURNS)]
    chunks = trial_chunks[:WARM_UP_TURNS] + timed_chunks
    contenders = {
        "tmcli": partial(tmcli_side.predict, tmcli_model, chunks),
        "pipeline": partial(transformers_side.predict, pipeline_model, chunks, batch_size),
    }
    results = race(contenders, len(chunks))
    for result in results.values():
        result.work = sum_by_round([len(chunk) for chunk in timed_chunks])
    rivals = {f"pipeline() at batch size {batch_size}": results["pipeline"]}
    print_speedups(results["tmcli"], rivals, "texts")


def _fastest_batch_size(model: str, chunks: list[list[str]]) -> int:
    """Return the batch size at which `pipeline()` predicts these chunks of texts fastest."""
    contenders = {
        str(size): partial(transformers_side.predict, model, chunks, size) for size in _BATCH_SIZES
    }
    results = race(contenders, len(chunks))
    return min(_BATCH_SIZES, key=lambda size: results[str(size)].round_seconds.sum())
