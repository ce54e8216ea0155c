"""This module renders the result of `tmcli explain` as one self-contained HTML page."""

from typing import Any

import numpy as np

from tmcli.reporting.html.templating import template
from tmcli.reporting.tables import explanations
from tmcli.reporting.tables.table import Shaded


def render(result: dict[str, Any], max_words: int) -> str:
    """Return the HTML page for a result of `tmcli explain`.

    Each table of influential words shows at most `max_words` words.
    """
    return template("explanations.html").render(
        result=result, max_words=max_words, tables=explanations, shaded_layers=_shaded_layers
    )


def _shaded_layers(attention: dict[str, Any]) -> list[tuple[Shaded, list[Shaded]]]:
    """Return the tokens paired with their attention weights, for shading in the HTML page.

    The list has a pair for each layer: the shading for the mean of its heads, and a list with the
    shading for each head. A shading is a list of (token, weight) pairs, scaled so that its largest
    weight is 1.
    """

    def shaded(weights: np.ndarray) -> Shaded:
        strengths = weights / (weights.max() or 1)
        return list(zip(attention["pieces"], strengths.tolist(), strict=True))

    return [
        (shaded(heads.mean(axis=0)), [shaded(head) for head in heads])
        for heads in np.array(attention["weights"])
    ]
