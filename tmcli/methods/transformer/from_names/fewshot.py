"""This module implements `fewshot`, which fine-tunes an encoder under a cosine classifier.

Each class has a vector, which starts at the mean embedding of the class's examples and of its name.
Training then draws the examples towards their class's vector. Nothing starts at random, so a few
steps are enough for any number of classes.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel

from tmcli.data.examples import Example, LabelledText, MultiLabelledText
from tmcli.data.splits.sampling import stratified_sample
from tmcli.engine.hf.encoders import Runner
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.sequences import Encoded
from tmcli.methods.class_names import class_texts
from tmcli.methods.losses import start_at_priors
from tmcli.methods.transformer import defaults
from tmcli.methods.transformer.embeddings import class_vectors
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import EncoderFeatures, open_embedder
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.embeddings.model import EncoderWithHead
from tmcli.methods.transformer.embeddings.store import EmbeddingStore
from tmcli.methods.transformer.finetune import Finetune
from tmcli.methods.transformer.setup import open_for_training
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.task_adapters.texts import TextAdapter
from tmcli.progress import Stopwatch, log, summed_shares

# The names of a few classes are repeated, until an epoch has this many or each comes four times.
_NAMES_PER_EPOCH = 24
_MAX_NAME_REPEATS = 4
# The first class vectors are computed from this many examples for each class, on average.
_EXAMPLES_PER_CLASS = 64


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
            head = self._first_head(FeatureCache(encoder, features, EmbeddingStore.shared()))
        self._head_seconds = watch.seconds
        head.to(encoder.runner.model.device)
        model = EncoderWithHead(job.task, job.decision_rule, FeatureCache(encoder, features), head)
        return model, _CosineAdapter(head, features)

    def _first_head(self, cache: FeatureCache) -> Head:
        """Return the head to start from, and add the useful class names to the training data."""
        job = self.job
        size = _EXAMPLES_PER_CLASS * len(job.labels)
        sample = stratified_sample(job.train, size, job.settings.seed, cover=True)
        embeddings = cache.text_embeddings([example.text for example in sample])
        targets = [job.task.training_targets(example, job.decision_rule) for example in sample]
        members = class_vectors.memberships(targets, len(job.labels))
        texts = class_texts(job.labels, job.descriptions)
        names = None
        if len(texts) > 1:
            is_named = np.array([label in texts for label in job.labels])
            names = class_vectors.centred_names(self._embed(cache, texts), is_named)
            # A class that has no example can be learnt from its name alone, however weak that is.
            if job.label_counts.all() and not class_vectors.names_fit_examples(
                embeddings, members, names
            ):
                names = None
        self._uses_names = names is not None
        if self._uses_names:
            self.job = replace(job, train=[*job.train, *self._name_examples(texts)])
            log.info(f"Names    of {len(texts):,} classes are learnt from, beside the examples")
        else:
            log.info("Names    of the classes are not used, because they do not match the examples")
        vectors = class_vectors.from_examples(embeddings, members, names)
        scale = class_vectors.logit_scale(len(job.labels))
        head = Head.cosine(embeddings.mean(axis=0), vectors, scale)
        start_at_priors(head.output, self.job)
        return head

    def _embed(self, cache: FeatureCache, texts: dict[str, str]) -> np.ndarray:
        return cache.text_embeddings(self.job.task.prepare_all(texts.values()))

    def _name_examples(self, texts: dict[str, str]) -> list[Example]:
        """Return training examples that consist of a class's name and description."""
        task = self.job.task
        examples: list[Example] = []
        for label, text in texts.items():
            if task.spec.has_one_label:
                examples.append(LabelledText(task.prepare(text), label))
            else:
                examples.append(MultiLabelledText(task.prepare(text), (label,)))
        return examples * min(math.ceil(_NAMES_PER_EPOCH / len(texts)), _MAX_NAME_REPEATS)

    def start_head(self) -> None:
        # `open_model` has made the head already, and its time belongs to the training.
        Stopwatch.add(self._head_seconds)
        self.facts["uses_class_names"] = self._uses_names

    def head_learning_rate(self, encoder_rate: float) -> float:
        return defaults.fast_head_learning_rate(encoder_rate)

    @contextmanager
    def trainable(self) -> Iterator[None]:
        # Few examples cover few tokens. Moving those would set them apart from their synonyms.
        self.network.get_input_embeddings().requires_grad_(False)
        with super().trainable():
            yield
