"""The one training loop. It knows no task and no architecture."""

import math
import statistics
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.engine.batches import passes
from tmcli.engine.checkpoints import load_checkpoint, save_checkpoint
from tmcli.engine.devices import accelerator_for, autocast, from_all
from tmcli.engine.optimiser import Optimiser
from tmcli.engine.plan import Plan, State
from tmcli.engine.signals import deferred_interrupts
from tmcli.engine.tracking import tracked
from tmcli.errors import InputError, TrainingError
from tmcli.progress import log, track
from tmcli.runs.folder import logs_for

_HISTORY_POINTS = 100
# Reading a loss makes the host wait for the device, so a GPU's are read in bunches.
_ACCELERATOR_READ_EVERY = 20
_TRIAL_STEPS = 4
_SHORTCUTS = "--max-time, --epochs, less data or a smaller model"


def train(plan: Plan) -> State:
    """Train in place, going on from the plan's checkpoint if that exists.

    The network ends with its best weights where the plan can score them, else with its last.
    """
    return _Loop(plan).run()


def expected_seconds(plan: Plan) -> float:
    """Time a few steps as at the end, with nothing left frozen, and scale that to the plan."""
    loop, spans = _Loop(plan), []
    for step in range(_TRIAL_STEPS):
        started = time.perf_counter()
        float(loop.update(step, done=1.0))
        spans.append(time.perf_counter() - started)
    steps, limit = plan.length.steps, plan.length.seconds or math.inf
    return limit if steps is None else min(limit, steps * statistics.mean(spans[1:]))


class _Objective(nn.Module):
    """The loss as a module's `forward`, which is where `accelerate` syncs."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.network, self.loss = plan.network, plan.loss

    def forward(self, compute: Any) -> Tensor:
        return compute(self.loss)


class _Loop:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.device = next(plan.network.parameters()).device
        self.accelerator = accelerator_for(self.device)
        self.objective = self.accelerator.prepare(_Objective(plan))
        self.optimiser = Optimiser(plan.groups)
        self.state = State()
        self.unread: list[Tensor] = []

    def run(self) -> State:
        self._restore()
        plan, state = self.plan, self.state
        started = time.perf_counter() - state.seconds
        saved_at, done = state.seconds, plan.length.share(state.steps, state.seconds)
        plan.network.train()
        is_logged = plan.log_to and self.accelerator.is_main_process
        with (
            deferred_interrupts() as interrupt,
            track("Training", _SHORTCUTS) as show,
            tracked(logs_for(plan.checkpoint) if is_logged and plan.checkpoint else None) as note,
        ):
            note(state.history)
            while done < 1:
                # The rate at the middle of the step, so that neither end of a schedule is zero.
                middle = plan.length.share(state.steps + 0.5, state.seconds)
                self.unread.append(self.update(state.steps, middle))
                state.steps += 1
                clocks, stops = zip(
                    *from_all((time.perf_counter() - started, interrupt.is_set())), strict=True
                )
                state.seconds = clocks[0]
                done = plan.length.share(state.steps, state.seconds)
                self._observe(done)
                note(state.history)
                # An entry of the history takes up the recent losses, at every step of a short run.
                if recent := state.recent_losses or [entry["loss"] for entry in state.history[-1:]]:
                    loss = statistics.fmean(recent)
                    show(done, f"loss {loss:.3f}  {state.tokens / state.seconds:,.0f} tokens/s")
                if any(stops) or state.seconds - saved_at >= plan.checkpoint_seconds:
                    self._save()
                    saved_at = from_all(time.perf_counter() - started)[0]
                if any(stops):
                    raise KeyboardInterrupt
        if state.best_weights is not None:
            plan.network.load_state_dict(state.best_weights)
        plan.network.eval()
        state.seconds = time.perf_counter() - started
        return state

    def update(self, step: int, done: float) -> Tensor:
        """One optimiser step. Gives this process's share of the loss, NaN if it diverged."""
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        # Dropout depends on the step alone, so a checkpoint needs no generator's state.
        seed = np.random.SeedSequence([self.plan.seed, step, rank]).generate_state(1)[0]
        _seed_generators(int(seed), self.device)
        self.optimiser.unfreeze(done)
        batch = self.plan.batches.at(step)
        share = batch[rank::processes]
        # A process with nothing to do must still take part in the exchange of gradients.
        parts = passes(share if len(share) else batch[:1], self.plan.pass_tokens)
        losses = []
        for number, part in enumerate(parts, start=1):
            with (
                nullcontext() if number == len(parts) else self.accelerator.no_sync(self.objective)
            ):
                loss = self._loss(part, batch) * bool(len(share))
                # The processes' gradients are averaged, and the shares must be summed.
                self.accelerator.backward(loss * processes)
            losses.append(loss.detach())
        self.state.tokens += sum(map(len, batch))
        gradient_norm = self.optimiser.step(done)
        # An `if` would make the host wait for the device at every step.
        return torch.where(gradient_norm.isfinite(), torch.stack(losses).sum(), torch.nan)

    def _loss(self, part: Sequence[Any], batch: Sequence[Any]) -> Tensor:
        # Passed as a function, because DDP would search every item of a list for tensors.
        with autocast(self.device):
            return self.objective(lambda loss: loss(part, batch))

    def _observe(self, done: float) -> None:
        """Keep the history, and score the network when a check is due."""
        state, checks = self.state, self.plan.checks
        due = self.plan.score is not None and done * checks >= state.checks_done + 1 - 1e-9
        noted = due or done >= 1 or done * _HISTORY_POINTS >= len(state.history) + 1
        if noted or self.device.type == "cpu" or len(self.unread) >= _ACCELERATOR_READ_EVERY:
            self._read_losses()
        if not noted:
            return
        loss = statistics.fmean(state.recent_losses)
        state.history.append(
            {"step": state.steps, "seconds": round(state.seconds, 2), "loss": loss}
        )
        state.recent_losses = []
        if due and self.plan.score is not None:
            state.checks_done = math.floor(done * checks + 1e-9)
            self.plan.network.eval()
            score, extra = self.plan.score()
            self.plan.network.train()
            state.history[-1]["selection_score"] = score
            if self.plan.watch and done < 1:
                self.plan.watch(score)
            if state.best_score is None or score >= state.best_score:
                state.best_step, state.best_score, state.best_extra = state.steps, score, extra
                weights = self.plan.network.state_dict().items() if done < 1 else ()
                state.best_weights = {name: w.to("cpu", copy=True) for name, w in weights} or None

    def _read_losses(self) -> None:
        if not self.unread:
            return
        losses = np.sum(from_all(torch.stack(self.unread).tolist()), axis=0)
        self.unread = []
        if not np.isfinite(losses).all():
            raise TrainingError(
                f"The loss was no longer a number by step {self.state.steps:,}. Any earlier "
                "checkpoint is kept. Start again with a lower --lr."
            )
        self.state.recent_losses += losses.tolist()

    def _save(self) -> None:
        self._read_losses()
        if self.plan.checkpoint and self.accelerator.is_main_process:
            weights, adamw = self.plan.network.state_dict(), self.optimiser.adamw.state_dict()
            content = {"state": vars(self.state), "weights": weights, "adamw": adamw}
            save_checkpoint(self.plan.checkpoint, content)

    def _restore(self) -> None:
        path = self.plan.checkpoint if self.accelerator.is_main_process else None
        # Sent to the others, since machines need not share a disk.
        if saved := from_all(path and load_checkpoint(path))[0]:
            try:
                self.plan.network.load_state_dict(saved["weights"])
            except RuntimeError as error:
                raise InputError(
                    "The checkpoint's weights do not fit the network that this command makes: the "
                    "starting model or its vocabulary has changed. Start again with --overwrite."
                ) from error
            self.optimiser.adamw.load_state_dict(saved["adamw"])
            self.state = State(**saved["state"])
            log.info(f"Going on from step {self.state.steps:,}.")


def _seed_generators(seed: int, device: torch.device) -> None:
    # `torch.manual_seed` would record a stack trace for each absent kind of device, every step.
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
