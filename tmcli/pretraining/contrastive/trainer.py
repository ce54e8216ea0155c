"""This module adapts a sentence encoder to a corpus by the contrastive loss alone.

Such an encoder has no trained head for masked words, and a new one would harm it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from tmcli.data.corpus.load import Corpus
from tmcli.engine import loop
from tmcli.engine.devices import accelerator_for, pick_device, place
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.hf.hub import has_file, source_of
from tmcli.engine.hf.loading import Pretrained, save_pretrained, set_dropout
from tmcli.engine.hf.sentence_encoders import EmbeddingSteps
from tmcli.engine.optimiser import decay_groups, warm_up_and_decay
from tmcli.engine.plan import Length, Plan
from tmcli.errors import InputError
from tmcli.pretraining.base import Trained
from tmcli.pretraining.contrastive.crops import (
    CropBatches,
    Cropper,
    contrastive_loss,
    crop_accuracy,
)
from tmcli.pretraining.masked_lm.passages import Passages
from tmcli.pretraining.transformer_embeddings import text_embeddings
from tmcli.progress import log, track
from tmcli.settings.pretraining import PretrainSettings

_PASSAGE_TOKENS = 128
_BATCH_SIZE = 64
# The encoder is already trained, so the learning rate is as low as in fine-tuning.
_LEARNING_RATE = 2e-5
# A lower temperature would push apart texts of one class, which are among the negatives.
_TEMPERATURE = 0.2
_WARM_UP = 0.1


def lacks_mlm_head(name: str, trusted: bool) -> bool:
    """Return whether a model has no usable head for masked language modelling (MLM).

    A sentence-transformers model, which has `modules.json`, counts as having none. Its
    configuration may still name the class of the masked language model that it started from.
    """
    classes = Pretrained.open(name, trusted).config.architectures or ()
    has_head = any(one.endswith(("ForMaskedLM", "ForPreTraining")) for one in classes)
    return not has_head or has_file(source_of(name), "modules.json")


@dataclass(frozen=True)
class _Encoder:
    """An `_Encoder` is a transformer without a head, and its tokenizer."""

    model: Any
    tokenizer: Any

    def save(self, folder: Path) -> None:
        save_pretrained(self.model, self.tokenizer, folder)


class ContrastiveTrainer:
    """This trainer continues the training of the encoder that `--model` names."""

    def __init__(
        self, corpus: Corpus, settings: PretrainSettings, scratch: Path | None = None
    ) -> None:
        if settings.batch_size == 1:
            raise InputError(
                "--contrastive takes its negative examples from the batch, so a batch of one "
                "teaches nothing. Raise --batch-size."
            )
        device = pick_device(settings)
        accelerator_for(device)
        torch.manual_seed(settings.seed)
        pretrained = Pretrained.open(str(settings.model), settings.trust_remote_code)
        tokenizer = pretrained.tokenizer
        steps = EmbeddingSteps.of(pretrained)
        has_other_steps = steps.dense or steps.unsupported or steps.lowercases
        is_bert_like = None not in (tokenizer.cls_token, tokenizer.sep_token)
        if steps.pooling != "mean" or has_other_steps or not is_bert_like:
            raise InputError(
                "--contrastive adapts a BERT-like encoder whose embedding is the mean of its "
                f"hidden states, and {settings.model} embeds differently. Give another --model."
            )
        model = place(pretrained.weights(AutoModel, device)[0], settings)
        set_dropout(model, settings.dropout or 0.0)
        self.model = _Encoder(model, tokenizer)
        self._runner = runner_for(model, tokenizer)
        self._prefix = steps.prefix
        # The halves of one short sentence share little meaning, and matching them harms an encoder.
        self._cropper = Cropper(tokenizer, steps.prefix, overlap_short=True)
        max_length = pretrained.max_length(settings.max_length or steps.max_length)
        tokenizer.model_max_length = max_length
        with track("Preparing"):
            train, self._held_out = (
                Passages(corpus, held_out, tokenizer, _PASSAGE_TOKENS, scratch)
                for held_out in (False, True)
            )
        batch_size = settings.batch_size or _BATCH_SIZE
        batches = CropBatches(train, self._cropper, batch_size, settings.seed)
        learning_rate = settings.lr or _LEARNING_RATE
        default_steps = None if settings.max_time else batches.per_epoch
        self._plan = Plan(
            network=model,
            loss=lambda part, batch: contrastive_loss(self._runner, part[0], _TEMPERATURE),
            batches=batches,
            groups=decay_groups(model, learning_rate, warm_up_and_decay(_WARM_UP)),
            length=Length.of(settings, batches.per_epoch, default_steps),
            seed=settings.seed,
            checkpoint_seconds=settings.checkpoint_seconds,
        )
        self.resolved: dict[str, Any] = {
            "device": device.type,
            "max_length": max_length,
            "prefix": steps.prefix,
            "batch_size": batch_size,
            "steps": self._plan.length.steps,
            "lr": learning_rate,
            "dropout": settings.dropout or 0.0,
            "no_nsp": True,
            "preset": None,
            "init": None,
        }
        log.info("Task     pretraining: contrastive crops. This model has no head for masked words")
        log.info(f"Splits   train {len(train):,} passages, held out {len(self._held_out):,}")

    def expected_seconds(self) -> float:
        return loop.expected_seconds(self._plan)

    def fit(self, checkpoint: Path | None) -> Trained:
        state = loop.train(replace(self._plan, checkpoint=checkpoint))
        count = {"trainable_parameters": self.model.model.num_parameters()}
        return Trained(state.seconds, state.history, state.summary() | count)

    def score(self) -> dict[str, Any]:
        accuracy = crop_accuracy(self._runner, self._cropper, self._held_out)
        return {"n": len(self._held_out), "crop_accuracy": accuracy}

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        prefixed = [(self._prefix or "") + text for text in texts]
        max_length = self.resolved["max_length"]
        return text_embeddings(self._runner, self.model.tokenizer, prefixed, max_length)
