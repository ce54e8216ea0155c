"""This module defines three deep convolutional classifiers, at sizes that suit a laptop.

The papers pad or cut every text to one length. These networks pool over a text of any length.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from tmcli.data.text.tokenization import CaseFolding
from tmcli.engine.convolution import Convolution, k_max_pool, strided_max_pool
from tmcli.engine.pooling import pooled
from tmcli.methods.networks.architectures import EmbeddingNetwork, NetworkConfig
from tmcli.methods.networks.base import EncodedWords
from tmcli.methods.networks.embeddings import Embeddings

# The first layers of `CharCnn` have these kernel sizes, and only they are followed by pooling.
_CHARCNN_KERNEL_SIZES = (7, 7)
# This is the k of k-max pooling, as in the paper.
_VDCNN_KEPT_VALUES = 8


class CharacterNetwork(EmbeddingNetwork):
    """This is the base class of the networks that read lower-cased characters in place of words."""

    word_dropout = 0.0
    unit = "characters"

    @staticmethod
    def words_of(item: Any, fold: CaseFolding) -> list[str]:
        return list(" ".join(fold(item).split()))


class _BatchNorm(nn.BatchNorm1d):
    """This batch normalisation also trains on a single row, which has no variance of its own.

    Such a row is normalised by the running statistics.
    """

    def forward(self, rows: Tensor) -> Tensor:
        if len(rows) > 1:
            return super().forward(rows)
        return nn.functional.batch_norm(
            rows, self.running_mean, self.running_var, self.weight, self.bias
        )


class CharCnn(CharacterNetwork):
    """`CharCnn` has six convolutions and two dense layers (Zhang, Zhao and LeCun, 2015).

    The first two convolutions have kernels of 7 and are pooled by 3. The others have kernels of 3.
    Unlike the paper's network, it normalises its layers and its pooled features. Without that, it
    stays at chance for hundreds of steps, which is the whole training on a small data set.
    """

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        super().__init__(embeddings, config)
        self.hidden = nn.ModuleList()
        for depth, (inputs, filters) in enumerate(pairwise([self.input_width, *config.hidden])):
            kernel_size = _CHARCNN_KERNEL_SIZES[depth] if depth < len(_CHARCNN_KERNEL_SIZES) else 3
            self.hidden.append(Convolution(inputs, filters, [kernel_size]))
        self.norm = _BatchNorm(config.hidden[-1])
        width = 2 * config.hidden[-1]
        self.dense = nn.ModuleList([nn.Linear(config.hidden[-1], width), nn.Linear(width, width)])
        self.output = nn.Linear(width, config.labels)
        # With torch's default weights, the signal would fade away over so many layers.
        for layer in (*self.hidden.modules(), *self.dense):
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        for depth, layer in enumerate(self.hidden):
            rows = layer(rows, sizes)
            if depth < len(_CHARCNN_KERNEL_SIZES):
                rows, sizes = strided_max_pool(rows, sizes, stride=3)
            rows = self.activation(nn.functional.layer_norm(rows, rows.shape[1:]))
        rows = self.norm(pooled(rows, sizes, "max"))
        for layer in self.dense:
            rows = self.dropout(self.activation(layer(rows)))
        return self.output(rows)


class _NormalisedConvolution(nn.Module):
    """This layer is a convolution with a kernel of 3, followed by batch normalisation."""

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.convolution = Convolution(inputs, filters, [3])
        self.norm = _BatchNorm(filters)

    def forward(self, rows: Tensor, sizes: list[int]) -> Tensor:
        return self.norm(self.convolution(rows, sizes))


class Vdcnn(CharacterNetwork):
    """`Vdcnn` is the very deep CNN of depth 9 (Conneau, Schwenk, Barrault and LeCun, 2016).

    Each block has two convolutions, and the length is halved between blocks. Then come k-max
    pooling and two dense layers.
    """

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        super().__init__(embeddings, config)
        self.first = Convolution(self.input_width, config.hidden[0], [3])
        self.hidden = nn.ModuleList(
            nn.ModuleList(_NormalisedConvolution(size, filters) for size in (inputs, filters))
            for inputs, filters in pairwise([config.hidden[0], *config.hidden])
        )
        width = config.hidden[-1]
        self.dense = nn.ModuleList(
            [nn.Linear(_VDCNN_KEPT_VALUES * width, width), nn.Linear(width, width)]
        )
        self.output = nn.Linear(width, config.labels)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        rows = self.first(rows, sizes)
        block: Any
        for depth, block in enumerate(self.hidden):
            if depth > 0:
                rows, sizes = strided_max_pool(rows, sizes, stride=2)
            for layer in block:
                rows = self.activation(layer(rows, sizes))
        rows = k_max_pool(rows, sizes, _VDCNN_KEPT_VALUES)
        for layer in self.dense:
            rows = self.dropout(self.activation(layer(rows)))
        return self.output(rows)


class Dpcnn(EmbeddingNetwork):
    """`Dpcnn` is the deep pyramid CNN over words (Johnson and Zhang, 2017).

    It embeds regions of three words. Each block then adds two pre-activated convolutions to its
    input, and the length is halved between blocks.
    """

    def __init__(self, embeddings: Embeddings, config: NetworkConfig) -> None:
        super().__init__(embeddings, config)
        width = config.hidden[0]
        self.regions = Convolution(self.input_width, width, [3])
        self.hidden = nn.ModuleList(
            nn.ModuleList(Convolution(width, width, [3]) for _ in range(2)) for _ in config.hidden
        )
        self.output = nn.Linear(width, config.labels)

    def forward(self, batch: Sequence[EncodedWords]) -> Tensor:
        rows, sizes = self.embedded(batch)
        rows = self.regions(self.dropout(rows), sizes)
        block: Any
        for depth, block in enumerate(self.hidden):
            if depth > 0:
                rows, sizes = strided_max_pool(rows, sizes, stride=2)
            update = rows
            for layer in block:
                update = layer(self.activation(update), sizes)
            rows = rows + update
        return self.output(self.dropout(pooled(rows, sizes, "max")))
