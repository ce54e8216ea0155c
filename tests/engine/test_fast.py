"""Each of our kernels gives the results of torch's own operations."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from tmcli.engine import loop
from tmcli.engine.bilstm import BiLstm
from tmcli.engine.fast import attention, chunked_loss
from tmcli.engine.fast.dropout import Dropout, add_dropped
from tmcli.engine.fast.layout import Layout
from tmcli.engine.plan import Length

HEADS, SIZE = 2, 8
LENGTHS, GROUPS = np.array([3, 5, 9, 12]), [slice(0, 2), slice(2, 4)]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def problem(queries, device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    layouts = [Layout(sizes, GROUPS, HEADS, torch.device(device)) for sizes in (queries, LENGTHS)]
    inputs = [
        torch.randn(sizes.sum(), HEADS * SIZE, device=device, dtype=dtype, requires_grad=True)
        for sizes in (queries, LENGTHS, LENGTHS)
    ]
    return inputs, layouts


def by_sequence(flat, lengths):
    return [part.view(-1, HEADS, SIZE).transpose(0, 1) for part in flat.split(lengths.tolist())]


def assert_same_with_gradients(ours, reference, inputs, **tolerance):
    torch.testing.assert_close(ours, reference, **tolerance)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad(output, inputs, weights) for output in (ours, reference))
    torch.testing.assert_close(*gradients, **tolerance)


@pytest.mark.parametrize("queries", [LENGTHS, np.array([1, 1, 1, 1]), np.array([2, 0, 9, 4])])
def test_attention_with_dropout_is_the_reference_under_the_same_mask(monkeypatch, queries):
    inputs, layouts = problem(queries)
    masks = []

    def recorded(like, rate):
        keep = (torch.rand(like.shape) > rate).to(torch.uint8)
        masks.extend(keep.split(HEADS))
        return keep, 1 / (1 - rate)

    monkeypatch.setattr(attention, "keep_mask", recorded)
    ours, expected = attention.attend(*inputs, *layouts, 0.25), []
    sequences = map(by_sequence, inputs, (queries, LENGTHS, LENGTHS))
    for query, key, value, keep in zip(*sequences, masks, strict=True):
        weights = (query @ key.mT / SIZE**0.5).softmax(-1) * keep[
            :, : query.shape[1], : key.shape[1]
        ]
        expected.append((weights / 0.75 @ value).transpose(0, 1).flatten(1))
    assert_same_with_gradients(ours, torch.cat(expected), inputs)


def varlen_as_documented(query, key, value, query_offsets, key_offsets, most_queries, most_keys):
    assert (most_queries, most_keys) == (query_offsets.diff().max(), key_offsets.diff().max())
    assert query_offsets.dtype == key_offsets.dtype == torch.int32
    parts = [
        scaled_dot_product_attention(
            *(x.transpose(0, 1) for x in (query[a:b], key[c:d], value[c:d]))
        )
        for (a, b), (c, d) in zip(pairwise(query_offsets), pairwise(key_offsets), strict=True)
    ]
    return torch.cat(parts, dim=1).transpose(0, 1)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_cuda])]
)
def test_unpadded_attention_equals_the_padded(monkeypatch, device):
    if device == "cpu":
        monkeypatch.setattr(attention, "varlen_attn", varlen_as_documented)
    dtype, tolerance = (torch.float32, 1e-5) if device == "cpu" else (torch.bfloat16, 5e-2)
    inputs, layouts = problem(np.array([2, 1, 9, 4]), device, dtype)
    ours, padded = (
        attention.attend_unpadded(*inputs, *layouts),
        attention.attend_in_blocks(*inputs, *layouts, 0.0),
    )
    assert_same_with_gradients(ours, padded, inputs, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("drop", [Dropout(0.1), lambda ones: add_dropped(0 * ones, ones, 0.1)])
def test_dropout_has_its_rate_and_keeps_the_mean(drop):
    torch.manual_seed(0)
    first, second = (drop(torch.ones(999, 501)) for _ in range(2))
    assert float((first == 0).float().mean()) == pytest.approx(0.1, abs=0.002)
    assert float(first.mean()) == pytest.approx(1, abs=0.003)
    assert float(((first == 0) & (second == 0)).float().mean()) == pytest.approx(0.01, abs=0.001)


@pytest.mark.parametrize("spread", [1, 200])
def test_the_word_loss_in_blocks_is_cross_entropy(monkeypatch, spread):
    monkeypatch.setattr(chunked_loss, "_LOGITS_AT_ONCE", 0)
    torch.manual_seed(0)
    decoder, targets = torch.nn.Linear(8, 50).double(), torch.randint(50, (700,))
    states = (spread * torch.randn(700, 8, dtype=torch.float64)).requires_grad_()
    assert_same_with_gradients(
        chunked_loss.summed_word_loss(states, decoder, targets),
        cross_entropy(decoder(states), targets, reduction="sum"),
        [states, *decoder.parameters()],
    )


@pytest.mark.gpu
@needs_cuda
def test_a_gpu_step_does_not_wait_for_the_device(tiny_model, samples):
    from dataclasses import replace

    from benchmarks.speed.tmcli_side import finetuning

    method = finetuning(str(samples / "news"), str(tiny_model("bert")))
    with method.trainable():
        plan = method.plan()

        class Watched:
            per_epoch = plan.batches.per_epoch

            def at(self, step):
                # In a run this long, no loss is read before the tenth step.
                torch.cuda.set_sync_debug_mode("error" if 2 <= step < 8 else "default")
                return plan.batches.at(step)

        assert loop.train(replace(plan, batches=Watched(), length=Length(1000))).steps == 1000


def test_the_bilstm_equals_torchs_on_each_sequence():
    torch.manual_seed(0)
    ours, stock, sizes = BiLstm(3, 4), torch.nn.LSTM(3, 4, bidirectional=True), [5, 0, 300, 1, 290]
    back = {f"{name}_reverse": weight for name, weight in ours.back.state_dict().items()}
    stock.load_state_dict(ours.ahead.state_dict() | back)
    rows = torch.randn(sum(sizes), 3)
    expected = torch.cat([stock(part)[0] for part in rows.split(sizes) if len(part)])
    torch.testing.assert_close(ours(rows, sizes), expected)
