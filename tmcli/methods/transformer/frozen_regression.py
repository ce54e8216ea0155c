"""This module fits a linear regression head on a frozen encoder, by ridge regression."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tmcli.engine.hf.layers import trainable_count
from tmcli.methods.base import Fitted, Job
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.frozen import EncoderWithHead, Frozen
from tmcli.methods.transformer.setup import estimate_seconds
from tmcli.settings.fields import non_default
from tmcli.settings.methods import FinetuneSettings

_REGULARISERS = np.logspace(-3, 3, 13)
# Giving any of these settings asks for gradient descent, which alone has a use for them.
_GRADIENT_DESCENT_SETTINGS = (
    "lr",
    "epochs",
    "steps",
    "batch_size",
    "dropout",
    "schedule",
    "log_to",
)


class FrozenRegression(Frozen):
    """This method fits a linear head on a frozen encoder by closed-form ridge regression.

    Leave-one-out cross-validation chooses the L2 penalty, without which the head would overfit a
    few hundred examples. Gradient descent is used instead for an MLP or BiLSTM head, or if the user
    gives an option that only gradient descent uses, such as --lr.
    """

    def __init__(self, job: Job[FinetuneSettings]) -> None:
        super().__init__(job)
        settings = job.settings
        self._is_ridge = settings.head == "linear" and not non_default(
            settings, _GRADIENT_DESCENT_SETTINGS
        )
        if self._is_ridge:
            # A closed form needs one row of features for each input, however long it is.
            options = replace(self.encoder.options, window_pooling="mean")
            self.encoder = replace(self.encoder, options=options)
            self.cache = replace(self.cache, encoder=self.encoder)
            for name in _GRADIENT_DESCENT_SETTINGS:
                self.resolved.pop(name, None)
            self.resolved["window_pooling"] = "mean"

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        if not self._is_ridge:
            return super().expected_seconds(scored)
        inputs = [example.input for example in (*self.job.train, *self.job.selection)]
        uncached = replace(self.cache, path=None)
        return estimate_seconds(uncached.features, self.cache.unread([*inputs, *scored]))

    def fit(self, checkpoint: Path | None) -> Fitted:
        if not self._is_ridge:
            return super().fit(checkpoint)
        from sklearn.linear_model import RidgeCV

        job, runner = self.job, self.encoder.runner
        features, _ = self.cache.features([example.input for example in job.train])
        head = Head("linear", features.shape[1], job.output_count, self.features.pooling)
        head.standardise(features)
        rows = head.row_by_row(torch.from_numpy(features)).double().numpy()
        ridge = RidgeCV(alphas=_REGULARISERS).fit(rows, np.concatenate(job.training_targets()))
        head.output.weight.detach().copy_(torch.from_numpy(ridge.coef_))
        head.output.bias.detach().fill_(float(ridge.intercept_))
        model = EncoderWithHead(
            job.task, job.decision_rule, self.cache, head.to(runner.model.device)
        )
        trainable = trainable_count(head)
        facts = {
            "path": runner.path,
            "regulariser": float(ridge.alpha_),
            "trainable_parameters": trainable,
            "parameters": trainable + runner.model.num_parameters(),
        }
        return Fitted(model, [], facts)
