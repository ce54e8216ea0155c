"""ULMFiT's classifier (Howard and Ruder, 2018), on a pretrained AWD-LSTM."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.checkpoints import load_weights, save_weights
from tmcli.engine.devices import pick_device
from tmcli.engine.inference import infer
from tmcli.engine.optimiser import ParameterGroup, decay_groups, layered_groups, schedule_named
from tmcli.engine.pooling import pooled
from tmcli.errors import InputError
from tmcli.methods.base import Job, StoredModel
from tmcli.methods.networks.base import EncodedWords, Network, NetworkMethod, NetworkModel
from tmcli.pretraining.causal_lm.networks import WEIGHTS_FILE, AwdLstm
from tmcli.pretraining.causal_lm.vocabulary import UNKNOWN, Vocabulary, preceding
from tmcli.progress import log
from tmcli.runs.record import damage_named, is_run, read_run
from tmcli.settings.methods import UlmfitSettings
from tmcli.settings.pretraining import WORDS
from tmcli.settings.tasks import PRETRAINING

_KIND = "awd-lstm"
_POOLINGS = ("last", "max", "mean")
_LAYER_DECAY, _RATE, _DROPOUT, _WARM_UP = 1 / 2.6, 5e-3, 0.4, 0.1
_EPOCHS, _FEWEST_STEPS, _MOST_EPOCHS = 4, 150, 20
_TEXTS_TO_JUDGE, _MOST_UNKNOWN = 1000, 0.15


class Classifier(Network):
    """The features are standardised once. Batch norm would tie a text's loss to its batch."""

    centre: Tensor
    scale: Tensor

    def __init__(self, vocabulary: Vocabulary, preset: str, labels: int) -> None:
        super().__init__()
        self.vocabulary, self.body = vocabulary, AwdLstm(len(vocabulary), preset)
        self.body.bias.requires_grad_(False)
        width = len(_POOLINGS) * self.body.words.embedding_dim
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.output = nn.Linear(width, labels)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def encode(self, item: str) -> EncodedWords:
        return EncodedWords(preceding(self.vocabulary.encode(item)))

    def learn_words(self, texts: Sequence[str]) -> None:
        """Add the words of texts that the language model can hardly read, such as emoji.

        Where few are unknown, its trained embedding for an unknown word serves better.
        """
        unknown = (np.concatenate([*map(self.vocabulary.encode, texts)]) == UNKNOWN).mean()
        if unknown <= _MOST_UNKNOWN:
            return
        known, spread = len(self.vocabulary), self.body.words.weight.detach().std()
        self.vocabulary = self.vocabulary.extended(texts, WORDS, public=False)
        self.body.add_words(np.zeros(len(self.vocabulary)))
        self.body.bias.requires_grad_(False)
        # Embeddings learn slowly or not at all here, so the new ones must differ from the start.
        new = self.body.words.weight.detach()[known:]
        new += spread * torch.randn_like(new)
        log.info(
            f"Words    {unknown:.0%} of the training text is unknown to the language model, so "
            f"{len(new):,} words are added"
        )

    def features(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows = torch.cat(self.body.states([item.ids for item in batch])).float()
        return torch.cat([pooled(rows, [*map(len, batch)], how) for how in _POOLINGS], dim=1)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows = (self.features(batch) - self.centre) * self.scale
        return self.output(nn.functional.dropout(rows, self.body.dropout, self.training))

    def standardise(self, items: Sequence[EncodedWords]) -> None:
        found = infer(self, items, lambda batch: self.features(batch).unbind(), "Encoding")
        rows = torch.from_numpy(np.stack([row for _, row in found]))
        spreads = rows.std(dim=0, correction=0)
        self.centre.copy_(rows.mean(dim=0))
        self.scale.copy_(1 / ((spreads + 0.1 * spreads.mean() + 1e-6) * math.sqrt(len(spreads))))

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        save_weights(self, folder / WEIGHTS_FILE)


class Ulmfit(NetworkMethod):
    job: Job[UlmfitSettings]
    network: Classifier

    def __init__(self, job: Job[UlmfitSettings]) -> None:
        super().__init__(job)
        self.network.standardise(self.items[:: max(1, len(self.items) // _TEXTS_TO_JUDGE)])

    def build(self) -> Classifier:
        job, settings = self.job, self.job.settings
        folder = Path(settings.model or "").expanduser()
        run = read_run(folder) if settings.model and is_run(folder) else None
        if not run or run.encoder_kind != _KIND:
            raise InputError("ulmfit needs a --model from `tmcli pretrain --arch awd-lstm`.")
        with damage_named(folder):
            network = Classifier(
                Vocabulary.inherit(folder), run.settings["preset"], len(job.labels)
            )
            if run.task != PRETRAINING:
                network.body = _stored(folder, len(run.labels)).body
            else:
                load_weights(network.body, folder / WEIGHTS_FILE)
        network.learn_words([example.text for example in job.train])
        levels = _levels(network)
        if (settings.freeze_layers or 0) >= len(levels) - 1:
            raise InputError(
                f"--freeze-layers is {settings.freeze_layers}, and this model has "
                f"{len(levels) - 1}. Lower it, or train only a head with --freeze."
            )
        lowest = -1 if settings.freeze_layers is None else settings.freeze_layers
        for level in levels if settings.freeze else levels[: lowest + 1]:
            for parameter in level:
                parameter.requires_grad_(False)
        network.body.dropout = _DROPOUT if settings.dropout is None else settings.dropout
        self.resolved |= {
            "model": settings.model,
            "preset": run.settings["preset"],
            "lr": settings.lr or _RATE,
            "dropout": network.body.dropout,
            "schedule": settings.schedule or "slanted",
            "gradual": settings.gradual is not False,
            "layer_decay": settings.layer_decay or _LAYER_DECAY,
        }
        return network

    def origin(self) -> tuple[str, str | None]:
        return _KIND, self.job.settings.model

    def usual_batch_size(self) -> int:
        return 16 if len(self.items) < 2000 else 32

    def usual_steps(self, per_epoch: int) -> int:
        return per_epoch * max(_EPOCHS, min(math.ceil(_FEWEST_STEPS / per_epoch), _MOST_EPOCHS))

    def groups(self) -> list[ParameterGroup]:
        network, resolved = self.network, self.resolved
        rate, decay = resolved["lr"], resolved["layer_decay"]
        schedule = schedule_named(resolved["schedule"], _WARM_UP)
        body = layered_groups(
            network, _levels(network), rate * decay, decay, resolved["gradual"], schedule
        )
        return body + decay_groups(network.output, rate, schedule)

    @staticmethod
    def load(stored: StoredModel) -> NetworkModel:
        rule, settings = stored.decision_rule, stored.settings
        network = _stored(Path(stored.folder), len(rule.labels)).to(pick_device(settings))
        return NetworkModel(stored.task, rule, network, settings.max_length, _KIND)


def _stored(folder: Path, labels: int) -> Classifier:
    network = Classifier(Vocabulary.load(folder), read_run(folder).settings["preset"], labels)
    return load_weights(network, folder / WEIGHTS_FILE)


def _levels(network: Classifier) -> list[list[nn.Parameter]]:
    return [[*part.parameters()] for part in (network.body.words, *network.body.layers)]
