"""This module trains a static student on a teacher's probabilities.

The constants were chosen on the dev splits of Banking77, CLINC150 and AG News.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from model2vec import StaticModel
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from tmcli.engine import loop
from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import place, to_device
from tmcli.engine.hf.hub import revision_of
from tmcli.engine.optimiser import ParameterGroup, schedule_named
from tmcli.engine.plan import Length, Plan
from tmcli.engine.sequences import Encoded, Ints
from tmcli.methods.base import Fitted, Job, require_words
from tmcli.methods.soft_targets import SoftTargets
from tmcli.methods.static.model import StaticStudent
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.setup import estimate_seconds, open_for_training, open_pretrained
from tmcli.progress import Stopwatch
from tmcli.settings.methods import DistillSettings

_BATCH_SIZE = 128
_EPOCHS = 6
_MIN_STEPS = 400
_WARM_UP = 0.05
# The vectors' learning rate is low, so that they stay comparable with those of unseen tokens.
_LEARNING_RATE = 1e-3
_HEAD_RATE_FACTOR = 10
_TOKEN_WEIGHT_RATE_FACTOR = 30
# The head reads vectors of unit length, so its logits would otherwise grow too slowly.
_LOGIT_SCALE = 10


@dataclass(frozen=True)
class _Item:
    """An `_Item` is one training text, with its row in `SoftTargets`."""

    slots: Ints
    """These are the positions of the text's tokens among the tokens that are trained."""
    row: int

    def __len__(self) -> int:
        return len(self.slots)


class _Network(nn.Module):
    """This network holds the vectors and weights of the tokens that occur in training."""

    def __init__(self, vectors: np.ndarray, label_count: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.tensor(vectors))
        self.log_weights = nn.Parameter(torch.zeros(len(vectors)))
        self.head = nn.Linear(vectors.shape[1], label_count)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, items: Sequence[_Item]) -> Tensor:
        """Return the logits of some texts, in the shape (texts, labels)."""
        device = self.vectors.device
        slots = to_device(np.concatenate([item.slots for item in items]), device)
        starts = to_device(np.cumsum([0, *map(len, items[:-1])]), device)
        weights = self.log_weights.index_select(0, slots).exp()
        sums = functional.embedding_bag(
            slots, self.vectors, starts, mode="sum", per_sample_weights=weights
        )
        return _LOGIT_SCALE * self.head(functional.normalize(sums))


class Static:
    """The `static` method distils a teacher into a vector for each token and a linear head."""

    load = StaticStudent.load

    def __init__(self, job: Job[DistillSettings]) -> None:
        self._job = job
        settings = job.settings
        self._soft_targets = SoftTargets(job)
        pretrained, opened = open_pretrained(
            replace(job, default_model=self._soft_targets.default_student)
        )
        self._transformer, _ = open_for_training(pretrained, AutoModel, job)
        self._tokenizer = Tokenizer.from_str(self._transformer.tokenizer.backend_tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        size = self._tokenizer.get_vocab_size()
        # model2vec leaves out the unknown token. A model with no real vectors yet tokenises the
        # training texts, so that they are read as `predict` will read them.
        token_ids = self._static_model(np.zeros((size, 1), np.float32)).tokenize(
            self._soft_targets.inputs
        )
        self._trained_tokens = np.array(sorted({token for ids in token_ids for token in ids}))
        require_words(self._trained_tokens.tolist())
        items = [
            _Item(np.searchsorted(self._trained_tokens, ids), row)
            for row, ids in enumerate(token_ids)
        ]
        batch_size = settings.batch_size or _BATCH_SIZE
        self._batches = Shuffled(items, batch_size, settings.seed)
        per_epoch = self._batches.per_epoch
        self._length = Length.of(settings, per_epoch, max(_EPOCHS * per_epoch, _MIN_STEPS))
        self.resolved: dict[str, Any] = {
            key: opened[key] for key in ("model", "device", "schedule")
        }
        self.resolved |= {"batch_size": batch_size, "steps": self._length.steps}
        self.resolved["lr"] = settings.lr or _LEARNING_RATE

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        size = self._tokenizer.get_vocab_size()
        width = self._transformer.runner.model.config.hidden_size
        plan, _ = self._plan(np.ones((size, width), np.float32))
        return (
            estimate_seconds(lambda tokens: _token_vectors(self._transformer, tokens), range(size))
            + estimate_seconds(self._soft_targets.teacher.logits, self._soft_targets.inputs)
            + loop.expected_seconds(plan)
        )

    def fit(self, checkpoint: Path | None) -> Fitted:
        teacher_seconds = self._soft_targets.run_teacher(checkpoint)
        with Stopwatch() as encoding:
            table = _token_vectors(self._transformer, range(self._tokenizer.get_vocab_size()))
        # What all tokens share says nothing about a text, and would dominate every sum.
        table -= table.mean(axis=0)
        table /= np.linalg.norm(table, axis=1).mean()
        plan, network = self._plan(table)
        state = loop.train(replace(plan, checkpoint=checkpoint))
        facts = state.summary() | {
            "parameters": table.size + len(table) + network.head.weight.numel(),
            "trainable_parameters": sum(map(torch.numel, network.parameters())),
        }
        return Fitted(
            self._student(table, network),
            state.history,
            facts,
            state.chosen(self._batches.per_epoch),
            state.best_extra,
            teacher_seconds + encoding.seconds + state.seconds,
        )

    def _plan(self, table: np.ndarray) -> tuple[Plan, _Network]:
        """Return the plan for training from a table of token vectors, and its network."""
        job = self._job
        settings = job.settings
        network = place(_Network(table[self._trained_tokens], len(job.labels)), settings)
        device = network.vectors.device
        self._soft_targets.to(device)

        def loss(part: Sequence[_Item], batch: Sequence[_Item]) -> Tensor:
            rows = to_device(np.array([item.row for item in part]), device)
            return self._soft_targets.summed_loss(network(part), rows) / len(batch)

        def score() -> tuple[float, list[Any]]:
            inputs = [example.input for example in job.selection]
            predictions = self._student(table, network).predict(inputs)
            return job.selection_score(predictions), predictions

        rate = self.resolved["lr"]
        schedule = schedule_named(settings.schedule, _WARM_UP)
        groups = [
            ParameterGroup([network.vectors], rate, schedule),
            ParameterGroup([*network.head.parameters()], _HEAD_RATE_FACTOR * rate, schedule),
            ParameterGroup([network.log_weights], _TOKEN_WEIGHT_RATE_FACTOR * rate, schedule),
        ]
        plan = Plan(
            network=network,
            loss=loss,
            batches=self._batches,
            groups=groups,
            length=self._length,
            seed=settings.seed,
            score=score if job.selection else None,
            watch=job.watch,
            pass_tokens=settings.pass_tokens,
            checkpoint_seconds=settings.checkpoint_seconds,
        )
        return plan, network

    def _student(self, table: np.ndarray, network: _Network) -> StaticStudent:
        """Return the model that the network has become. Unseen tokens keep their first vectors."""
        arrays = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
        vectors = table.copy()
        # With each weight folded into its vector, sentence-transformers reads the folder too.
        vectors[self._trained_tokens] = arrays["vectors"] * np.exp(arrays["log_weights"])[:, None]
        source = self._transformer.source
        return StaticStudent(
            self._job.task,
            self._job.decision_rule,
            self._static_model(vectors),
            _LOGIT_SCALE * arrays["head.weight"].T,
            _LOGIT_SCALE * arrays["head.bias"],
            source,
            revision_of(source),
        )

    def _static_model(self, vectors: np.ndarray) -> StaticModel:
        return StaticModel(vectors, self._tokenizer, normalize=True, max_length=None)


def _token_vectors(transformer: TextEncoder, tokens: Sequence[int]) -> np.ndarray:
    """Return the transformer's mean-pooled embedding of each token, read as a text of its own."""
    # A sample shows where the special tokens go, as in `[CLS] token [SEP]`.
    sample = transformer.tokenizer("a", return_special_tokens_mask=True)
    is_special = np.array(sample["special_tokens_mask"], bool)
    specials = np.array(sample["input_ids"])[is_special]
    place_of_token = int(is_special.argmin())
    length = len(specials) + 1
    sequences = [
        Encoded(np.insert(specials, place_of_token, token), np.arange(length)) for token in tokens
    ]
    states = transformer.read(
        sequences, lambda runner, batch: runner.states(batch), "Token vectors"
    )
    return states.reshape(len(sequences), length, -1).mean(axis=1)
