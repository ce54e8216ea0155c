"""The groups of options that say where a run is written, and how the training loop runs."""

from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any, Literal

from tmcli.errors import InputError, require_extra
from tmcli.settings.fields import OUTPUT, TRAINING, Settings, option, seconds


def output_option() -> Any:
    return option(
        MISSING, "Folder for the run.", OUTPUT, short="-o", metavar="DIR", affects_result=False
    )


def overwrite_option() -> Any:
    description = "Replace the run in the folder, once this one is done."
    return option(False, description, OUTPUT, affects_result=False)


@dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    """These options name the run folder, and say what happens to a run that is already there."""

    output: Path = output_option()
    overwrite: bool = overwrite_option()
    resume: bool = option(
        False, "Go on from the last checkpoint, if any.", OUTPUT, affects_result=False
    )


@dataclass(frozen=True, kw_only=True)
class LearningOptions(Settings):
    """Every command that trains a model has these options."""

    seed: int = option(0, "Seed of training, and of --train-size.", TRAINING, ge=0, lt=2**32)
    dry_run: bool = option(
        False, "Show the settings and the expected time, then stop.", OUTPUT, affects_result=False
    )


@dataclass(frozen=True, kw_only=True)
class LoopOptions(Settings):
    """These options control the training loop of any neural network."""

    epochs: float | None = option(None, "Passes over the data. Default: by size.", TRAINING, gt=0)
    steps: int | None = option(None, "Updates, in place of --epochs.", TRAINING, ge=0)
    max_time: str | None = option(
        None, "Fit the schedule into this time, such as 10m.", TRAINING, metavar="TIME"
    )
    batch_size: int | None = option(
        None, "Examples per update, over all devices. Default: by size.", TRAINING, ge=1
    )
    lr: float | None = option(None, "Peak learning rate. Default: by model.", TRAINING, gt=0)
    dropout: float | None = option(
        None, "Dropout rate. Default: the model's; 0 in pretraining.", TRAINING, ge=0, lt=1
    )
    pass_tokens: int | None = option(
        None,
        "Split a batch into passes of this many pieces. Default: by memory.",
        TRAINING,
        ge=1,
        affects_result=False,
    )
    checkpoint_every: str = option(
        "5m", "Time between checkpoints.", TRAINING, metavar="TIME", affects_result=False
    )
    log_to: Literal["tensorboard"] | None = option(
        None,
        "Also write the training curves, for `tensorboard --logdir DIR`.",
        OUTPUT,
        affects_result=False,
    )

    def check(self) -> None:
        if self.log_to:
            require_extra(self.log_to, self.log_to)
        if self.epochs is not None and self.steps is not None:
            raise InputError("--epochs and --steps both set the length of training. Give one.")
        seconds(self.checkpoint_every, "checkpoint_every")
        if self.max_time is not None:
            seconds(self.max_time, "max_time")

    @property
    def checkpoint_seconds(self) -> float:
        return seconds(self.checkpoint_every, "checkpoint_every")
