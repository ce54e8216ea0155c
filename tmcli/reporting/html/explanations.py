"""Explanations as one file that needs nothing else."""

from typing import Any

import numpy as np

from tmcli.reporting.html.templating import template
from tmcli.reporting.tables import explanations
from tmcli.reporting.tables.table import Shaded


def render(found: dict[str, Any], most: int) -> str:
    return template("explanations.html").render(
        found=found, most=most, say=explanations, layers_of=_layers_of
    )


def _layers_of(attention: dict[str, Any]) -> list[tuple[Shaded, list[Shaded]]]:
    """For each layer, the mean of its heads, and each head."""

    def shaded(shares: np.ndarray) -> Shaded:
        return [*zip(attention["pieces"], (shares / (shares.max() or 1)).tolist(), strict=True)]

    return [
        (shaded(heads.mean(axis=0)), [*map(shaded, heads)])
        for heads in np.array(attention["weights"])
    ]
