"""This module logs a run to TensorBoard, MLflow or Weights & Biases, for `--log-to`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.tracking import GeneralTracker, MLflowTracker, TensorBoardTracker, WandBTracker

from tmcli.runs.folder import logs_for
from tmcli.runs.record import Run
from tmcli.scoring.metrics import METRICS

History = list[dict[str, Any]]
_PROJECT = "tmcli"
_current: ContextVar[GeneralTracker | None] = ContextVar("tracker", default=None)


@contextmanager
def tracking(tool: str, run: Run, output: Path, logs: Path) -> Iterator[None]:
    """Log the training curves within the block, and the run's settings and scores at its end.

    The run is named after its `output` folder. TensorBoard's files go into `logs`.
    """
    name = "/".join(output.resolve().parts[-2:] if run.variant else output.resolve().parts[-1:])
    # accelerate's trackers log through its process state, which a linear baseline has not set up.
    PartialState()
    tracker: GeneralTracker
    if tool == "mlflow":
        tracker = MLflowTracker(_PROJECT, run_name=name)
    elif tool == "wandb":
        tracker = WandBTracker(os.environ.get("WANDB_PROJECT", _PROJECT), name=name)
    else:
        tracker = TensorBoardTracker("scores", logs)
    tracker.start()
    token = _current.set(tracker)
    try:
        yield
        settings = run.settings | {"method": run.method, "task": run.task}
        tracker.store_init_configuration(
            {
                key: value if isinstance(value, int | float) else str(value)
                for key, value in settings.items()
                if value not in (None, [], {})
            }
        )
        scores = {
            f"{split}/{key}": value
            for split, metrics in run.metrics.items()
            for key, value in (metrics or {}).items()
            if key in METRICS and value is not None
        }
        tracker.log(scores | run.timing)
    except BaseException:
        _mark_failed(tool)
        raise
    finally:
        _current.reset(token)
        tracker.finish()


def _mark_failed(tool: str) -> None:
    """End the tool's run as failed, since accelerate would end it as finished."""
    if tool == "mlflow":
        import mlflow

        mlflow.end_run("FAILED")
    elif tool == "wandb":
        import wandb

        wandb.finish(exit_code=1)


@contextmanager
def tracked(checkpoint: Path | None) -> Iterator[Callable[[History], None]]:
    """Yield a function that logs the history of the training stage that saves to `checkpoint`.

    Each call takes the whole history so far, and writes the entries that earlier calls have not
    written. Outside `tracking`, the function does nothing.
    """
    shared = _current.get()
    if shared is None or checkpoint is None:
        yield lambda history: None
        return
    folder = logs_for(checkpoint)
    # TensorBoard tells stages apart by their folders, and the other tools by the names of curves.
    has_own_folder = isinstance(shared, TensorBoardTracker)
    tracker = TensorBoardTracker(folder.name, folder.parent) if has_own_folder else shared
    prefix = "" if has_own_folder else f"{folder.name}/"
    written = 0

    def write(history: History) -> None:
        nonlocal written
        for entry in history[written:]:
            values = {prefix + key: value for key, value in entry.items()}
            # Weights & Biases would drop the steps of a second stage, which start again from 1.
            tracker.log(values, step=None if isinstance(tracker, WandBTracker) else entry["step"])
        written = len(history)

    if has_own_folder:
        tracker.start()
    try:
        yield write
    finally:
        if has_own_folder:
            tracker.finish()
