"""Each word's part in a margin: exact for a linear model, and by occlusion for any other."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from tmcli.data.text.tokenization import fold_case
from tmcli.inference.explanations.long_texts import occluded_in_windows
from tmcli.inference.explanations.units import Target, TextUnits, Units, lead
from tmcli.methods.base import LogitModel
from tmcli.methods.linear.features import reach_of
from tmcli.methods.linear.model import LinearModel
from tmcli.methods.transformer.model import TransformerModel
from tmcli.progress import summed_shares, without_bars

_VARIANTS_AT_ONCE = 256


def word_weights(model: LogitModel, units: Units, targets: Sequence[Target]) -> np.ndarray:
    """(targets, words)"""
    if not targets or not units.words:
        return np.zeros((len(targets), len(units.words)))
    with without_bars(), summed_shares(told=False):
        encoder, weights = model.describe().encoder, None
        if encoder.is_sparse:
            return _exact(cast(LinearModel, model), units, targets)
        if encoder.is_transformer:
            weights = occluded_in_windows(cast(TransformerModel, model), units, targets)
        return _occluded(model, units, targets) if weights is None else weights


def _exact(model: LinearModel, units: Units, targets: Sequence[Target]) -> np.ndarray:
    """With the bias they add up to the margin. A feature of several words is shared equally."""
    features, found = model.features, np.zeros((len(targets), len(units.words)))
    shown = model.shown([units.input])
    matrix, names = features.matrix(shown.inputs)[0], features.names(shown.inputs[0])
    places = {fold_case(word): at for at, word in enumerate(units.words)}
    # A tagger has no features for punctuation that it never saw, and skips it as a neighbour.
    read = [0] if isinstance(units, TextUnits) else shown.places(0)
    decisions = {place: decision for decision, place in enumerate(read)}
    for row, target in zip(found, targets, strict=True):
        for place in sorted(target.decisions.keys() & decisions.keys()):
            decision = decisions[place]
            own = matrix[[decision]]
            parts = own.data * lead(model.weights[own.indices], target.decisions[place])
            named = {features.columns.find(name): name for name in names[decision]}
            for column, part in zip(own.indices, parts, strict=True):
                if isinstance(units, TextUnits):
                    owners = [places[fold_case(word)] for word in named[column].split(" ")]
                else:
                    near = (decision + away for away in reach_of(named[column]))
                    # The edge of the sentence is a fact about the word itself.
                    owners = [read[at] if 0 <= at < len(read) else place for at in near]
                np.add.at(row, owners, part / len(owners))
    return found


def _occluded(model: LogitModel, units: Units, targets: Sequence[Target]) -> np.ndarray:
    """How far the margin falls without each word."""

    def margins(inputs: list) -> list[list[float]]:
        return [[target.margin(logits) for target in targets] for logits in model.logits(inputs)]

    every, without = range(len(units.words)), []
    for start in every[::_VARIANTS_AT_ONCE]:
        without += margins([*map(units.without, every[start : start + _VARIANTS_AT_ONCE])])
    return (np.array(margins([units.input])) - without).T
