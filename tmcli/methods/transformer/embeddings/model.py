"""This module defines the model that consists of a transformer and a separate head."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import Tensor
from transformers import AutoModel

from tmcli.engine.batches import split_into_micro_batches
from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import to_device
from tmcli.engine.hf.dense_layers import DENSE_FILE, layer_names
from tmcli.engine.hf.layers import trainable_count
from tmcli.engine.hf.loading import ENCODER_FOLDER, Pretrained
from tmcli.engine.hf.sentence_encoders import EmbeddingSteps
from tmcli.methods.base import StoredModel
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.setup import (
    open_stored,
)
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.tasks.base import Record, Task, per_input
from tmcli.tasks.decision_rule import DecisionRule

_HEAD_FILE = "head.safetensors"
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class InputFeatures:
    """`InputFeatures` holds the vectors that a frozen encoder computed for one input.

    `rows` is an array of shape (vectors, feature size), with a vector for each token, word or
    window (chunk of a long text), or a single vector for the whole input.
    """

    rows: np.ndarray
    windows: list[int]
    """These are the numbers of vectors in `rows` from each window (chunk) of the text.

    For example, `[128, 40]` makes the head read the first 128 and the last 40 vectors separately.
    """

    def __len__(self) -> int:
        return len(self.rows)


class EncoderWithHead(TorchTransformer):
    """An `EncoderWithHead` is a transformer with a separate head, such as a linear one.

    The encoder was frozen in training, or fine-tuned as a bi-encoder or by the `fewshot` method.
    """

    def __init__(
        self,
        task: Task,
        decision_rule: DecisionRule,
        cache: FeatureCache,
        head: Head,
        logit_scale: float = 1.0,
    ) -> None:
        self.task = task
        self.decision_rule = decision_rule
        self.cache = cache
        self.head = head
        self.adapter = cache.extractor.adapter
        self._logit_scale = logit_scale

    @property
    def logit_scale(self) -> float:
        return self._logit_scale

    def networks(self) -> list[torch.nn.Module]:
        return [self.encoder.runner.model, self.head]

    def describe(self) -> ModelDescription:
        kind = self.cache.extractor
        return describe_model(
            self.task,
            self.decision_rule,
            "torch",
            self.head.kind,
            folder=ENCODER_FOLDER,
            layers=kind.layers,
            pooling=kind.pooling or self.head.pooling,
            unpooled_tokens=kind.unpooled_tokens,
            dense=layer_names(kind.dense) if kind.dense else None,
            **self.encoder.described(),
        )

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decision_rule)

    def predict_with_truncation(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self.predict(inputs), self.adapter.truncation_flags(
            inputs, self.fast_tokenizer, self.options
        )

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        return self.logits_of(input_features(self.cache, inputs))

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        return per_input(*self._head_logits(input_features(self.cache, texts)))

    def logits_of(self, features: list[InputFeatures]) -> list[np.ndarray]:
        """Return an array of logits for each input, from the encoder's precomputed `features`.

        Its shape is (1, labels) for a text or a pair, and (words, labels) for a sentence to tag.
        """
        rows, sizes = self._head_logits(features)
        return self.adapter.logits_per_input(rows, sizes, self.encoder.options, self.logit_scale)

    @torch.inference_mode()
    def _head_logits(self, features: list[InputFeatures]) -> tuple[np.ndarray, list[int]]:
        """Run the head on `features`, and return the stacked logits and each input's row count.

        The logits have a row for each word to tag, or for each window (chunk) of a text.
        """
        self.head.eval()
        blocks = [np.empty((0, len(self.decision_rule.outputs)), np.float32)]
        for part in split_into_micro_batches(features, _ROWS_AT_ONCE):
            if any(map(len, part)):
                blocks.append(run_head(self.head, part).cpu().numpy())
        if self.adapter.pools:
            return np.concatenate(blocks), [len(item.windows) for item in features]
        return np.concatenate(blocks), [len(item) for item in features]

    @property
    def encoder(self) -> TextEncoder:
        return self.cache.encoder

    def scale_logits(self, factor: float) -> None:
        self.head.scale_logits(factor)
        self._logit_scale *= factor

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / ENCODER_FOLDER)
        save_weights(self.head, folder / _HEAD_FILE)
        if self.cache.extractor.dense:
            save_weights(self.cache.extractor.dense, folder / ENCODER_FOLDER / DENSE_FILE)

    def parameter_counts(self) -> dict[str, Any]:
        """Return the facts that `run.json` records about a model whose encoder was not trained."""
        runner = self.encoder.runner
        trainable = trainable_count(self.head)
        return {
            "path": runner.path,
            "trainable_parameters": trainable,
            "parameters": trainable + runner.model.num_parameters(),
        }

    @classmethod
    def load(cls, stored: StoredModel) -> "EncoderWithHead":
        """Load the model that `save` wrote."""
        description = stored.description
        folder = Path(stored.folder)
        width = len(safetensors.load_file(folder / _HEAD_FILE)["centre"])
        pretrained = Pretrained.open(stored.folder, stored.settings.trust_remote_code)
        encoder, _ = open_stored(pretrained, AutoModel, stored)
        device = encoder.runner.model.device
        steps = EmbeddingSteps.stored(description.encoder, folder)
        features = EncoderFeatures(
            LOGIT_ADAPTERS[stored.task.input_shape],
            tuple(description.encoder.layers or ()),
            description.encoder.pooling,
            steps.unpooled_tokens,
            steps.dense.to(device) if steps.dense else None,
        )
        kind = description.head.kind
        head = Head(kind, width, len(stored.decision_rule.outputs), features.pooling)
        head = load_weights(head, folder / _HEAD_FILE).to(device)
        cache = FeatureCache(encoder, features_for_head(kind, features))
        return cls(stored.task, stored.decision_rule, cache, head, description.logit_scale)


def input_features(cache: FeatureCache, inputs: Sequence[Any]) -> list[InputFeatures]:
    """Encode the inputs, or read them from the cache, and return each one's feature vectors."""
    rows, sizes = cache.features(inputs)
    windows = window_sizes_of(cache, inputs, sizes)
    return [
        InputFeatures(input_rows, window_sizes)
        for input_rows, window_sizes in zip(per_input(rows, sizes), windows, strict=True)
    ]


def window_sizes_of(
    cache: FeatureCache, inputs: Sequence[Any], sizes: list[int]
) -> list[list[int]]:
    """Return, for each input, how many of its feature vectors belong to each of its windows.

    A long text is encoded in several windows. `sizes` is each input's total number of vectors.
    """
    encoder = cache.encoder
    adapter = cache.extractor.adapter
    if cache.extractor.pooling:
        return [[1] * size for size in sizes]
    windows = [[size] for size in sizes]
    if adapter.pools and encoder.options.window_pooling != "mean":
        # A BiLSTM has a row for each token, so only a text with more rows than fit has windows.
        for index, size in enumerate(sizes):
            if size > encoder.options.max_length:
                sequences = adapter.encoding(encoder, [inputs[index]]).sequences
                windows[index] = [len(sequence) for sequence in sequences]
    return windows


def features_for_head(head: str, features: EncoderFeatures) -> EncoderFeatures:
    """Return `features`, the choice of layers and pooling, without pooling if `head` is `bilstm`.

    A BiLSTM head reads a vector for every token, and does its own pooling afterwards.
    """
    if head == "bilstm":
        return EncoderFeatures(features.adapter, features.layers, None)
    return features


def run_head(head: Head, features: Sequence[InputFeatures]) -> Tensor:
    """Run `head`, and return a row of logits for each word to tag or window (chunk) of a text."""
    rows = to_device(np.concatenate([item.rows for item in features]), head.centre.device)
    # The head's matrix products are too small to gain from bf16.
    with torch.autocast(rows.device.type, enabled=False):
        return head(rows, [size for item in features for size in item.windows])
