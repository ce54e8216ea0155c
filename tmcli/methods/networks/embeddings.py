"""A network's words, and their embeddings: random or pretrained, learnt or fixed."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.data.text.private_terms import TermIndex
from tmcli.engine.devices import to_device
from tmcli.pretraining.vectors.word_vectors import Vectors

UNKNOWN = 0
_RANDOM_SPREAD, _PRETRAINED_SPREAD = 0.1, 0.4


class Embeddings(nn.Module):
    """The words that are learnt come first. Those after them are never given to the optimiser.

    So a word that training never saw keeps its pretrained vector, at no cost to a step.
    """

    fixed: Tensor

    def __init__(self, words: TermIndex, learnt: int, table: Tensor) -> None:
        """`table` has a row for the unknown word, and then one for each of `words`."""
        super().__init__()
        self.words, self.width = words, table.shape[1]
        self.learnt = nn.Embedding.from_pretrained(table[: learnt + 1].clone(), freeze=False)
        self.register_buffer("fixed", table[learnt + 1 :].clone(), persistent=False)

    @classmethod
    def random(cls, counts: Counter[str], private: Collection[str], width: int) -> "Embeddings":
        table = _RANDOM_SPREAD * torch.randn(len(counts) + 1, width)
        return cls._hiding([*counts], private, len(counts), table)

    @classmethod
    def pretrained(
        cls, counts: Counter[str], private: Collection[str], vectors: Vectors, frozen: bool
    ) -> "Embeddings":
        learnt = [word for word in counts if not (frozen and word in vectors.rows)]
        words = [*dict.fromkeys([*learnt, *vectors.words])]
        table = _RANDOM_SPREAD * torch.randn(len(words) + 1, vectors.matrix.shape[1])
        # On one scale, so that one rate suits any file.
        centred = vectors.matrix - vectors.matrix.mean(axis=0)
        places = {word: number for number, word in enumerate(words, start=1)}
        table[[places[word] for word in vectors.words]] = torch.from_numpy(
            centred * (_PRETRAINED_SPREAD / (centred.std() or 1.0))
        )
        return cls._hiding(words, private, len(learnt), table)

    @classmethod
    def _hiding(
        cls, words: list[str], private: Collection[str], learnt: int, table: Tensor
    ) -> "Embeddings":
        index, order = TermIndex.hiding(words, private, range(learnt))
        return cls(index, learnt, table[[UNKNOWN, *(place + 1 for place in order)]])

    def ids(self, words: Iterable[str]) -> np.ndarray:
        numbers = map(self.words.find, words)
        return np.array([UNKNOWN if one is None else one + 1 for one in numbers], np.int64)

    def forward(self, texts: Sequence[np.ndarray], forgotten: float = 0.0) -> Tensor:
        """(all words, width). Training hides a share, which teaches the unknown word."""
        ids, count = to_device(np.concatenate(texts), self.fixed.device), len(self.learnt.weight)
        if self.training and forgotten:
            ids = ids * (torch.rand(len(ids), device=ids.device) >= forgotten)
        rows = self.learnt(ids * (ids < count))
        if not len(self.fixed):
            return rows
        return torch.where(ids[:, None] < count, rows, self.fixed[(ids - count).clamp(min=0)])
