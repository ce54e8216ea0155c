"""This module implements `zeroshot`, which classifies by class names and descriptions alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from tmcli.errors import InputError, listed
from tmcli.methods.base import Fitted, Job, StoredModel
from tmcli.methods.class_names import class_texts
from tmcli.methods.transformer.embeddings import class_vectors
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.frozen_encoder import open_frozen
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.embeddings.model import EncoderWithHead
from tmcli.methods.transformer.embeddings.store import EmbeddingStore
from tmcli.progress import log
from tmcli.settings.methods import FinetuneSettings, ZeroshotSettings

# With fewer unlabelled texts than this, in all or for each class, clusters would be mostly noise.
_FEWEST_TEXTS = 30
_FEWEST_TEXTS_PER_CLASS = 3
# No label can calibrate the probabilities. These factors from cosines to logits bring the mean
# confidence near the accuracy on most data sets. Without centring, the cosines of some encoders
# hardly differ, so that factor is divided by the mean squared distance between the names.
_CENTRED_SCALE = 12.0
_UNCENTRED_SCALE = 25.0


class ZeroShot:
    """The `zeroshot` method gives a text the class whose name has the most similar embedding.

    Unlabelled texts, if there are any, move each class's vector from its name towards the texts
    that are nearest to it. The encoder stays frozen.
    """

    def __init__(self, job: Job[ZeroshotSettings]) -> None:
        self.job = job
        self._texts = class_texts(job.labels, job.descriptions)
        if unnamed := [label for label in job.labels if label not in self._texts]:
            raise InputError(
                f"zeroshot goes by what the class names mean, and these are only codes: "
                f"{listed(unnamed)}. Give the classes as a table with the columns label and "
                "description."
            )
        settings = FinetuneSettings.of(job.settings, freeze=True)
        frozen_job = replace(cast(Job[FinetuneSettings], job), settings=settings)
        encoder, features, resolved = open_frozen(frozen_job)
        # No label shows which window of a long text matters, so all count alike.
        encoder = replace(encoder, options=replace(encoder.options, window_pooling="mean"))
        self._cache = FeatureCache(encoder, features, EmbeddingStore.shared())
        names = ("model", "device", "precision", "max_length", "prefix")
        self.resolved = {name: resolved[name] for name in names}
        log.info(
            f"Model    {resolved['model']}: frozen, on {resolved['device']} in "
            f"{resolved['precision']}"
        )

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        return self._cache.expected_seconds([*self.job.unlabeled, *scored])

    def fit(self, checkpoint: Path | None) -> Fitted:
        job = self.job
        names = self._cache.text_embeddings(job.task.prepare_all(self._texts.values()))
        fewest = max(_FEWEST_TEXTS, _FEWEST_TEXTS_PER_CLASS * len(job.labels))
        uses_texts = len(job.unlabeled) >= fewest
        if uses_texts:
            texts = self._cache.text_embeddings(job.unlabeled)
            vectors = class_vectors.from_unlabeled(texts, names)
            head = Head.cosine(texts.mean(axis=0), vectors, _CENTRED_SCALE)
        else:
            if job.unlabeled:
                log.warning(
                    f"zeroshot needs {fewest:,} unlabelled texts to learn from, and has "
                    f"{len(job.unlabeled):,}. It goes by the class names alone."
                )
            squared_distance = 2 * float(names.var(axis=0, ddof=1).sum()) or 1.0
            head = Head.cosine(np.zeros_like(names[0]), names, _UNCENTRED_SCALE / squared_distance)
        head.to(self._cache.encoder.runner.model.device)
        model = EncoderWithHead(job.task, job.decision_rule, self._cache, head)
        return Fitted(model, [], model.parameter_counts() | {"uses_unlabeled": uses_texts})

    @staticmethod
    def load(stored: StoredModel) -> EncoderWithHead:
        return EncoderWithHead.load(stored)
