"""This module fits a linear head on fixed features to convergence, with L2 regularisation.

A regulariser is the inverse of scikit-learn's C. It applies to standardised features, so that one
value suits every encoder.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.data.examples import Example
from tmcli.engine.pooling import log_mean_exp
from tmcli.methods.base import Fitted, Job
from tmcli.methods.losses import TaskLoss, start_at_priors
from tmcli.methods.regulariser_search import search_regularisers
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.embeddings.model import (
    EncoderWithHead,
    InputFeatures,
    input_features,
)
from tmcli.methods.transformer.long_texts.window_pooling import TEMPERATURE
from tmcli.progress import Stopwatch, in_split
from tmcli.settings.methods import FinetuneSettings

_MAX_ITERATIONS = 300
_RIDGE_REGULARISERS = np.logspace(-3, 3, 13)
# The default regulariser is tried first, and then these multiples of it.
_GRID_FACTORS = (1, 1 / 3, 1 / 10, 3)


def solve_linear_head(job: Job[FinetuneSettings], cache: FeatureCache) -> Fitted:
    """Fit a linear head on a frozen encoder, with the regulariser that validates best."""
    with Stopwatch() as encoding:
        features = _features_by_key(job, cache)
    used_regularisers = {}

    def features_of(examples: Sequence[Example]) -> list[InputFeatures]:
        return [features[cache.key(example.input)] for example in examples]

    def fit_part(part: Job, regulariser: float | None) -> tuple[EncoderWithHead, list[Any]]:
        head, used_regularisers[regulariser] = fit_linear_head(
            part, features_of(part.train), part.training_targets(), regulariser
        )
        head.to(cache.encoder.runner.model.device)
        model = EncoderWithHead(part.task, part.decision_rule, cache, head)
        logits = model.logits_of(features_of(part.selection))
        return model, part.task.decode(logits, part.decision_rule)

    given = job.settings.regulariser
    search = search_regularisers(job, [given] if given else _regularisers(job), fit_part)
    facts = search.model.parameter_counts() | {
        "regulariser": used_regularisers[search.regulariser],
        "encoding_seconds": encoding.seconds,
    }
    chosen = {"regulariser": search.regulariser} if search.regulariser else {}
    return Fitted(search.model, search.history, facts, chosen, search.predictions)


def _features_by_key(job: Job, cache: FeatureCache) -> dict[bytes, InputFeatures]:
    """Encode each input of the job and of its folds once, and index them by their cache key."""
    features: dict[bytes, InputFeatures] = {}
    for part in (job, *job.folds):
        for split, examples in (("training", part.train), ("validation", part.selection)):
            keyed = [(cache.key(example.input), example.input) for example in examples]
            unread = [(key, item) for key, item in keyed if key not in features]
            if unread:
                keys, inputs = zip(*unread, strict=True)
                with in_split(split):
                    features.update(zip(keys, input_features(cache, inputs), strict=True))
    return features


def _regularisers(job: Job) -> list[float | None]:
    """Return the regularisers that are worth trying for a job, with the best guess first.

    The more examples a class has, the more they overlap with other classes, and the stronger the
    best regulariser is. For regression, None lets leave-one-out cross-validation choose.
    """
    target = job.task.spec.target
    if target == "number":
        return [None]
    if target == "tags":
        # A tagger's score hardly changes over a wide range of values.
        return [float(np.clip(job.label_counts.sum() / 3e5, 0.01, 0.1).round(3))]
    default = 1.0
    if target == "class":
        default = float(np.clip(len(job.train) / len(job.labels) / 100, 0.1, 1))
    return [float(f"{default * factor:.2g}") for factor in _GRID_FACTORS]


def fit_linear_head(
    job: Job,
    features: Sequence[InputFeatures],
    gold_targets: list[np.ndarray],
    regulariser: float | None,
) -> tuple[Head, float]:
    """Fit a linear head on the CPU, given the features and targets of a job's training examples.

    Return the head and the regulariser that it was fitted with.
    """
    rows = np.concatenate([item.rows for item in features])
    head = Head("linear", rows.shape[1], job.output_count, None)
    head.standardise(rows)
    standardised = head.row_by_row(torch.from_numpy(rows))
    targets = np.concatenate(gold_targets)
    if regulariser is None:
        return head, _fit_ridge(head, standardised, targets)
    start_at_priors(head.output, job)
    task_loss = TaskLoss(job, standardised.device)
    gold = torch.from_numpy(targets)
    has_windows = len(rows) > len(targets)
    window_counts = [len(item) for item in features]
    optimiser = torch.optim.LBFGS(
        head.parameters(),
        max_iter=_MAX_ITERATIONS,
        tolerance_grad=1e-5,
        tolerance_change=1e-7,
        history_size=20,
        line_search_fn="strong_wolfe",
    )

    def penalised_loss() -> Tensor:
        optimiser.zero_grad()
        logits = head.output(standardised)
        if has_windows:
            logits = log_mean_exp(logits, window_counts, TEMPERATURE)
        penalty = regulariser / 2 * head.output.weight.square().sum()
        loss = (task_loss(logits, gold) + penalty) / len(gold)
        loss.backward()
        return loss.detach()

    optimiser.step(penalised_loss)
    optimiser.zero_grad()
    return head, regulariser


def _fit_ridge(head: Head, rows: Tensor, targets: np.ndarray) -> float:
    """Set the head to the ridge regression with the least leave-one-out error; return its alpha."""
    from sklearn.linear_model import RidgeCV

    ridge = RidgeCV(alphas=_RIDGE_REGULARISERS).fit(rows.double().numpy(), targets)
    head.output.weight.detach().copy_(torch.from_numpy(ridge.coef_))
    head.output.bias.detach().fill_(float(ridge.intercept_))
    return float(ridge.alpha_)
