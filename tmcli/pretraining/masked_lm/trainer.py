"""This module pretrains a masked language model, from scratch or from a pretrained model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.data.corpus.load import Corpus
from tmcli.engine import loop
from tmcli.engine.batches import Batches, JoinedBatches
from tmcli.engine.devices import accelerator_for, pick_device, place
from tmcli.engine.hf.encoders import tokens_per_pass
from tmcli.engine.hf.loading import load_tokenizer, set_dropout
from tmcli.engine.optimiser import decay_groups, warm_up_and_decay
from tmcli.engine.plan import Length, Plan
from tmcli.engine.precision import precision_of
from tmcli.errors import InputError
from tmcli.pretraining.base import Trained, default_step_count
from tmcli.pretraining.contrastive.crops import (
    CropBatches,
    CropPairs,
    Cropper,
    contrastive_loss,
    crop_accuracy,
)
from tmcli.pretraining.masked_lm.initialisation import new_bert, start_from_corpus
from tmcli.pretraining.masked_lm.masking import MaskedBatches, MaskedExample
from tmcli.pretraining.masked_lm.model import MaskedModel, warn_of_new_head
from tmcli.pretraining.masked_lm.passages import Passages
from tmcli.pretraining.transformer_embeddings import text_embeddings
from tmcli.pretraining.wordpiece import train_wordpiece
from tmcli.progress import log, track
from tmcli.runs.integrity import check_if_run
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.pretraining import PretrainSettings

_MAX_LENGTH = 128
_BATCH_SIZE = 32
_LEARNING_RATES = {"tiny": 2e-3, "mini": 1e-3, "small": 5e-4, "base": 2e-4}
_CONTINUED_LEARNING_RATE = 1e-4
_WARM_UP = 0.06
_BETAS = (0.9, 0.98)
# The crops add to each step's work, so --contrastive takes fewer passages and makes more steps.
_CONTRASTIVE_BATCH_SIZE = 16
# With --contrastive, a step has this many pairs of crops for each passage with masked words.
_CROP_PAIRS_PER_PASSAGE = 4
# The temperature is high, so that the embeddings keep topics and do not tell every document apart.
_CROP_TEMPERATURE = 0.35


class MaskedLmTrainer:
    """This trainer pretrains a masked language model on a corpus.

    It builds a new BERT, or continues pretraining the model that `--model` names.
    """

    def __init__(
        self, corpus: Corpus, settings: PretrainSettings, scratch: Path | None = None
    ) -> None:
        self.settings = settings
        device = pick_device(settings)
        accelerator_for(device)
        torch.manual_seed(settings.seed)
        with track("Preparing") as show:
            show(0.0, "vocabulary")
            self.model = (
                _pretrained_model(settings) if settings.model else _new_model(corpus, settings)
            )
            show(0.3, "tokenising")
            self.train, self.held_out = (
                Passages(corpus, held_out, self.model.tokenizer, self.model.max_length, scratch)
                for held_out in (False, True)
            )
            if not settings.model and settings.init == "corpus":
                show(0.8, "word statistics")
                start_from_corpus(self.model.model, self.train)
        model = place(self.model.model, settings)
        set_dropout(model, settings.dropout or 0.0)
        default_batch_size = _CONTRASTIVE_BATCH_SIZE if settings.contrastive else _BATCH_SIZE
        batch_size = settings.batch_size or default_batch_size
        recipe = self.model.recipe(settings.mask_rate)
        self.batches: Batches = MaskedBatches(self.train, recipe, batch_size, settings.seed)
        if settings.contrastive:
            pairs = _CROP_PAIRS_PER_PASSAGE * batch_size
            crops = CropBatches(self.train, Cropper(self.model.tokenizer), pairs, settings.seed)
            self.batches = JoinedBatches([self.batches, crops])
        steps = default_step_count(settings, self.batches.per_epoch)
        self.length = Length.of(settings, self.batches.per_epoch, steps)
        default_learning_rate = (
            _CONTINUED_LEARNING_RATE if settings.model else _LEARNING_RATES[settings.preset]
        )
        self.resolved: dict[str, Any] = {
            "device": device.type,
            "max_length": self.model.max_length,
            "vocab_size": len(self.model.tokenizer),
            "cased": _is_cased(self.model.tokenizer),
            "no_nsp": not self.model.paired,
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or default_learning_rate,
            "dropout": settings.dropout or 0.0,
            "pass_tokens": settings.pass_tokens or tokens_per_pass(model),
        }
        if settings.model:
            self.resolved |= {"preset": None, "init": None}
        objectives = "masked words and next sentences" if self.model.paired else "masked words"
        if settings.contrastive:
            objectives += ", with contrastive crops"
        log.info(f"Task     pretraining: {objectives}")
        log.info(f"Splits   train {len(self.train):,} passages, held out {len(self.held_out):,}")
        log.info(
            f"Model    {model.config.model_type}, {model.config.num_hidden_layers} layers of width "
            f"{model.config.hidden_size}, {len(self.model.tokenizer):,} tokens: "
            f"{model.num_parameters() / 1e6:.1f} M parameters, on {device.type} in "
            f"{precision_of(model)}"
        )

    def expected_seconds(self) -> float:
        return loop.expected_seconds(self.plan())

    def fit(self, checkpoint: Path | None) -> Trained:
        state = loop.train(replace(self.plan(), checkpoint=checkpoint))
        count = {"trainable_parameters": self.model.model.num_parameters()}
        return Trained(state.seconds, state.history, state.summary() | self.model.facts() | count)

    def score(self) -> dict[str, Any]:
        scores = self.model.score(self.held_out)
        if self.settings.contrastive:
            cropper = Cropper(self.model.tokenizer)
            scores["crop_accuracy"] = crop_accuracy(self.model.runner, cropper, self.held_out)
        return scores

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        model = self.model
        return text_embeddings(model.runner, model.tokenizer, texts, model.max_length)

    def _loss(self, part: Sequence[Any], batch: Sequence[Any]) -> Tensor:
        """Return a micro-batch's share of the masked words' loss, plus the loss of any crops."""
        losses = [
            contrastive_loss(self.model.runner, item, _CROP_TEMPERATURE)
            for item in part
            if isinstance(item, CropPairs)
        ]
        if masked := [item for item in part if isinstance(item, MaskedExample)]:
            all_masked = [item for item in batch if isinstance(item, MaskedExample)]
            losses.append(self.model.loss(masked, all_masked))
        return torch.stack(losses).sum()

    def plan(self) -> Plan:
        """Return the network, loss, batches and optimiser settings as a training `Plan`.

        The caller sets the plan's checkpoint path.
        """
        schedule = warm_up_and_decay(_WARM_UP)
        return Plan(
            network=self.model.model,
            loss=self._loss,
            batches=self.batches,
            groups=decay_groups(self.model.model, self.resolved["lr"], schedule, betas=_BETAS),
            length=self.length,
            seed=self.settings.seed,
            pass_tokens=self.resolved["pass_tokens"],
            checkpoint_seconds=self.settings.checkpoint_seconds,
        )


def _is_cased(tokenizer: Any) -> bool:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer is None or "A" in normalizer.normalize_str("A")


def _new_model(corpus: Corpus, settings: PretrainSettings) -> MaskedModel:
    """Build an untrained BERT, with the `--vocab` tokenizer or one trained on the corpus."""
    if settings.vocab:
        check_if_run(Path(settings.vocab).expanduser())
        tokenizer = load_tokenizer(settings.vocab)
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id):
            raise InputError(f"{settings.vocab} lacks BERT's special tokens. Use `tmcli vocab`.")
    else:
        documents = partial(corpus.documents, held_out=False)
        tokenizer = train_wordpiece(
            documents, settings.vocab_size, settings.cased, settings.public_corpus
        )
    max_length = settings.max_length or _MAX_LENGTH
    return MaskedModel(
        new_bert(settings.preset, tokenizer, max_length), tokenizer, max_length, not settings.no_nsp
    )


def _pretrained_model(settings: PretrainSettings) -> MaskedModel:
    """Load the model that `--model` names, for continued pretraining."""
    bert, new_keys = MaskedModel.load(
        str(settings.model), LoadSettings.of(settings), paired=not settings.no_nsp
    )
    warn_of_new_head(str(settings.model), new_keys)
    return bert
