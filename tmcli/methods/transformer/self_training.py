"""Self-training: label plain texts from the few labels, and train again on both."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from tmcli.data.examples import LabelledText
from tmcli.engine.checkpoints import kept_or_made
from tmcli.errors import InputError
from tmcli.methods.base import Fitted, Job, Method
from tmcli.methods.transformer.adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.feature_cache import FeatureCache
from tmcli.methods.transformer.features import EncoderFeatures
from tmcli.methods.transformer.finetune import Finetune
from tmcli.methods.transformer.frozen import Frozen
from tmcli.methods.transformer.long_texts.window_pooling import window_weights
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.pseudo_labels import UNSURE, pseudo_labels
from tmcli.methods.transformer.setup import reading_seconds
from tmcli.progress import Stopwatch, log
from tmcli.runs.folder import FEATURES_CHECKPOINT, stage_checkpoint
from tmcli.runs.processes import process_count
from tmcli.settings.fields import seconds
from tmcli.settings.methods import FinetuneSettings
from tmcli.tasks.base import per_input

_LABELS_ALONE_TIME = 0.25
"""The share of --max-time that the first training may take."""


class SelfTraining:
    """The rounds train a linear model on the encoder's features, so each text is read once.

    In fine-tuning, those are the features after training on the labels alone.
    """

    def __init__(self, kind: type[Method], job: Job[FinetuneSettings]) -> None:
        if job.task.name != "classification":
            raise InputError(
                "--unlabeled self-trains classifiers. For tagging, train without it, and then: "
                "tmcli distill RUN DATA --model RUN --unlabeled CORPUS -o DIR"
            )
        self.kind, self.job = kind, job
        self.first = cast(Finetune | Frozen, kind(self._within(job, _LABELS_ALONE_TIME)))
        self.resolved = self.first.resolved

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        job, store = self.job, self._store(self.first.encoder)
        reading = reading_seconds(replace(store, path=None).features, store.unread(job.unlabeled))
        guessed = self._with([at % len(job.labels) for at in range(len(job.unlabeled))])
        if job.settings.freeze:
            return reading + self.first.expected_seconds(scored)
        return (
            reading + self.first.expected_seconds([]) + self.kind(guessed).expected_seconds(scored)
        )

    def fit(self, checkpoint: Path | None) -> Fitted:
        if checkpoint and self.job.settings.freeze and not self.job.cache and process_count() == 1:
            # The guesses and the second head read the same features.
            self.job = replace(self.job, cache=checkpoint.with_name(FEATURES_CHECKPOINT))
        job, alone = self.job, None

        def guess() -> dict[str, Any]:
            nonlocal alone
            with Stopwatch() as watch:
                alone = self.first.fit(stage_checkpoint(checkpoint, "labels"))
                texts = [*(example.input for example in job.train), *job.unlabeled]
                features = self._text_vectors(cast(TorchTransformer, alone.model), texts)
                known = [ids[0] for ids in job.training_targets()]
                guesses = pseudo_labels(features, known, job.settings.rounds)
            score = self._score(alone)
            return {"guesses": torch.from_numpy(guesses), "score": score, "seconds": watch.seconds}

        guessed = kept_or_made(stage_checkpoint(checkpoint, "guesses"), guess)
        guesses = guessed["guesses"].tolist()
        second = self.kind(self._with(guesses))
        fitted = second.fit(checkpoint)
        is_read = job.settings.freeze and job.cache and fitted.history
        more = fitted.history[-1]["seconds"] if is_read else fitted.seconds or 0.0
        spent, score = guessed["seconds"] + more, self._score(fitted)
        helps = score is None or score >= guessed["score"]
        facts = {
            "pseudo_labels": {label: guesses.count(at) for at, label in enumerate(job.labels)},
            "selection_score_without": guessed["score"],
            "selection_score_with": score,
            "kept": helps,
        }
        if helps:
            self.resolved = second.resolved
            fitted = replace(fitted, chosen={})
        else:
            log.warning(
                f"Self-training lowered the selection score from {guessed['score']:.1%} to "
                f"{score:.1%}, so the model of the labels alone is kept."
            )
            fitted = alone or self.kind(self._within(job, _LABELS_ALONE_TIME)).fit(None)
            fitted = replace(fitted, chosen=fitted.chosen | {"unlabeled": ()})
        return replace(fitted, facts=fitted.facts | {"self_training": facts}, seconds=spent)

    def _text_vectors(self, model: TorchTransformer, texts: list[Any]) -> np.ndarray:
        """Return one vector for each text. A window counts as much as it does for the model."""
        rows, counts = self._store(self.first.encoder).features(texts)
        long = [at for at, count in enumerate(counts) if count > 1]
        if not long:
            return rows
        windows = per_input(rows, counts)
        vectors = np.stack([own[0] for own in windows])
        for at, logits in zip(long, model.window_logits([texts[at] for at in long]), strict=True):
            vectors[at] = window_weights(logits) @ windows[at]
        return vectors

    def _with(self, guesses: list[int]) -> Job[FinetuneSettings]:
        job, settings = self.job, self.job.settings
        pairs = zip(job.unlabeled, guesses, strict=True)
        guessed = [LabelledText(text, job.labels[at]) for text, at in pairs if at != UNSURE]
        # Further passes would teach the encoder the wrong guesses by heart.
        is_long = not settings.freeze and len(guessed) > max(2000, len(job.train))
        if is_long and settings.epochs is None and settings.steps is None:
            settings = replace(settings, epochs=1)
        larger = replace(job, train=[*job.train, *guessed], settings=settings)
        return self._within(larger, 1 - _LABELS_ALONE_TIME)

    @staticmethod
    def _within(job: Job[FinetuneSettings], share: float) -> Job[FinetuneSettings]:
        if not job.settings.max_time:
            return job
        limit = f"{share * seconds(job.settings.max_time, 'max_time'):.3f}s"
        return replace(job, settings=replace(job.settings, max_time=limit))

    def _store(self, encoder: TextEncoder) -> FeatureCache:
        settings = self.job.settings
        features = EncoderFeatures.chosen(
            encoder, LOGIT_ADAPTERS["text"], settings.layers, settings.pooling
        )
        return FeatureCache(encoder, features, self.job.cache if settings.freeze else None)

    def _score(self, fitted: Fitted) -> float | None:
        if not self.job.selection:
            return None
        inputs = [example.input for example in self.job.selection]
        predictions = fitted.selection_predictions or fitted.model.predict(inputs)
        return self.job.selection_score(predictions)
