"""This module holds the training loop, which serves every task and every neural architecture.

The loop does gradient accumulation, data-parallel training, checkpointing, and the selection of the
best weights. A `Plan` supplies the batches, the loss and the parameter groups.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.batches import split_into_micro_batches
from tmcli.engine.checkpoints import load_checkpoint, save_checkpoint
from tmcli.engine.devices import accelerator_for, gather_from_processes
from tmcli.engine.fast.allocator import keep_freed_memory
from tmcli.engine.interrupts import deferred_interrupts
from tmcli.engine.optimiser import Optimiser
from tmcli.engine.plan import Plan, State
from tmcli.engine.precision import autocast, bf16_scope, in_bf16, undo_automatic_bf16
from tmcli.engine.tracking import tracked
from tmcli.errors import InputError, TrainingError
from tmcli.progress import log, track

_HISTORY_POINTS = 100
# Reading a loss makes the host wait for the device, so a GPU's losses are read many at a time.
_ACCELERATOR_READ_EVERY = 20
_TRIAL_STEPS = 4
_WAYS_TO_SAVE_TIME = "--max-time, --epochs, less data or a smaller model"


def train(plan: Plan) -> State:
    """Train the plan's network in place, resuming from the plan's checkpoint if that exists.

    If the plan has a `score` function, the network ends with its best-scoring weights. Otherwise it
    keeps the weights of the last step.
    """
    return _Loop(plan).run()


def expected_seconds(plan: Plan) -> float:
    """Estimate how many seconds the plan takes, by timing a few training steps.

    The steps run as at the end of the schedule, when gradual unfreezing has reached every layer.
    """
    loop = _Loop(plan)
    durations = []
    for step in range(_TRIAL_STEPS):
        started = time.perf_counter()
        float(loop.update(step, done=1.0))
        durations.append(time.perf_counter() - started)
    limit = plan.length.seconds or math.inf
    if plan.length.steps is None:
        return limit
    return min(limit, plan.length.steps * statistics.mean(durations[1:]))


class _Objective(nn.Module):
    """This `nn.Module` wraps the network and its loss function, so that `forward` gives the loss.

    `accelerate` synchronises gradients between processes only for a loss that `forward` computes.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.network = plan.network
        self.loss = plan.loss

    def forward(self, compute: Callable[..., Tensor]) -> Tensor:
        return compute(self.loss)


class _Loop:
    """A `_Loop` carries out one `Plan`, and holds the optimiser and the training state."""

    def __init__(self, plan: Plan) -> None:
        keep_freed_memory()
        self.plan = plan
        self.device = next(plan.network.parameters()).device
        self.accelerator = accelerator_for(self.device)
        self.objective = self.accelerator.prepare(_Objective(plan))
        self.optimiser = Optimiser(plan.groups)
        self.state = State()
        self.unread_losses: list[Tensor] = []

    def run(self) -> State:
        """Train to the end of the plan, and return the final state."""
        self._restore()
        plan = self.plan
        state = self.state
        started = time.perf_counter() - state.seconds
        saved_at = state.seconds
        done = plan.length.share(state.steps, state.seconds)
        plan.network.train()
        with (
            deferred_interrupts() as interrupt,
            track("Training", _WAYS_TO_SAVE_TIME) as show,
            tracked(plan.checkpoint) as log_history,
        ):
            log_history(state.history)
            while done < 1:
                # The learning rate is taken at the middle of the step, so that it is not zero at
                # either end of the schedule.
                middle = plan.length.share(state.steps + 0.5, state.seconds)
                self.unread_losses.append(self.update(state.steps, middle))
                state.steps += 1
                clocks, interrupted = zip(
                    *gather_from_processes((time.perf_counter() - started, interrupt.is_set())),
                    strict=True,
                )
                state.seconds = clocks[0]
                done = plan.length.share(state.steps, state.seconds)
                self._observe(done)
                log_history(state.history)
                # A new history entry empties the recent losses, and a short run adds one at every
                # step. The loss of that entry is shown then.
                recent = state.recent_losses or [entry["loss"] for entry in state.history[-1:]]
                if recent:
                    loss = statistics.fmean(recent)
                    show(done, f"loss {loss:.3f}  {state.tokens / state.seconds:,.0f} tokens/s")
                if any(interrupted) or state.seconds - saved_at >= plan.checkpoint_seconds:
                    self._save()
                    saved_at = gather_from_processes(time.perf_counter() - started)[0]
                if any(interrupted):
                    raise KeyboardInterrupt
        if state.best_weights is not None:
            plan.network.load_state_dict(state.best_weights)
        plan.network.eval()
        state.seconds = time.perf_counter() - started
        return state

    def update(self, step: int, done: float) -> Tensor:
        """Take one optimiser step, and return this process's share of the batch's loss.

        `done` is the fraction of training that is complete. The result is NaN if the gradient is
        not finite.
        """
        rank = self.accelerator.process_index
        processes = self.accelerator.num_processes
        # Dropout is seeded by the step, so a checkpoint need not store any random state.
        seed = np.random.SeedSequence([self.plan.seed, step, rank]).generate_state(1)[0]
        _seed_generators(int(seed), self.device)
        self.optimiser.unfreeze(done)
        batch = self.plan.batches.at(step)
        shard = batch[rank::processes]
        # A process with an empty shard must still take part in the exchange of gradients. It runs
        # one item, whose loss counts for nothing.
        is_idle = len(shard) == 0
        micro_batches = split_into_micro_batches(
            batch[:1] if is_idle else shard, self.plan.pass_tokens
        )
        losses = []
        for number, micro_batch in enumerate(micro_batches, start=1):
            # In gradient accumulation, the processes synchronise only after the last micro-batch.
            is_last = number == len(micro_batches)
            with nullcontext() if is_last else self.accelerator.no_sync(self.objective):
                loss = self._loss(micro_batch, batch)
                if is_idle:
                    loss = loss * 0
                # DDP averages the processes' gradients, but the shares of the loss must be summed.
                self.accelerator.backward(loss * processes)
            losses.append(loss.detach())
        self.state.tokens += sum(map(len, batch))
        gradient_norm = self.optimiser.step(done)
        # An `if` would make the host wait for the device at every step.
        return torch.where(gradient_norm.isfinite(), torch.stack(losses).sum(), torch.nan)

    def _loss(self, part: Sequence[Any], batch: Sequence[Any]) -> Tensor:
        # The batch is passed in a closure, because DDP would search a list's items for tensors.
        with autocast(self.device, bf16_scope(self.plan.network)):
            return self.objective(lambda loss: loss(part, batch))

    def _observe(self, done: float) -> None:
        """After a step, log the mean loss and score the validation data, if either is due.

        The weights with the best score so far are kept. `done` is the fraction of training that is
        complete.
        """
        state = self.state
        checks = self.plan.checks
        is_check_due = self.plan.score is not None and done * checks >= state.checks_done + 1 - 1e-9
        is_entry_due = is_check_due or done >= 1 or done * _HISTORY_POINTS >= len(state.history) + 1
        is_read_due = len(self.unread_losses) >= _ACCELERATOR_READ_EVERY
        if is_entry_due or is_read_due or self.device.type == "cpu":
            self._read_losses()
        if not is_entry_due:
            return
        loss = statistics.fmean(state.recent_losses)
        state.history.append(
            {"step": state.steps, "seconds": round(state.seconds, 2), "loss": loss}
        )
        state.recent_losses = []
        if is_check_due and self.plan.score is not None:
            state.checks_done = math.floor(done * checks + 1e-9)
            self.plan.network.eval()
            score, extra = self.plan.score()
            self.plan.network.train()
            state.history[-1]["selection_score"] = score
            if self.plan.watch and done < 1:
                self.plan.watch(score)
            if state.best_score is None or score >= state.best_score:
                state.best_step = state.steps
                state.best_score = score
                state.best_extra = extra
                # After the last step, the network itself holds the best weights.
                state.best_weights = self._copy_weights() if done < 1 else None

    def _copy_weights(self) -> dict[str, Tensor]:
        weights = self.plan.network.state_dict()
        return {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def _read_losses(self) -> None:
        """Copy the latest losses to the CPU, and raise an error if any is NaN or infinite."""
        if not self.unread_losses:
            return
        losses = np.sum(gather_from_processes(torch.stack(self.unread_losses).tolist()), axis=0)
        self.unread_losses = []
        if not np.isfinite(losses).all():
            raise TrainingError(
                f"Training diverged: the loss was not finite by step {self.state.steps:,}. Any "
                "earlier checkpoint is kept. Start again with a lower --lr."
            )
        self.state.recent_losses += losses.tolist()

    def _save(self) -> None:
        self._read_losses()
        if self.plan.checkpoint and self.accelerator.is_main_process:
            content = {
                # Predictions are objects, which a checkpoint that runs no code cannot hold.
                "state": vars(self.state) | {"best_extra": None},
                "weights": self.plan.network.state_dict(),
                "adamw": self.optimiser.adamw.state_dict(),
                "in_bf16": in_bf16(self.plan.network),
            }
            save_checkpoint(self.plan.checkpoint, content)

    def _restore(self) -> None:
        """Resume from the checkpoint file, if any: load the weights, optimiser and progress."""
        path = self.plan.checkpoint if self.accelerator.is_main_process else None
        # The main process sends the checkpoint to the others, since machines need not share a disk.
        saved = gather_from_processes(load_checkpoint(path) if path else None)[0]
        if saved:
            try:
                self.plan.network.load_state_dict(saved["weights"])
            except RuntimeError as error:
                raise InputError(
                    "The checkpoint's weights do not fit the network that this command makes: the "
                    "starting model or its vocabulary has changed. Start again with --overwrite."
                ) from error
            self.optimiser.adamw.load_state_dict(saved["adamw"])
            self.state = State(**saved["state"] | {"best_extra": None})
            # Training that began in fp32 stays in it, even on a CPU that would now choose bf16.
            if self.device.type == "cpu" and not saved.get("in_bf16"):
                undo_automatic_bf16(self.plan.network)
            if saved.get("in_bf16") and not in_bf16(self.plan.network):
                log.warning(
                    "The run began in bf16, which is not the faster precision on this machine. It "
                    "goes on in fp32, and so ends with slightly other weights than an unbroken run."
                )
            log.info(f"Resuming from step {self.state.steps:,}.")


def _seed_generators(seed: int, device: torch.device) -> None:
    # `torch.manual_seed` would record a stack trace for each absent kind of device, every step.
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
