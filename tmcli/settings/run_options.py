"""This module declares the options for the output folder, the seed and the training loop."""

from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any, Literal

from tmcli.errors import InputError, require_extra
from tmcli.settings.fields import OUTPUT, TRAINING, Settings, option, seconds


def output_option() -> Any:
    return option(
        MISSING,
        "Write the model, its settings and its scores to this folder, which is called a run "
        "folder.",
        OUTPUT,
        short="-o",
        metavar="DIR",
        affects_result=False,
    )


def scheduler_option() -> Any:
    return option(
        None,
        "Send the work to the Dask cluster whose scheduler has this address, such as "
        "tcp://127.0.0.1:8786. Its workers must see the same files. By default, all work is done "
        "in this process.",
        OUTPUT,
        metavar="ADDRESS",
        affects_result=False,
    )


def overwrite_option() -> Any:
    return option(
        False,
        "Replace the model and results that are already in the output folder. The old files stay "
        "until the new ones are complete.",
        OUTPUT,
        affects_result=False,
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions(Settings, title="Run folder"):
    """These options name the output folder, and say whether to replace or resume what it holds."""

    output: Path = output_option()
    overwrite: bool = overwrite_option()
    resume: bool = option(
        False,
        "Resume interrupted training from the last checkpoint in the output folder. If there is "
        "no checkpoint, training starts from the beginning.",
        OUTPUT,
        affects_result=False,
    )
    log_to: Literal["tensorboard", "mlflow", "wandb"] | None = option(
        None,
        "Also log each run's settings, training curves and scores to tensorboard, mlflow or "
        "wandb. The last two are set up by their own environment variables, such as "
        "MLFLOW_TRACKING_URI.",
        OUTPUT,
        affects_result=False,
    )

    def check(self) -> None:
        if self.log_to:
            require_extra(self.log_to, self.log_to)
        for value in vars(self).values():
            for name in map(str, value if isinstance(value, tuple) else [value]):
                # Python reads the bytes of such a name as lone surrogates, which JSON cannot hold.
                if any("\udc80" <= character <= "\udcff" for character in name):
                    raise InputError(
                        f"The name {name!a} is not UTF-8, so run.json cannot record it. Rename it."
                    )


@dataclass(frozen=True, kw_only=True)
class LearningOptions(Settings, title="Seed and dry run"):
    """These options set the random seed, and offer a dry run that estimates the training time."""

    seed: int = option(
        0,
        "Use this random seed for training, and for choosing the examples when only a subset is "
        "trained on, as with --train-size.",
        TRAINING,
        ge=0,
        lt=2**32,
    )
    dry_run: bool = option(
        False,
        "Show the settings and the expected training time, and then stop without writing anything.",
        OUTPUT,
        affects_result=False,
    )


@dataclass(frozen=True, kw_only=True)
class LoopOptions(Settings, title="Training loop"):
    """These options control the training loop of any neural network."""

    epochs: float | None = option(
        None,
        "Train for this many passes over the training data. The default depends on the method: "
        "fine-tuning a transformer makes 2 or 3 passes, 4 or 5 with under 300 examples of each "
        "label, and up to 20 on a small data set.",
        TRAINING,
        gt=0,
    )
    steps: int | None = option(
        None,
        "Train for this many optimiser steps, instead of for a number of --epochs.",
        TRAINING,
        ge=0,
    )
    max_time: str | None = option(
        None,
        "Stop training after at most this time, such as 90s, 10m or 1h30m. The learning rate "
        "schedule is shortened to finish within that time. By default, there is no time limit.",
        TRAINING,
        metavar="TIME",
    )
    batch_size: int | None = option(
        None,
        "Use this many examples for each optimiser step, summed over all devices. The default "
        "depends on the method: fine-tuning a transformer uses 8 for fewer than 200 training "
        "examples, 16 for fewer than 2,000, and otherwise 32.",
        TRAINING,
        ge=1,
    )
    lr: float | None = option(
        None,
        "Use this peak learning rate. The default depends on the method and the model. For "
        "example, it is at most 1e-4 when all of MiniLM's weights are fine-tuned.",
        TRAINING,
        gt=0,
    )
    dropout: float | None = option(
        None,
        "Train with this dropout probability. The default is the model's own value, except that "
        "a BERT is pretrained without dropout.",
        TRAINING,
        ge=0,
        lt=1,
    )
    pass_tokens: int | None = option(
        None,
        "Split each batch into forward passes of at most this many tokens, and accumulate their "
        "gradients. Lower the number if memory runs out. For a transformer, the default is "
        "estimated so that the activations fit in a third of a CUDA GPU's memory, or in 2 GB on "
        "other devices.",
        TRAINING,
        ge=1,
        affects_result=False,
    )
    checkpoint_every: str = option(
        "5m",
        "Save a checkpoint for --resume at this interval, such as 90s or 10m.",
        TRAINING,
        metavar="TIME",
        affects_result=False,
    )

    def check(self) -> None:
        if self.epochs is not None and self.steps is not None:
            raise InputError("--epochs and --steps both set the length of training. Give one.")
        seconds(self.checkpoint_every, "checkpoint_every")
        if self.max_time is not None:
            seconds(self.max_time, "max_time")

    @property
    def checkpoint_seconds(self) -> float:
        """Return the time between checkpoints, in seconds."""
        return seconds(self.checkpoint_every, "checkpoint_every")
