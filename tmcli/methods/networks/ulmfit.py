"""This module fine-tunes a pretrained AWD-LSTM as a classifier, by the ULMFiT method.

The method is from Howard and Ruder (2018). It combines layer-wise learning rate decay, gradual
unfreezing and a slanted triangular schedule.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.batch_inference import infer
from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import place
from tmcli.engine.optimiser import ParameterGroup, decay_groups, layered_groups, schedule_named
from tmcli.engine.pooling import pooled
from tmcli.errors import InputError
from tmcli.methods.base import Job, StoredModel
from tmcli.methods.networks.base import EncodedWords, Network, NetworkMethod, NetworkModel
from tmcli.pretraining.causal_lm.networks import WEIGHTS_FILE, AwdLstm
from tmcli.pretraining.causal_lm.vocabulary import UNKNOWN, Vocabulary, preceding
from tmcli.progress import log
from tmcli.runs.record import is_run, read_run, report_damaged_run
from tmcli.settings.methods import UlmfitSettings
from tmcli.settings.pretraining import DEFAULT_VOCAB_WORDS
from tmcli.settings.tasks import PRETRAINING

_KIND = "awd-lstm"
_POOLINGS = ("last", "max", "mean")
# Each layer's learning rate is that of the layer above divided by 2.6, as in the paper.
_LAYER_DECAY = 1 / 2.6
_LEARNING_RATE = 5e-3
_DROPOUT = 0.4
# The learning rate warms up over this share of the training.
_WARM_UP = 0.1
_EPOCHS = 4
# A small data set gets extra epochs to reach this many steps, up to the limit on epochs.
_MIN_STEPS = 150
_MAX_EPOCHS = 20
# The features' mean and scale are estimated from about this many training texts.
_SAMPLE_TEXTS = 1000
# The vocabulary is extended if a larger share of the training text than this is unknown.
_MAX_UNKNOWN_SHARE = 0.15


class Classifier(Network):
    """`Classifier` is ULMFiT's network: a linear head on the pooled states of an AWD-LSTM.

    The pooled features are standardised with statistics that are computed once, because batch
    normalisation would make a text's loss depend on its batch.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, vocabulary: Vocabulary, preset: str, labels: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.body = AwdLstm(len(vocabulary), preset)
        self.body.bias.requires_grad_(False)
        width = len(_POOLINGS) * self.body.words.embedding_dim
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.output = nn.Linear(width, labels)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def encode(self, item: str) -> EncodedWords:
        return EncodedWords(preceding(self.vocabulary.encode(item)))

    def extend_vocabulary(self, texts: Sequence[str]) -> None:
        """Add words from `texts` to the vocabulary if over 15% of the texts' tokens are not in it.

        Otherwise add nothing, because the pretrained unknown-word embedding then represents the
        missing words better than untrained embeddings would.
        """
        ids = np.concatenate([self.vocabulary.encode(text) for text in texts])
        unknown_share = (ids == UNKNOWN).mean()
        if unknown_share <= _MAX_UNKNOWN_SHARE:
            return
        old_size = len(self.vocabulary)
        std = self.body.words.weight.detach().std()
        self.vocabulary = self.vocabulary.extended(texts, DEFAULT_VOCAB_WORDS, public=False)
        self.body.add_words(np.zeros(len(self.vocabulary)))
        self.body.bias.requires_grad_(False)
        # Embeddings learn slowly or not at all here, so the new ones must start out distinct.
        new_rows = self.body.words.weight.detach()[old_size:]
        new_rows += std * torch.randn_like(new_rows)
        log.info(
            f"Words    {unknown_share:.0%} of the training text is unknown to the language model, "
            f"so {len(new_rows):,} words are added"
        )

    def features(self, batch: Sequence[EncodedWords]) -> Tensor:
        """Return one row per text: its last, max-pooled and mean-pooled states, concatenated."""
        rows = torch.cat(self.body.states([item.ids for item in batch])).float()
        sizes = [len(item) for item in batch]
        return torch.cat([pooled(rows, sizes, pooling) for pooling in _POOLINGS], dim=1)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows = (self.features(batch) - self.centre) * self.scale
        return self.output(nn.functional.dropout(rows, self.body.dropout, self.training))

    def standardise(self, items: Sequence[EncodedWords]) -> None:
        """Estimate the mean and scale that standardise the pooled features, from sample texts."""
        outputs = infer(self, items, lambda batch: self.features(batch).unbind(), "Encoding")
        rows = torch.from_numpy(np.stack([row for _, row in outputs]))
        stds = rows.std(dim=0, correction=0)
        self.centre.copy_(rows.mean(dim=0))
        self.scale.copy_(1 / ((stds + 0.1 * stds.mean() + 1e-6) * math.sqrt(len(stds))))

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        save_weights(self, folder / WEIGHTS_FILE)


class Ulmfit(NetworkMethod):
    """The `ulmfit` method fine-tunes a pretrained AWD-LSTM language model to classify texts."""

    job: Job[UlmfitSettings]
    network: Classifier

    def __init__(self, job: Job[UlmfitSettings]) -> None:
        super().__init__(job)
        self.network.standardise(self.items[:: max(1, len(self.items) // _SAMPLE_TEXTS)])

    def build(self) -> Classifier:
        job = self.job
        settings = job.settings
        folder = Path(settings.model or "").expanduser()
        run = read_run(folder) if settings.model and is_run(folder) else None
        if not run or run.encoder_kind != _KIND:
            raise InputError("ulmfit needs a --model from `tmcli pretrain --arch awd-lstm`.")
        with report_damaged_run(folder):
            network = Classifier(
                Vocabulary.inherit(folder), run.settings["preset"], len(job.labels)
            )
            if run.task != PRETRAINING:
                network.body = _load_classifier(folder, len(run.labels)).body
            else:
                load_weights(network.body, folder / WEIGHTS_FILE)
        network.extend_vocabulary([example.text for example in job.train])
        levels = _parameters_by_layer(network)
        if (settings.freeze_layers or 0) >= len(levels) - 1:
            raise InputError(
                f"--freeze-layers is {settings.freeze_layers}, and this model has "
                f"{len(levels) - 1} layers. Lower it, or train only a head with --freeze."
            )
        frozen_levels = []
        if settings.freeze:
            frozen_levels = levels
        elif settings.freeze_layers is not None:
            frozen_levels = levels[: settings.freeze_layers + 1]
        for level in frozen_levels:
            for parameter in level:
                parameter.requires_grad_(False)
        network.body.dropout = _DROPOUT if settings.dropout is None else settings.dropout
        self.resolved |= {
            "model": settings.model,
            "preset": run.settings["preset"],
            "lr": settings.lr or _LEARNING_RATE,
            "dropout": network.body.dropout,
            "schedule": settings.schedule or "slanted",
            "gradual": settings.gradual is not False,
            "layer_decay": settings.layer_decay or _LAYER_DECAY,
        }
        return network

    def origin(self) -> tuple[str, str | None]:
        return _KIND, self.job.settings.model

    def default_batch_size(self) -> int:
        return 16 if len(self.items) < 2000 else 32

    def default_steps(self, per_epoch: int) -> int:
        return per_epoch * max(_EPOCHS, min(math.ceil(_MIN_STEPS / per_epoch), _MAX_EPOCHS))

    def groups(self) -> list[ParameterGroup]:
        network = self.network
        resolved = self.resolved
        learning_rate = resolved["lr"]
        decay = resolved["layer_decay"]
        schedule = schedule_named(resolved["schedule"], _WARM_UP)
        body = layered_groups(
            network,
            _parameters_by_layer(network),
            learning_rate * decay,
            decay,
            resolved["gradual"],
            schedule,
        )
        return body + decay_groups(network.output, learning_rate, schedule)

    @staticmethod
    def load(stored: StoredModel) -> NetworkModel:
        rule = stored.decision_rule
        settings = stored.settings
        network = place(_load_classifier(Path(stored.folder), len(rule.labels)), settings)
        return NetworkModel(stored.task, rule, network, settings.max_length, _KIND)


def _load_classifier(folder: Path, labels: int) -> Classifier:
    network = Classifier(Vocabulary.load(folder), read_run(folder).settings["preset"], labels)
    return load_weights(network, folder / WEIGHTS_FILE)


def _parameters_by_layer(network: Classifier) -> list[list[nn.Parameter]]:
    """Return the language model's parameters by depth: the embeddings, then each LSTM layer."""
    return [list(part.parameters()) for part in (network.body.words, *network.body.layers)]
