"""This module makes the batches and the sampled softmax loss for a causal language model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import to_device
from tmcli.pretraining.causal_lm.networks import WordModel

# With a full softmax, the output layer would be nine tenths of a small model's work.
_CANDIDATES_PER_WORD = 1.25
_MIN_CANDIDATES = 2048


@dataclass(frozen=True)
class Candidates:
    """A `Candidates` holds the words over which one batch's sampled softmax is computed.

    They are all the batch's target words, and a sample of other words.
    """

    words: np.ndarray
    log_weights: np.ndarray
    """These are the words' log importance weights, which are added to their logits.

    They make the sampled softmax's denominator an unbiased estimate of the full softmax's.
    """


@dataclass(frozen=True)
class Window:
    """A `Window` is one training sequence of word ids, cut from the corpus.

    `candidates` is the subset of the vocabulary over which its sampled softmax is computed.
    """

    ids: np.ndarray
    candidates: Candidates

    def __len__(self) -> int:
        return len(self.ids) - 1


class Windows:
    """`Windows` cuts a corpus's word ids into sequences of equal length, and batches them.

    The network reads each sequence from a fresh hidden state, so the batch for any training step
    can be used without running the earlier ones.
    """

    def __init__(
        self,
        stream: np.ndarray,
        counts: np.ndarray,
        length: int,
        context_words: int,
        batch_size: int,
        seed: int,
    ) -> None:
        self._stream = stream
        self._context_words = context_words
        self._seed = seed
        self._length = min(length, len(stream))
        self._starts = Shuffled(range(0, len(stream), self._length), batch_size, seed)
        self.per_epoch = self._starts.per_epoch
        self._sampling_weights = (counts + 1.0) ** 0.75
        self._candidate_count = max(
            _MIN_CANDIDATES, round(_CANDIDATES_PER_WORD * batch_size * length)
        )

    def at(self, step: int) -> list[Window]:
        # The window boundaries shift each epoch. The stream ends with a document's end, so a window
        # can wrap around to its start.
        epoch_random = np.random.default_rng([self._seed, step // self.per_epoch, 1])
        starts = np.array(self._starts.at(step)) + epoch_random.integers(self._length)
        positions = starts[:, None] + np.arange(-self._context_words - 1, self._length)
        ids = self._stream[positions % len(self._stream)].astype(np.int64)
        random = np.random.default_rng([self._seed, step, 2])
        candidates = draw_candidates(
            ids[:, self._context_words + 1 :], self._sampling_weights, self._candidate_count, random
        )
        return [Window(row, candidates) for row in ids]


def draw_candidates(
    targets: np.ndarray, sampling_weights: np.ndarray, count: int, random: np.random.Generator
) -> Candidates:
    """Sample `count` words for a sampled softmax, always including the word ids in `targets`.

    `sampling_weights` has a weight for each word in the vocabulary, and a higher weight makes a
    word more likely to be drawn. The method is priority sampling (Duffield, Lund and Thorup, 2007),
    which gives a sample of fixed size.
    """
    if count >= len(sampling_weights):
        return Candidates(
            np.arange(len(sampling_weights)), np.zeros(len(sampling_weights), np.float32)
        )
    sampling_weights = sampling_weights.copy()
    sampling_weights[targets] = np.inf
    priority = sampling_weights / (1 - random.random(len(sampling_weights)))
    order = np.argpartition(-priority, count)
    words = np.sort(order[:count])
    threshold = priority[order[count]]
    return Candidates(
        words, np.log(np.maximum(1, threshold / sampling_weights[words])).astype(np.float32)
    )


def window_loss(network: WordModel, part: Sequence[Window], batch: Sequence[Window]) -> Tensor:
    """Return the micro-batch `part`'s contribution to the mean sampled softmax loss of `batch`."""
    ids = np.stack([window.ids for window in part], axis=1)
    candidates = part[0].candidates
    states, _ = network(ids[:-1])
    states, penalty = network.regularised(states[network.context_words :])
    target_indices = np.searchsorted(candidates.words, ids[network.context_words + 1 :].ravel())
    words, log_weights, targets = (
        to_device(array, network.device)
        for array in (candidates.words, candidates.log_weights, target_indices)
    )
    logits = linear(states.flatten(0, 1), network.words(words), network.bias[words] + log_weights)
    return (cross_entropy(logits, targets) + penalty) * (len(part) / len(batch))
