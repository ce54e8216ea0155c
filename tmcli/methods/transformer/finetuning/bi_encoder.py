"""This module fine-tunes a bi-encoder, which embeds the two texts of a pair separately.

No `transformers` class has a head on two embeddings, so the model is saved with its head in a
separate file, as a frozen encoder is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel

from tmcli.data.splits.sampling import stratified_sample
from tmcli.engine.activation_checkpointing import checkpointed_forward
from tmcli.engine.hf.encoders import tokens_per_pass
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.pooling import pooled
from tmcli.engine.sequences import Encoded, Windowed
from tmcli.errors import InputError
from tmcli.methods.base import Job
from tmcli.methods.losses import TaskLoss
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import EncoderFeatures, open_embedder
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.embeddings.linear_head import fit_linear_head
from tmcli.methods.transformer.embeddings.model import EncoderWithHead, input_features
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.setup import open_for_training
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.task_adapters.base import SummedLoss, TrainingItem
from tmcli.methods.transformer.task_adapters.texts import PairAdapter, pair_feature_parts
from tmcli.progress import summed_shares
from tmcli.settings.methods import TransformerSettings

# The first head is fitted on a sample, since fine-tuning goes on to train it on all pairs.
_PAIRS_FOR_FIRST_HEAD = 2000
_FIRST_HEAD_REGULARISER = 2.0


@dataclass(frozen=True, slots=True)
class _EncodedPair(Windowed):
    """An `_EncodedPair` holds the token windows of both texts of a pair as one batch item."""

    window_counts: tuple[int, ...] = ()
    """These are the numbers of windows of the first and of the second text."""


class BiEncoderAdapter(PairAdapter):
    """This class encodes text pairs for training a bi-encoder, and computes the training loss."""

    def __init__(self, head: Head, features: EncoderFeatures) -> None:
        self._head = head
        self._features = features

    def training_items_for(
        self, encoder: TextEncoder, inputs: Sequence[Any], targets: np.ndarray
    ) -> list[TrainingItem]:
        encoding = self.encoding(encoder, inputs)
        remaining = iter(encoding.sequences)
        items = []
        for number, counts in enumerate(
            zip(encoding.counts[0::2], encoding.counts[1::2], strict=True)
        ):
            windows = tuple(islice(remaining, sum(counts)))
            ids = np.concatenate([window.ids for window in windows])
            pair = _EncodedPair(ids, windows[0].positions, windows=windows, window_counts=counts)
            items.append(TrainingItem(pair, targets[number : number + 1]))
        return items

    def loss(self, encoder: TextEncoder, job: Job) -> SummedLoss:
        task_loss = TaskLoss(job, encoder.runner.model.device)

        def summed_loss(sequences: list[Encoded], targets: Tensor) -> Tensor:
            return task_loss(
                self._pair_logits(encoder, cast(list[_EncodedPair], sequences)), targets
            )

        return summed_loss

    def _pair_logits(self, encoder: TextEncoder, pairs: list[_EncodedPair]) -> Tensor:
        """Return a row of logits for each pair. Gradients flow to both the encoder and the head."""
        model = encoder.runner.model
        windows = [window for pair in pairs for window in pair.windows]
        counts = [count for pair in pairs for count in pair.window_counts]
        embed = partial(self._features.pooled_states, encoder.runner)
        if len(windows) == len(counts):
            rows = embed(windows)
        else:
            limit = encoder.pass_tokens or tokens_per_pass(model)
            rows = pooled(checkpointed_forward(embed, windows, limit, model.device), counts, "mean")
        with torch.autocast(model.device.type, enabled=False):
            features = torch.cat(pair_feature_parts(functional.normalize(rows)), dim=1)
            return self._head(features, [1] * len(pairs))


def open_bi_encoder(
    pretrained: Pretrained, job: Job[TransformerSettings]
) -> tuple[EncoderWithHead, BiEncoderAdapter]:
    """Load a bi-encoder to fine-tune, and return it with the object that computes its loss.

    Its linear head is already fitted, on the embeddings that the pretrained encoder gives.
    """
    if job.also:
        raise InputError("--also needs a cross-encoder. Drop it, or give --pair-encoding joint.")
    if job.settings.keep_layers:
        pretrained.keep_layers(job.settings.keep_layers)
    encoder, _ = open_for_training(pretrained, AutoModel, job)
    encoder = replace(encoder, options=replace(encoder.options, pair_encoding="separate"))
    encoder, features = open_embedder(encoder, pretrained, LOGIT_ADAPTERS["pair"], job.settings)
    cache = FeatureCache(encoder, features)
    head = _fitted_head(cache, job)
    model = EncoderWithHead(job.task, job.decision_rule, cache, head)
    return model, BiEncoderAdapter(head, features)


def _fitted_head(cache: FeatureCache, job: Job) -> Head:
    """Return a linear head fitted on the frozen encoder's features for a sample of training pairs.

    Fine-tuning starts from this head, as Kumar et al. (2022) advise. The gradients from a random
    head would distort the pretrained embeddings.
    """
    sample = stratified_sample(job.train, _PAIRS_FOR_FIRST_HEAD, job.settings.seed, cover=True)
    with summed_shares(warn=False):
        features = input_features(cache, [example.input for example in sample])
    targets = [job.task.training_targets(example, job.decision_rule) for example in sample]
    head, _ = fit_linear_head(job, features, targets, _FIRST_HEAD_REGULARISER)
    return head.to(cache.encoder.runner.model.device)
