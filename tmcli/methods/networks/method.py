"""This module trains the neural baselines, such as `baseline --method cnn`."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tmcli.data.text.private_terms import private_terms
from tmcli.data.text.tokenization import CASE_FOLDINGS, fold_case
from tmcli.engine.devices import place
from tmcli.engine.optimiser import ParameterGroup, decay_groups, warm_up_and_decay
from tmcli.errors import InputError
from tmcli.methods.base import Job, StoredModel, require_words
from tmcli.methods.networks import architectures, deep_cnns
from tmcli.methods.networks.architectures import EmbeddingNetwork, NetworkConfig
from tmcli.methods.networks.base import NetworkMethod, NetworkModel
from tmcli.methods.networks.embeddings import Embeddings
from tmcli.methods.word_vectors import vectors_for
from tmcli.pretraining.bidirectional.encoders import ContextualEncoder
from tmcli.runs.integrity import check_if_run
from tmcli.runs.record import is_run, read_run, report_damaged_run
from tmcli.settings.methods import NetworkSettings
from tmcli.settings.pretraining import BIDIRECTIONAL_ARCHITECTURES

# The learning rate warms up over this share of the training.
_WARM_UP = 0.03
# A small data set gets extra epochs to reach this many steps, up to the limit on epochs.
_MIN_STEPS = 400
_MAX_EPOCHS = 40


@dataclass(frozen=True)
class _Recipe:
    """A `_Recipe` holds the architecture and default hyperparameters of one neural baseline."""

    network: type[EmbeddingNetwork]
    hidden: str
    dropout: float
    learning_rate: float
    epochs: int
    dimension: int = 100
    """This is the size of the embeddings, unless --dimension or --vectors is given."""


_RECIPES = {
    ("ffn", "text"): _Recipe(architectures.FeedForward, "256", 0.4, 3e-3, 5),
    ("cnn", "text"): _Recipe(architectures.Convolutional, "64", 0.4, 3e-3, 4),
    ("bilstm", "text"): _Recipe(architectures.AttentiveLstm, "64", 0.4, 4e-3, 4),
    ("bilstm", "words"): _Recipe(architectures.Tagger, "128", 0.5, 4e-3, 15),
    ("dpcnn", "text"): _Recipe(deep_cnns.Dpcnn, "64,64,64,64", 0.4, 3e-3, 4),
    ("charcnn", "text"): _Recipe(
        deep_cnns.CharCnn, "128,128,96,96,96,96", 0.2, 2e-3, 6, dimension=32
    ),
    ("vdcnn", "text"): _Recipe(deep_cnns.Vdcnn, "48,64,128,128", 0.1, 2e-3, 5, dimension=16),
}


class WordNetwork(NetworkMethod):
    """`WordNetwork` is the method that trains a small network from its embeddings up."""

    job: Job[NetworkSettings]

    def build(self) -> EmbeddingNetwork:
        job = self.job
        settings = job.settings
        recipe = self.recipe = _RECIPES[str(settings.method), job.task.input_shape]
        is_tagger = job.task.spec.is_per_word
        _check_length(is_tagger, settings.max_length)
        texts = [recipe.network.words_of(example.input, fold_case) for example in job.train]
        encoder = _contextual_encoder(settings)
        if encoder:
            # Each word's embedding is joined to its contextual vector, so both need the same words.
            spellings = [recipe.network.spellings_of(example.input) for example in job.train]
            texts = [[fold_case(word) for word in words] for words in spellings]
        counts = Counter(word for words in texts for word in words)
        require_words(counts)
        private = private_terms(job.train, texts)
        if settings.vectors and not encoder:
            vectors = vectors_for(settings.vectors, counts, settings.encoding)
            embeddings = Embeddings.pretrained(counts, private, vectors, settings.freeze_vectors)
        else:
            embeddings = Embeddings.random(counts, private, settings.dimension or recipe.dimension)
            self.resolved["dimension"] = embeddings.width
        self.resolved |= {
            "hidden": settings.hidden or recipe.hidden,
            "dropout": recipe.dropout if settings.dropout is None else settings.dropout,
            "lr": settings.lr or recipe.learning_rate,
        }
        letters = ""
        if is_tagger:
            letters = "".join(sorted({letter for example in job.train for letter in example.text}))
        config = _network_config(vars(settings) | self.resolved, job.decision_rule.outputs, letters)
        network = recipe.network(
            embeddings, replace(config, context=encoder.config if encoder else None)
        )
        if encoder and network.context:
            network.context.encoder.load_state_dict(encoder.state_dict())
            place(network, settings)
            network.context.fit([words[: settings.max_length] for words in spellings])
        return network

    def origin(self) -> tuple[str, str | None]:
        return str(self.job.settings.method), self.job.settings.vectors

    def default_batch_size(self) -> int:
        if len(self.items) < 2000:
            return 16
        if len(self.items) < 20_000:
            return 32
        return 64

    def default_steps(self, per_epoch: int) -> int:
        epochs_for_min_steps = min(math.ceil(_MIN_STEPS / per_epoch), _MAX_EPOCHS)
        return per_epoch * max(self.recipe.epochs, epochs_for_min_steps)

    def groups(self) -> list[ParameterGroup]:
        return decay_groups(self.network, self.resolved["lr"], warm_up_and_decay(_WARM_UP))

    @staticmethod
    def load(stored: StoredModel) -> NetworkModel:
        folder = Path(stored.folder)
        encoder = stored.description.encoder
        settings = stored.settings
        network_class = _RECIPES[encoder.kind, stored.task.input_shape].network
        _check_length(stored.task.spec.is_per_word, settings.max_length)
        config = _network_config(read_run(folder).settings, stored.decision_rule.outputs)
        network = network_class.load(
            folder, replace(config, fold=CASE_FOLDINGS[encoder.case_folding])
        )
        place(network, settings)
        return NetworkModel(
            stored.task, stored.decision_rule, network, settings.max_length, encoder.kind
        )


def _contextual_encoder(settings: NetworkSettings) -> ContextualEncoder | None:
    """Load the ELMo or Flair that --vectors names, or return None for any other value."""
    if not settings.vectors:
        return None
    folder = Path(settings.vectors).expanduser()
    if not is_run(folder) or read_run(folder).method not in BIDIRECTIONAL_ARCHITECTURES:
        return None
    check_if_run(folder)
    with report_damaged_run(folder):
        return ContextualEncoder.load(folder)


def _network_config(
    settings: dict[str, Any], labels: list[str], letters: str = ""
) -> NetworkConfig:
    hidden = [width for width in map(int, settings["hidden"].split(",")) if width]
    return NetworkConfig(hidden, settings["activation"], settings["dropout"], len(labels), letters)


def _check_length(is_tagger: bool, max_length: int | None) -> None:
    """Raise an `InputError` if --max-length is given for a tagger, which never truncates."""
    if is_tagger and max_length:
        raise InputError("This tagger reads a sentence whole. Leave out --max-length.")
