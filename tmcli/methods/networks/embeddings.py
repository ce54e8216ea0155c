"""This module holds a network's word embeddings, random or pretrained, and trained or frozen."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.data.text.private_terms import TermIndex
from tmcli.engine.devices import to_device
from tmcli.pretraining.vectors.word_vectors import Vectors

UNKNOWN = 0
# These are the standard deviations of the embeddings at the start of training.
_RANDOM_STD = 0.1
_PRETRAINED_STD = 0.4


class Embeddings(nn.Module):
    """`Embeddings` is a word embedding table with trainable rows first and frozen rows after them.

    The optimiser never sees the frozen rows. A word that is absent from the training data thus
    keeps its pretrained vector, and does not slow down a training step.
    """

    fixed: Tensor

    def __init__(self, words: TermIndex, learnt: int, table: Tensor) -> None:
        """Build embeddings from the matrix `table`, of which only the first rows are trainable.

        Row 0 is for unknown words and is always trained. A row follows for each of `words`. The
        first `learnt` words are trained, and the rest are frozen.
        """
        super().__init__()
        self.words = words
        self.width = table.shape[1]
        self.learnt = nn.Embedding.from_pretrained(table[: learnt + 1].clone(), freeze=False)
        self.register_buffer("fixed", table[learnt + 1 :].clone(), persistent=False)

    @classmethod
    def random(cls, counts: Counter[str], private: Collection[str], width: int) -> "Embeddings":
        """Return random, trainable embeddings of size `width` for the training words in `counts`.

        `private` holds the words that occur in only one training text. They are stored as hashes,
        so that a saved model does not reveal them.
        """
        table = _RANDOM_STD * torch.randn(len(counts) + 1, width)
        return cls._with_hashed_words(list(counts), private, len(counts), table)

    @classmethod
    def pretrained(
        cls, counts: Counter[str], private: Collection[str], vectors: Vectors, frozen: bool
    ) -> "Embeddings":
        """Return embeddings for the training words in `counts` and all the words in `vectors`.

        Words absent from `counts` are never trained. If `frozen` is true, neither are the words
        that have a pretrained vector.

        `private` holds the words that occur in only one training text. Those that are trained are
        stored as hashes, so that a saved model does not reveal them.
        """
        learnt = [word for word in counts if not (frozen and word in vectors.rows)]
        words = list(dict.fromkeys([*learnt, *vectors.words]))
        table = _RANDOM_STD * torch.randn(len(words) + 1, vectors.matrix.shape[1])
        # The vectors are centred and scaled, so that one learning rate suits any file.
        centred = vectors.matrix - vectors.matrix.mean(axis=0)
        row_of = {word: row for row, word in enumerate(words, start=1)}
        table[[row_of[word] for word in vectors.words]] = torch.from_numpy(
            centred * (_PRETRAINED_STD / (centred.std() or 1.0))
        )
        return cls._with_hashed_words(words, private, len(learnt), table)

    @classmethod
    def _with_hashed_words(
        cls, words: list[str], private: Collection[str], learnt: int, table: Tensor
    ) -> "Embeddings":
        """Return embeddings whose vocabulary stores the trainable words in `private` as hashes.

        `private` holds the words that occur in only one training text, which a saved model should
        not reveal. The first `learnt` of `words` are trainable. `table` has a vector for unknown
        words, and then one for each of `words`.
        """
        index, order = TermIndex.hiding(words, private, range(learnt))
        return cls(index, learnt, table[[UNKNOWN, *(position + 1 for position in order)]])

    def ids(self, words: Iterable[str]) -> np.ndarray:
        """Return each word's row in the embedding table, or `UNKNOWN` if the word has none."""
        indices = map(self.words.find, words)
        return np.array([UNKNOWN if index is None else index + 1 for index in indices], np.int64)

    def forward(self, texts: Sequence[np.ndarray], word_dropout: float = 0.0) -> Tensor:
        """Embed a batch of texts, each an array of word ids, as one tensor of shape (words, width).

        In training, each word is replaced by the unknown-word token with probability
        `word_dropout`, so that this token's embedding is trained too.
        """
        ids = to_device(np.concatenate(texts), self.fixed.device)
        count = len(self.learnt.weight)
        if self.training and word_dropout:
            ids = ids * (torch.rand(len(ids), device=ids.device) >= word_dropout)
        rows = self.learnt(ids * (ids < count))
        if not len(self.fixed):
            return rows
        return torch.where(ids[:, None] < count, rows, self.fixed[(ids - count).clamp(min=0)])
