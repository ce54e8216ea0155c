"""`baseline --method ffn`, `cnn` and `bilstm`."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tmcli.data.text.private_terms import private_terms
from tmcli.data.text.tokenization import CASE_FOLDINGS, fold_case
from tmcli.engine.devices import pick_device
from tmcli.engine.optimiser import ParameterGroup, decay_groups, warm_up_and_decay
from tmcli.errors import InputError
from tmcli.methods.base import Job, StoredModel, require_words
from tmcli.methods.networks import architectures
from tmcli.methods.networks.architectures import OverWords, Shape
from tmcli.methods.networks.base import NetworkMethod, NetworkModel
from tmcli.methods.networks.embeddings import Embeddings
from tmcli.methods.word_vectors import vectors_for
from tmcli.runs.record import read_run
from tmcli.settings.methods import NetworkSettings

_DIMENSION, _WARM_UP = 100, 0.03
_FEWEST_STEPS, _MOST_EPOCHS = 400, 40


@dataclass(frozen=True)
class _Recipe:
    network: type[OverWords]
    hidden: str
    dropout: float
    rate: float
    epochs: int


_RECIPES = {
    ("ffn", "text"): _Recipe(architectures.FeedForward, "256", 0.4, 3e-3, 5),
    ("cnn", "text"): _Recipe(architectures.Convolutional, "64", 0.4, 3e-3, 4),
    ("bilstm", "text"): _Recipe(architectures.AttentiveLstm, "64", 0.4, 4e-3, 4),
    ("bilstm", "words"): _Recipe(architectures.Tagger, "128", 0.5, 4e-3, 15),
}


class WordNetwork(NetworkMethod):
    job: Job[NetworkSettings]

    def build(self) -> OverWords:
        job, settings = self.job, self.job.settings
        recipe = self.recipe = _RECIPES[str(settings.method), job.task.input_shape]
        tags = job.task.spec.is_per_word
        _check_length(tags, settings.max_length)
        texts = [recipe.network.words_of(example.input, fold_case) for example in job.train]
        counts = Counter(word for words in texts for word in words)
        require_words(counts)
        private = private_terms(job.train, texts)
        if settings.vectors:
            vectors = vectors_for(settings.vectors, counts)
            embeddings = Embeddings.pretrained(counts, private, vectors, settings.freeze_vectors)
        else:
            embeddings = Embeddings.random(counts, private, settings.dimension or _DIMENSION)
            self.resolved["dimension"] = embeddings.width
        self.resolved |= {
            "hidden": settings.hidden or recipe.hidden,
            "dropout": recipe.dropout if settings.dropout is None else settings.dropout,
            "lr": settings.lr or recipe.rate,
        }
        letters = "".join(sorted({c for e in job.train for c in e.text})) if tags else ""
        return recipe.network(
            embeddings, _shape(vars(settings) | self.resolved, job.decision_rule.outputs, letters)
        )

    def origin(self) -> tuple[str, str | None]:
        return str(self.job.settings.method), self.job.settings.vectors

    def usual_batch_size(self) -> int:
        count = len(self.items)
        return 16 if count < 2000 else 32 if count < 20_000 else 64

    def usual_steps(self, per_epoch: int) -> int:
        enough = min(math.ceil(_FEWEST_STEPS / per_epoch), _MOST_EPOCHS)
        return per_epoch * max(self.recipe.epochs, enough)

    def groups(self) -> list[ParameterGroup]:
        return decay_groups(self.network, self.resolved["lr"], warm_up_and_decay(_WARM_UP))

    @staticmethod
    def load(stored: StoredModel) -> NetworkModel:
        folder, encoder, settings = Path(stored.folder), stored.description.encoder, stored.settings
        kind = _RECIPES[encoder.kind, stored.task.input_shape].network
        _check_length(stored.task.spec.is_per_word, settings.max_length)
        shape = _shape(read_run(folder).settings, stored.decision_rule.outputs)
        network = kind.load(folder, replace(shape, fold=CASE_FOLDINGS[encoder.case_folding]))
        network.to(pick_device(settings))
        return NetworkModel(
            stored.task, stored.decision_rule, network, settings.max_length, encoder.kind
        )


def _shape(settings: dict[str, Any], labels: list[str], letters: str = "") -> Shape:
    hidden = [width for width in map(int, settings["hidden"].split(",")) if width]
    return Shape(hidden, settings["activation"], settings["dropout"], len(labels), letters)


def _check_length(tags: bool, max_length: int | None) -> None:
    if tags and max_length:
        raise InputError("This tagger reads a sentence whole. Leave out --max-length.")
