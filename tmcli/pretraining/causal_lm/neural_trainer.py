"""This module trains a neural causal language model: the feedforward model or the AWD-LSTM."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from tmcli.data.corpus.load import Corpus
from tmcli.engine import loop
from tmcli.engine.devices import accelerator_for, pick_device, place
from tmcli.engine.optimiser import decay_groups, warm_up_and_decay
from tmcli.engine.plan import Length, Plan
from tmcli.pretraining.base import Trained, default_step_count
from tmcli.pretraining.causal_lm.model import LanguageModel
from tmcli.pretraining.causal_lm.networks import (
    load_network,
    new_network,
    unigram_log_probabilities,
)
from tmcli.pretraining.causal_lm.sampled_softmax import Windows, window_loss
from tmcli.pretraining.causal_lm.trainer import CausalLmTrainer
from tmcli.progress import log
from tmcli.runs.record import read_run, report_damaged_run
from tmcli.settings.pretraining import PretrainSettings

_WINDOW = 64
_BATCH_SIZE = 32
_WARM_UP = 0.03
_BETAS = (0.9, 0.99)
_LEARNING_RATES = {"tiny": 1e-2, "mini": 6e-3, "small": 4e-3, "base": 2e-3}
_DROPOUT = {"tiny": 0.1, "mini": 0.15, "small": 0.3, "base": 0.5}
_WORDS_AT_ONCE = 2**22


class NeuralLmTrainer(CausalLmTrainer):
    """This trainer fits a feedforward or AWD-LSTM language model with a sampled softmax.

    It starts from random weights, or from the trained model that `--model` names.
    """

    def __init__(
        self, corpus: Corpus, settings: PretrainSettings, scratch: Path | None = None
    ) -> None:
        device = pick_device(settings)
        accelerator_for(device)
        super().__init__(corpus, settings, scratch)
        torch.manual_seed(settings.seed)
        blocks = np.array_split(self.stream, 1 + len(self.stream) // _WORDS_AT_ONCE)
        counts = np.sum(
            [np.bincount(ids, minlength=len(self.vocabulary)) for ids in blocks], axis=0
        )
        if settings.model:
            folder = Path(settings.model).expanduser()
            with report_damaged_run(folder):
                architecture = read_run(folder).settings
                network = load_network(folder, architecture, self.inherited_size)
            network.add_words(counts)
        else:
            architecture = vars(settings)
            network = new_network(architecture, len(self.vocabulary))
            network.bias.detach().copy_(unigram_log_probabilities(counts))
        preset = architecture["preset"]
        network.dropout = _DROPOUT[preset] if settings.dropout is None else settings.dropout
        self.model = LanguageModel(self.vocabulary, place(network, settings))
        window = settings.max_length or _WINDOW
        batch_size = settings.batch_size or _BATCH_SIZE
        batches = Windows(
            self.stream, counts, window, network.context_words, batch_size, settings.seed
        )
        learning_rate = settings.lr or _LEARNING_RATES[preset]
        self.plan = Plan(
            network=network,
            loss=partial(window_loss, network),
            batches=batches,
            groups=decay_groups(network, learning_rate, warm_up_and_decay(_WARM_UP), betas=_BETAS),
            length=Length.of(
                settings, batches.per_epoch, default_step_count(settings, batches.per_epoch)
            ),
            seed=settings.seed,
            pass_tokens=settings.pass_tokens,
            checkpoint_seconds=settings.checkpoint_seconds,
        )
        self.resolved |= {
            "preset": preset,
            "order": architecture["order"],
            "device": device.type,
            "max_length": window,
            "batch_size": batch_size,
            "steps": self.plan.length.steps,
            "lr": learning_rate,
            "dropout": network.dropout,
        }
        log.info(
            f"Model    {settings.arch}, {preset}: {network.parameter_count() / 1e6:.1f} M "
            f"parameters, on {device.type}"
        )

    def expected_seconds(self) -> float:
        return loop.expected_seconds(self.plan)

    def fit(self, checkpoint: Path | None) -> Trained:
        state = loop.train(replace(self.plan, checkpoint=checkpoint))
        return Trained(state.seconds, state.history, state.summary() | self.model.facts())
