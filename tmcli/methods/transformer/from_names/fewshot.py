"""This module implements `fewshot`, which fine-tunes an encoder under a cosine classifier.

Each class has a vector, which starts at the mean embedding of the class's examples and of its name.
Training then draws the examples towards their class's vector. Nothing starts at random, so a few
steps are enough for any number of classes.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel

from tmcli.data.examples import Example, LabelledText, MultiLabelledText
from tmcli.engine.hf.encoders import Runner
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded
from tmcli.methods.class_names import class_texts
from tmcli.methods.losses import start_at_priors
from tmcli.methods.transformer.embeddings import class_vectors
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.class_samples import ClassSample
from tmcli.methods.transformer.embeddings.features import EncoderFeatures, open_embedder
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.embeddings.model import EncoderWithHead
from tmcli.methods.transformer.embeddings.store import EmbeddingStore
from tmcli.methods.transformer.finetuning import defaults
from tmcli.methods.transformer.finetuning.finetune import Finetune
from tmcli.methods.transformer.setup import open_for_training
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.task_adapters.texts import TextAdapter
from tmcli.progress import Stopwatch, log, summed_shares

# The names of a few classes are repeated, until an epoch has this many or each comes four times.
_NAMES_PER_EPOCH = 24
_MAX_NAME_REPEATS = 4


class _CosineAdapter(TextAdapter):
    """This task adapter computes training logits with a separate head on a text's embedding."""

    def __init__(self, head: Head, features: EncoderFeatures) -> None:
        self._head = head
        self._features = features

    def logits(self, runner: Runner, batch: Sequence[Encoded]) -> Tensor:
        embeddings = torch.nn.functional.normalize(self._features.pooled_states(runner, batch))
        with torch.autocast(embeddings.device.type, enabled=False):
            return self._head(embeddings, [1] * len(batch))


class FewShot(Finetune):
    """The `fewshot` method fine-tunes an encoder on a few examples and on the classes' names.

    The names are used only if the examples show that they mean something.
    """

    def open_model(self, pretrained: Pretrained) -> tuple[EncoderWithHead, _CosineAdapter]:
        job = self.job
        if job.settings.keep_layers:
            pretrained.keep_layers(job.settings.keep_layers)
        encoder, _ = open_for_training(pretrained, AutoModel, job)
        encoder, features = open_embedder(encoder, pretrained, LOGIT_ADAPTERS["text"], job.settings)
        self.resolved |= {"prefix": encoder.options.prefix, "pooling": features.pooling}
        with Stopwatch() as watch, summed_shares(warn=False):
            cache = FeatureCache(encoder, features, EmbeddingStore.shared())
            sample = ClassSample.of(job, cache)
            names = self._name_vectors(cache, sample)
        self._embedding_seconds = watch.seconds
        self._uses_names = names is not None
        vectors = class_vectors.from_examples(sample.embeddings, sample.members, names)
        scale = class_vectors.logit_scale(len(job.labels))
        self._head = Head.cosine(sample.embeddings.mean(axis=0), vectors, scale)
        self._head.to(encoder.runner.model.device)
        uncached = FeatureCache(encoder, features)
        model = EncoderWithHead(job.task, job.decision_rule, uncached, self._head)
        return model, _CosineAdapter(self._head, features)

    def _name_vectors(self, cache: FeatureCache, sample: ClassSample) -> np.ndarray | None:
        """Return the centred embeddings of the class names, or None if the names are of no use."""
        job = self.job
        texts = class_texts(job.labels, job.descriptions)
        if len(texts) < 2:
            log.info(
                "Names    The class names are codes, so they are not used. --classes can describe "
                "them."
            )
            return None
        embeddings = cache.text_embeddings(job.task.prepare_all(texts.values()))
        is_named = np.array([label in texts for label in job.labels])
        names = class_vectors.centred_names(embeddings, is_named)
        # A class that has no example must be learnt from its name, however weak the names are.
        is_needed = not job.label_counts.all()
        if is_needed or class_vectors.names_fit_examples(sample.embeddings, sample.members, names):
            log.info(f"Names    The model also learns from the names of {len(texts):,} classes.")
            return names
        log.info("Names    The class names are not used, because they do not match the examples.")
        return None

    def extra_examples(self) -> list[Example]:
        """Return training examples that consist of a class's name and description."""
        if not self._uses_names:
            return []
        task = self.job.task
        texts = class_texts(self.job.labels, self.job.descriptions)
        examples: list[Example] = []
        for label, text in texts.items():
            if task.spec.has_one_label:
                examples.append(LabelledText(task.prepare(text), label))
            else:
                examples.append(MultiLabelledText(task.prepare(text), (label,)))
        return examples * min(math.ceil(_NAMES_PER_EPOCH / len(texts)), _MAX_NAME_REPEATS)

    def start_head(self) -> None:
        """Set the head's biases. Its vectors were set when the model was opened."""
        start_at_priors(self._head.output, self.job)
        Stopwatch.add(self._embedding_seconds)
        self.facts["uses_class_names"] = self._uses_names

    def head_learning_rate(self, encoder_rate: float) -> float:
        return defaults.fast_head_learning_rate(encoder_rate)

    @contextmanager
    def trainable(self) -> Iterator[None]:
        # Few examples cover few tokens. Moving those would set them apart from their synonyms.
        self.network.get_input_embeddings().requires_grad_(False)
        with super().trainable():
            yield
