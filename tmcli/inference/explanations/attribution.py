"""This module attributes a prediction to words: exactly for a linear model, else by occlusion."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from tmcli.data.text.tokenization import fold_case
from tmcli.inference.explanations.long_texts import occluded_in_windows
from tmcli.inference.explanations.words import Target, TextUnits, Units, label_margin
from tmcli.methods.base import LogitModel
from tmcli.methods.linear.features import feature_word_offsets
from tmcli.methods.linear.model import LinearModel
from tmcli.methods.transformer.model import TransformerModel
from tmcli.progress import summed_shares, without_bars

_OCCLUSIONS_PER_BATCH = 256


def word_weights(model: LogitModel, units: Units, targets: Sequence[Target]) -> np.ndarray:
    """Return how much each word of `units` (one input) supports each prediction in `targets`.

    The result is an array of shape (targets, words). Support is the word's contribution to the
    margin: the explained label's logit minus the mean of the other logits. The contribution is
    exact for a sparse linear model, and is otherwise measured by hiding the word.
    """
    if not targets or not units.words:
        return np.zeros((len(targets), len(units.words)))
    with without_bars(), summed_shares(warn=False):
        encoder = model.describe().encoder
        if encoder.is_sparse:
            return _linear_weights(cast(LinearModel, model), units, targets)
        if encoder.is_transformer:
            weights = occluded_in_windows(cast(TransformerModel, model), units, targets)
            if weights is not None:
                return weights
        return _occlusion_weights(model, units, targets)


def _linear_weights(model: LinearModel, units: Units, targets: Sequence[Target]) -> np.ndarray:
    """Return each word's exact contribution to each of a linear model's predictions in `targets`.

    The result is an array of shape (targets, words). The contributions and the bias add up to the
    explained label's logit minus the mean of the other logits. The contribution of a feature of
    several words, such as a bigram, is divided equally among those words.
    """
    features = model.features
    weights = np.zeros((len(targets), len(units.words)))
    shown = model.punctuation_filter([units.input])
    matrix = features.matrix(shown.inputs)[0]
    feature_names = features.names(shown.inputs[0])
    word_indices = {fold_case(word): index for index, word in enumerate(units.words)}
    # A tagger has no features for punctuation that it never saw, and skips it as a neighbour. So
    # the rows of its feature matrix are those of only some positions in the sentence.
    positions = [0] if isinstance(units, TextUnits) else shown.positions(0)
    row_of_position = {position: row for row, position in enumerate(positions)}
    for target_weights, target in zip(weights, targets, strict=True):
        for position in sorted(target.decisions.keys() & row_of_position.keys()):
            row = row_of_position[position]
            active = matrix[[row]]
            margins = label_margin(model.weights[active.indices], target.decisions[position])
            names = {features.columns.find(name): name for name in feature_names[row]}
            for column, contribution in zip(active.indices, active.data * margins, strict=True):
                if isinstance(units, TextUnits):
                    words = [word_indices[fold_case(word)] for word in names[column].split(" ")]
                else:
                    neighbours = (
                        row + distance for distance in feature_word_offsets(names[column])
                    )
                    # A feature that looks past the edge of the sentence describes the word itself.
                    words = [
                        positions[neighbour] if 0 <= neighbour < len(positions) else position
                        for neighbour in neighbours
                    ]
                np.add.at(target_weights, words, contribution / len(words))
    return weights


def _occlusion_weights(model: LogitModel, units: Units, targets: Sequence[Target]) -> np.ndarray:
    """Return how much hiding each word lowers the margin of each prediction in `targets`.

    The result is an array of shape (targets, words). The margin is the explained label's logit
    minus the mean of the other logits.
    """

    def margins(inputs: list) -> list[list[float]]:
        return [[target.margin(logits) for target in targets] for logits in model.logits(inputs)]

    word_count = len(units.words)
    occluded_margins = []
    for start in range(0, word_count, _OCCLUSIONS_PER_BATCH):
        batch = range(start, min(start + _OCCLUSIONS_PER_BATCH, word_count))
        occluded_margins += margins([units.without(index) for index in batch])
    return (np.array(margins([units.input])) - occluded_margins).T
