"""Work is spread over the cores that the process may use, and the results do not change."""

import threading

import pytest
import torch

import tmcli
from tests.helpers.processes import python
from tests.helpers.readers import read
from tmcli.engine import batch_inference
from tmcli.engine.fast.packed import PackedEncoder


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    yield lambda: torch.set_num_threads(2)
    torch.set_num_threads(before)


def test_each_core_takes_its_own_batches(trained, samples, two_threads, monkeypatch):
    monkeypatch.setitem(batch_inference._INFERENCE_TOKENS, "cpu", 64)
    model = tmcli.load(trained("finetune", "news"), device="cpu")
    texts = [example.text for example in read(samples / "news")]
    expected = model.predict(texts)
    seen, states = set(), PackedEncoder.states

    def watched(self, *arguments):
        seen.add((threading.get_ident(), torch.get_num_threads()))
        return states(self, *arguments)

    monkeypatch.setattr(PackedEncoder, "states", watched)
    two_threads()
    assert model.predict(texts) == expected
    assert [count for _, count in seen] == [1, 1]
    assert torch.get_num_threads() == 2


SHOW_THREADS = """
import os, sys
os.environ.pop("OMP_NUM_THREADS")
os.environ.update([word.split("=") for word in sys.argv[1:]])
from tmcli.runs.processes import share_cores
share_cores()
import threadpoolctl, torch
print(torch.get_num_threads(), max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""


def test_a_cpu_quota_limits_every_library_unless_the_user_has_chosen():
    # joblib treats this variable as it treats a container's quota.
    assert python("-c", SHOW_THREADS, "LOKY_MAX_CPU_COUNT=1").split() == ["1", "1"]
    chosen = python("-c", SHOW_THREADS, "LOKY_MAX_CPU_COUNT=1", "OMP_NUM_THREADS=2")
    assert chosen.split()[1] == "2"
