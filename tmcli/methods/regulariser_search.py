"""This module chooses a regulariser by grid search, on held-out data or by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tmcli.methods.base import Job
from tmcli.progress import track

M = TypeVar("M")
V = TypeVar("V", float, float | None)

# Cross-validation on fewer examples than this chooses no better than the default does.
_FEWEST_TO_CROSS_VALIDATE_A_GRID = 200


@dataclass(frozen=True)
class RegulariserSearch(Generic[M]):
    """A `RegulariserSearch` holds the winner of a grid search, trained on all training examples."""

    model: M
    regulariser: float | None
    predictions: list[Any] | None
    """These are the winning value's predictions for `Job.validation`, if there is any such data."""
    history: list[dict[str, Any]]


def search_regularisers(
    job: Job, grid: Sequence[V], fit_and_predict: Callable[[Job, V], tuple[M, list[Any]]]
) -> RegulariserSearch[M]:
    """Try each regulariser in `grid`, and keep the one that scores best on the validation data.

    `fit_and_predict` trains a model on a job or on one of its folds, and returns that model with
    its predictions for the `selection` examples. The first value wins a tie, and is the only one
    tried if there is too little validation data to choose by.
    """
    if not job.selection and len(job.validation) < _FEWEST_TO_CROSS_VALIDATE_A_GRID:
        grid = grid[:1]
    history: list[dict[str, Any]] = []
    best_score = None
    with track("Training") as show:
        for index, regulariser in enumerate(grid):
            show(index / len(grid), "")
            predictions = []
            for part in job.folds or [job]:
                model, part_predictions = fit_and_predict(part, regulariser)
                predictions += part_predictions
            score = job.selection_score(predictions) if predictions else None
            history.append({"regulariser": regulariser, "selection_score": score})
            if best_score is None or (score or 0.0) > best_score:
                best_score = score or 0.0
                best_model, best_regulariser, best_predictions = model, regulariser, predictions
        if job.folds:
            best_model, _ = fit_and_predict(job, best_regulariser)
    return RegulariserSearch(best_model, best_regulariser, best_predictions or None, history)
