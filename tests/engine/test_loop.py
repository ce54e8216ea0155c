"""These tests cover the training loop's mathematics, its checkpoints and its failures."""

import copy
import math
import os
import signal
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch import nn

from tmcli.engine import loop
from tmcli.engine.batches import Shuffled, WeightBalancedBatches
from tmcli.engine.optimiser import decay_groups, slanted_triangle, warm_up_and_decay
from tmcli.engine.plan import Length, Plan
from tmcli.errors import InputError, TrainingError

POINTS = torch.randn(30, 5, generator=torch.Generator().manual_seed(0))


def regression(steps=12, dropout=0.0, **changes):
    """A plan with gradients large enough to be clipped."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 6), nn.Dropout(dropout), nn.Linear(6, 1))

    def loss(part, batch):
        rows = torch.stack(list(part))
        return (network(rows[:, :4])[:, 0] - 9 * rows[:, 4]).square().sum() / len(batch)

    groups = decay_groups(network, 0.05, warm_up_and_decay(0.25))
    return replace(
        Plan(network, loss, Shuffled(list(POINTS), 8, 0), groups, Length(steps), seed=0), **changes
    )


def weights(plan):
    return copy.deepcopy(plan.network.state_dict())


def test_the_loop_is_adamw_with_clipping_and_a_linear_schedule():
    ours, plain = regression(), regression()
    loop.train(ours)
    matrices, biases = ([p for p in plain.network.parameters() if p.ndim == n] for n in (2, 1))
    adamw = torch.optim.AdamW(
        [{"params": matrices, "weight_decay": 0.01}, {"params": biases, "weight_decay": 0}]
    )
    for step in range(12):
        for group in adamw.param_groups:
            group["lr"] = 0.05 * np.interp(step + 0.5, [0, 3, 12], [0, 1, 0])
        plain.loss(plain.batches.at(step), plain.batches.at(step)).backward()
        assert nn.utils.clip_grad_norm_(plain.network.parameters(), 1.0) > 1
        adamw.step()
        adamw.zero_grad()
    torch.testing.assert_close(weights(ours), weights(plain))


def test_an_epoch_has_every_example_once_in_a_new_order():
    batches = Shuffled(range(30), 8, seed=0)
    first, second = (
        [item for step in steps for item in batches.at(step)] for steps in (range(4), range(4, 8))
    )
    assert sorted(first) == sorted(second) == list(range(30))
    assert first != second


def test_a_batch_split_into_passes_gives_the_same_weights():
    whole, split = regression(), regression(pass_tokens=15)
    sizes = []
    loop.train(whole)
    loop.train(
        replace(split, loss=lambda part, batch: sizes.append(len(part)) or split.loss(part, batch))
    )
    assert max(sizes) == 3
    torch.testing.assert_close(weights(split), weights(whole))


def test_the_best_check_is_kept():
    plan, seen = regression(), []

    def score():
        seen.append(weights(plan))
        return [0.5, 0.9, 0.7][len(seen) - 1], len(seen)

    state = loop.train(replace(plan, score=score))
    assert (state.best_step, state.best_extra, len(seen)) == (8, 2, 3)
    torch.testing.assert_close(weights(plan), seen[1], atol=0, rtol=0)


def test_a_time_limit_fits_the_whole_schedule(monkeypatch):
    plan, now, shares = regression(length=Length(None, 10.0)), [0.0], []
    monkeypatch.setattr(loop.time, "perf_counter", lambda: now[0])

    def schedule(done):
        shares.append(done)
        now[0] += 1
        return 1.0

    assert (
        loop.train(replace(plan, groups=[replace(plan.groups[0], schedule=schedule)])).steps == 10
    )
    assert shares == pytest.approx(np.arange(10) / 10)


@pytest.mark.parametrize("stop_at", [1, 4, 6, 11])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, stop_at, number):
    def plan():
        made = regression(dropout=0.3, checkpoint=tmp_path / "checkpoint.pt")
        return replace(made, score=lambda: (-abs(float(made.network[2].bias.detach()) - 0.3), None))

    unbroken, broken, resumed = plan(), plan(), plan()
    expected, calls = loop.train(unbroken), []

    def interrupting(part, batch):
        calls.append(part)
        if len(calls) == stop_at:
            os.kill(os.getpid(), number)
        return broken.loss(part, batch)

    with pytest.raises(KeyboardInterrupt):
        loop.train(replace(broken, loss=interrupting))
    state = loop.train(
        replace(resumed, loss=lambda *batch: calls.append(0) or resumed.loss(*batch))
    )
    assert len(calls) == 12
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)
    assert [entry["loss"] for entry in state.history] == [
        entry["loss"] for entry in expected.history
    ]


def test_a_loss_that_turns_nan_stops_at_once_and_leaves_the_checkpoint(tmp_path):
    plan, calls = regression(checkpoint=tmp_path / "checkpoint.pt", checkpoint_seconds=0), []

    def loss(part, batch):
        calls.append(part)
        return plan.loss(part, batch) * (float("nan") if len(calls) == 5 else 1)

    with pytest.raises(TrainingError, match=r"step 5.*--lr"):
        loop.train(replace(plan, loss=loss))
    saved = torch.load(plan.checkpoint, weights_only=True)
    assert saved["state"]["steps"] == 4
    assert all(weight.isfinite().all() for weight in saved["weights"].values())


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_checkpoint_of_another_shape_is_refused(tmp_path):
    plan = regression(steps=3, checkpoint=tmp_path / "checkpoint.pt", checkpoint_seconds=0)
    loop.train(plan)
    saved = torch.load(plan.checkpoint, weights_only=True)
    saved["weights"] = {name: weight[:-1] for name, weight in saved["weights"].items()}
    torch.save(saved, plan.checkpoint)
    with pytest.raises(InputError, match="--overwrite"):
        loop.train(plan)


def test_a_full_disk_is_named_and_leaves_the_checkpoint(tmp_path, monkeypatch):
    plan = regression(steps=3, checkpoint=tmp_path / "checkpoint.pt", checkpoint_seconds=0)
    loop.train(plan)
    before = plan.checkpoint.read_bytes()
    save = torch.save

    def save_to_a_full_disk(state, file):
        file.write(b"the start")
        with Path("/dev/full").open("wb", buffering=0) as full:
            save(state, full)

    monkeypatch.setattr(torch, "save", save_to_a_full_disk)
    with pytest.raises(TrainingError, match=r"No space left.*--resume"):
        loop.train(replace(plan, length=Length(9)))
    assert plan.checkpoint.read_bytes() == before


@pytest.mark.parametrize("model_type", ["bert", "roberta"])
def test_training_only_the_reachable_rows_changes_nothing(
    cli, tiny_model, model_type, tmp_path, monkeypatch
):
    command = ["finetune", "sample:news", "--model", tiny_model(model_type), "--steps", 8, "--json"]
    ours = cli(*command, "-o", tmp_path / "rows").json
    monkeypatch.setattr(
        "tmcli.methods.transformer.finetuning.finetune.only_reachable_rows",
        lambda *_: nullcontext(),
    )
    whole = cli(*command, "-o", tmp_path / "whole").json
    assert ours["metrics"] == whole["metrics"]
    saved = [load_file(tmp_path / name / "model.safetensors") for name in ("rows", "whole")]
    torch.testing.assert_close(*saved, atol=1e-5, rtol=1e-4)
    start = (
        transformers.AutoModel.from_pretrained(tiny_model(model_type)).get_input_embeddings().weight
    )
    moved = (saved[0][f"{model_type}.embeddings.word_embeddings.weight"] != start).any(dim=1)
    assert 100 < moved.sum() < len(moved)


def test_a_short_run_shows_its_loss_at_every_step(monkeypatch):
    shown = []
    monkeypatch.setattr(loop, "track", lambda *_: nullcontext(lambda *update: shown.append(update)))
    state = loop.train(regression(steps=4))
    assert [share for share, _ in shown] == [0.25, 0.5, 0.75, 1]
    assert shown[-1][1].startswith(f"loss {state.history[-1]['loss']:.3f}")


@pytest.mark.parametrize("steps", [10, 100, 1230])
def test_the_slanted_triangle_is_the_papers(steps):
    cut = math.floor(steps * 0.1)
    for step in range(steps):
        share = step / cut if step < cut else 1 - (step - cut) / (cut * (1 / 0.1 - 1))
        assert slanted_triangle(step / steps) == pytest.approx((1 + share * 31) / 32)


def test_batches_by_weight_hold_every_item_once_and_are_even():
    weights = [1 + (7 * n) % 40 for n in range(200)]
    batches = WeightBalancedBatches(range(200), weights, 20, seed=0)
    epoch = [batches.at(step) for step in range(20, 40)]
    assert sorted(item for batch in epoch for item in batch) == list(range(200))
    loads = [sum(weights[item] for item in batch) for batch in epoch]
    assert max(abs(load - sum(weights) / 20) for load in loads) < 40
    assert all(
        WeightBalancedBatches("abc", [1000, 1, 1], 3, seed).at(s)
        for seed in range(4)
        for s in range(3)
    )
