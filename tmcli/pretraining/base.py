"""What every way of pretraining offers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tmcli.data.corpus.load import Corpus
from tmcli.settings.pretraining import PretrainSettings

_EPOCHS, _FEWEST_STEPS = 3, 100


@dataclass(frozen=True)
class Trained:
    seconds: float
    history: list[dict[str, Any]]
    facts: dict[str, Any]
    """What `run.json` keeps under `training`."""


class Trainer(Protocol):
    model: Any
    """After `fit`, it can `save` itself to a folder."""
    resolved: dict[str, Any]
    """The values that it gave to settings left open."""

    def __init__(self, corpus: Corpus, settings: PretrainSettings, scratch: Path | None) -> None:
        """Prepare the corpus. Its tokens lie in a nameless file, on the disk of `scratch`."""

    def expected_seconds(self) -> float: ...

    def fit(self, checkpoint: Path | None) -> Trained: ...

    def score(self) -> dict[str, Any]:
        """On the held-out documents."""


def usual_steps(settings: PretrainSettings, per_epoch: int) -> int | None:
    """With only --max-time, training lasts for all of it."""
    return None if settings.max_time else max(_EPOCHS * per_epoch, _FEWEST_STEPS)
