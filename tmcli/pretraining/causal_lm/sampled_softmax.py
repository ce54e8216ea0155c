"""Training on windows of a stream of words, against a sample of the vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import to_device
from tmcli.pretraining.causal_lm.networks import WordModel

# The output layer would otherwise be nine tenths of a small model's work.
_CANDIDATES_PER_WORD, _FEWEST_CANDIDATES = 1.25, 2048


@dataclass(frozen=True)
class Candidates:
    """The words that a batch's predictions choose among: all its right answers, and others."""

    words: np.ndarray
    log_weights: np.ndarray
    """How many words each stands for, so that the softmax's sum is right on average."""


@dataclass(frozen=True)
class Window:
    ids: np.ndarray
    candidates: Candidates

    def __len__(self) -> int:
        return len(self.ids) - 1


class Windows:
    """Each starts with no memory, so a batch depends on its step alone."""

    def __init__(
        self, stream: np.ndarray, counts: np.ndarray, length: int, lead: int, size: int, seed: int
    ) -> None:
        self._stream, self._lead, self._seed = stream, lead, seed
        self._length = min(length, len(stream))
        self._starts = Shuffled(range(0, len(stream), self._length), size, seed)
        self._appeal, self.per_epoch = (counts + 1.0) ** 0.75, self._starts.per_epoch
        self._count = max(_FEWEST_CANDIDATES, round(_CANDIDATES_PER_WORD * size * length))

    def at(self, step: int) -> list[Window]:
        # The cuts move each epoch. The stream ends on an edge, so it can be read as a ring.
        epoch = np.random.default_rng([self._seed, step // self.per_epoch, 1])
        starts = np.array(self._starts.at(step)) + epoch.integers(self._length)
        places = starts[:, None] + np.arange(-self._lead - 1, self._length)
        ids = self._stream[places % len(self._stream)].astype(np.int64)
        random = np.random.default_rng([self._seed, step, 2])
        chosen = draw_candidates(ids[:, self._lead + 1 :], self._appeal, self._count, random)
        return [Window(row, chosen) for row in ids]


def draw_candidates(
    answers: np.ndarray, appeal: np.ndarray, count: int, random: np.random.Generator
) -> Candidates:
    """Priority sampling (Duffield, Lund and Thorup, 2007), which gives a fixed count."""
    if count >= len(appeal):
        return Candidates(np.arange(len(appeal)), np.zeros(len(appeal), np.float32))
    appeal = appeal.copy()
    appeal[answers] = np.inf
    priority = appeal / (1 - random.random(len(appeal)))
    order = np.argpartition(-priority, count)
    words, threshold = np.sort(order[:count]), priority[order[count]]
    return Candidates(words, np.log(np.maximum(1, threshold / appeal[words])).astype(np.float32))


def window_loss(network: WordModel, part: Sequence[Window], batch: Sequence[Window]) -> Tensor:
    ids, chosen = np.stack([window.ids for window in part], axis=1), part[0].candidates
    states, penalty = network.regularised(network(ids[:-1])[0][network.lead :])
    answers = np.searchsorted(chosen.words, ids[network.lead + 1 :].ravel())
    words, log_weights, right = (
        to_device(array, network.device) for array in (chosen.words, chosen.log_weights, answers)
    )
    logits = linear(states.flatten(0, 1), network.words(words), network.bias[words] + log_weights)
    return (cross_entropy(logits, right) + penalty) * (len(part) / len(batch))
