"""This module implements self-training: it pseudo-labels unlabelled texts and trains again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from tmcli.data.examples import Example, LabelledText
from tmcli.engine.checkpoints import load_or_compute
from tmcli.methods.base import Fitted, Job, Method, Model
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.embeddings.store import EmbeddingStore
from tmcli.methods.transformer.finetuning.finetune import Finetune
from tmcli.methods.transformer.frozen import Frozen
from tmcli.methods.transformer.long_texts.window_pooling import window_weights
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.semi_supervised.pseudo_labels import UNSURE, pseudo_labels
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.progress import Stopwatch, log
from tmcli.runs.folder import stage_checkpoint
from tmcli.settings.fields import seconds
from tmcli.settings.methods import FinetuneSettings
from tmcli.tasks.base import per_input

_SUPERVISED_TIME_SHARE = 0.25
"""The first training, on the labelled examples alone, may take this share of --max-time."""


class SelfTraining:
    """`SelfTraining` wraps a transformer method so that it also learns from unlabelled texts.

    It trains on the labelled examples, pseudo-labels the unlabelled texts, and trains again on
    both. The second model is kept unless it scores lower on the validation set.

    The pseudo-labels come from a linear classifier on the first model's text embeddings. That
    classifier is retrained over several rounds, while the embeddings are computed only once.
    """

    def __init__(self, method_class: type[Method], job: Job[FinetuneSettings]) -> None:
        self.method_class = method_class
        # Folds would hold no pseudo-labels, and so would say nothing about this model.
        self.job = job = replace(job, folds=())
        self.supervised = cast(
            Finetune | Frozen, method_class(self._with_time_share(job, _SUPERVISED_TIME_SHARE))
        )
        self.resolved = self.supervised.resolved

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        job = self.job
        encoding_seconds = self._feature_cache().expected_seconds(job.unlabeled)
        trial_job = self.with_pseudo_labels(
            [index % len(job.labels) for index in range(len(job.unlabeled))]
        )
        if job.settings.freeze:
            return encoding_seconds + self.supervised.expected_seconds(scored)
        return (
            encoding_seconds
            + self.supervised.expected_seconds([])
            + self.method_class(trial_job).expected_seconds(scored)
        )

    def fit(self, checkpoint: Path | None) -> Fitted:
        job = self.job
        supervised_fit = None

        def train_and_pseudo_label() -> dict[str, Any]:
            nonlocal supervised_fit
            with Stopwatch() as watch:
                supervised_fit = self.supervised.fit(stage_checkpoint(checkpoint, "labels"))
                guesses = self.guess_labels(supervised_fit.model)
            score = self._score(supervised_fit)
            return {"guesses": torch.from_numpy(guesses), "score": score, "seconds": watch.seconds}

        first_stage = load_or_compute(
            stage_checkpoint(checkpoint, "guesses"), train_and_pseudo_label
        )
        guesses = first_stage["guesses"].tolist()
        retraining = self.method_class(self.with_pseudo_labels(guesses))
        with Stopwatch() as watch:
            fitted = retraining.fit(checkpoint)
        # The first stage has already counted the time that a frozen encoder took for these texts.
        retraining_seconds = (fitted.seconds or watch.seconds) - fitted.facts.get(
            "encoding_seconds", 0.0
        )
        total_seconds = first_stage["seconds"] + retraining_seconds
        score = self._score(fitted)
        helps = score is None or score >= first_stage["score"]
        facts = {
            "pseudo_labels": {
                label: guesses.count(index) for index, label in enumerate(job.labels)
            },
            "selection_score_without": first_stage["score"],
            "selection_score_with": score,
            "kept": helps,
        }
        if helps:
            self.resolved = retraining.resolved
            fitted = replace(fitted, chosen={})
        else:
            log.warning(
                f"Self-training lowered the selection score from {first_stage['score']:.1%} to "
                f"{score:.1%}, so the model trained on the labels alone is kept."
            )
            if supervised_fit is None:
                # A resumed run has the first stage's pseudo-labels, but not its model.
                supervised_job = self._with_time_share(job, _SUPERVISED_TIME_SHARE)
                supervised_fit = self.method_class(supervised_job).fit(None)
            fitted = replace(supervised_fit, chosen=supervised_fit.chosen | {"unlabeled": ()})
        return replace(fitted, facts=fitted.facts | {"self_training": facts}, seconds=total_seconds)

    def guess_labels(self, model: Model) -> np.ndarray:
        """Return a label's index, or `UNSURE`, for each unlabelled text."""
        # `fewshot` adds the class names, and they are all that some classes have.
        labelled = self.supervised.job
        texts = [*(example.input for example in labelled.train), *self.job.unlabeled]
        features = self._text_vectors(cast(TorchTransformer, model), texts)
        known = [ids[0] for ids in labelled.training_targets()]
        return pseudo_labels(features, known, self.job.settings.rounds)

    def examples_from(self, guesses: list[int]) -> list[Example]:
        """Return the unlabelled texts that have a guess, as examples."""
        pairs = zip(self.job.unlabeled, guesses, strict=True)
        return [
            LabelledText(text, self.job.labels[guess]) for text, guess in pairs if guess != UNSURE
        ]

    def _text_vectors(self, model: TorchTransformer, texts: list[Any]) -> np.ndarray:
        """Return one feature vector for each text, as an array of shape (texts, width).

        A long text is read in several windows. Its vector is the mean of their vectors, weighted by
        how much each window contributes to the logit of the predicted class.
        """
        rows, counts = self._feature_cache().features(texts)
        long = [index for index, count in enumerate(counts) if count > 1]
        if not long:
            return rows
        windows = per_input(rows, counts)
        vectors = np.stack([text_windows[0] for text_windows in windows])
        window_logits = model.window_logits([texts[index] for index in long])
        for index, logits in zip(long, window_logits, strict=True):
            vectors[index] = window_weights(logits) @ windows[index]
        return vectors

    def with_pseudo_labels(self, guesses: list[int]) -> Job[FinetuneSettings]:
        """Return the job with the pseudo-labelled texts added to its training data."""
        job = self.job
        settings = job.settings
        pseudo_labelled = self.examples_from(guesses)
        is_large = len(pseudo_labelled) > max(2000, len(job.train))
        if is_large and not settings.freeze and settings.epochs is None and settings.steps is None:
            # With more epochs, the encoder would memorise the wrong pseudo-labels.
            settings = replace(settings, epochs=1)
        larger = replace(job, train=[*job.train, *pseudo_labelled], settings=settings)
        return self._with_time_share(larger, 1 - _SUPERVISED_TIME_SHARE)

    @staticmethod
    def _with_time_share(job: Job[FinetuneSettings], share: float) -> Job[FinetuneSettings]:
        """Return `job` with its training time limit (--max-time), if any, multiplied by `share`."""
        if not job.settings.max_time:
            return job
        limit = f"{share * seconds(job.settings.max_time, 'max_time'):.3f}s"
        return replace(job, settings=replace(job.settings, max_time=limit))

    def _feature_cache(self) -> FeatureCache:
        """Return what computes text embeddings with the encoder that was trained on the labels."""
        method = self.supervised
        if isinstance(method, Frozen):
            return FeatureCache(method.encoder, method.features, EmbeddingStore.shared())
        features = EncoderFeatures.chosen(method.encoder, LOGIT_ADAPTERS["text"], None, None)
        return FeatureCache(method.encoder, features)

    def _score(self, fitted: Fitted) -> float | None:
        """Return a trained model's validation score, or None if there is no validation set."""
        if not self.job.selection:
            return None
        inputs = [example.input for example in self.job.selection]
        predictions = fitted.selection_predictions or fitted.model.predict(inputs)
        return self.job.selection_score(predictions)
