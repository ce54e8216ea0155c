"""The deep CNNs pool as torch does, and learn from texts of any length."""

import pytest
import torch
from torch.nn.functional import max_pool1d, pad

import tmcli
from tests.helpers.topics import topic_rows, topic_table
from tmcli.engine.convolution import k_max_pool, strided_max_pool

SIZES = [1, 2, 3, 4, 7, 12]


@pytest.mark.parametrize("stride", [2, 3])
def test_pooling_without_padding_equals_torchs_on_each_text(stride):
    rows = torch.randn(sum(SIZES), 5, generator=torch.Generator().manual_seed(0))
    ours, sizes = strided_max_pool(rows, SIZES, stride)
    expected = [
        max_pool1d(pad(text.T, (0, 2), value=-torch.inf), 3, stride).T for text in rows.split(SIZES)
    ]
    assert sizes == [*map(len, expected)]
    assert torch.equal(ours, torch.cat(expected))


def test_k_max_pooling_keeps_each_filters_highest_values():
    rows = torch.tensor([[1.0, 5], [3, 4], [2, 6], [9, 8]])
    assert k_max_pool(rows, [3, 1], 2).tolist() == [[3, 6, 2, 5], [9, 8, 0, 0]]


@pytest.mark.parametrize("method", ["dpcnn", "charcnn", "vdcnn"])
def test_it_learns_and_no_answer_depends_on_the_batch(write, tmp_path, method):
    data = write("a.csv", topic_table(400, 0, clarity=0.7))
    run = tmcli.baseline(
        data, tmp_path / "run", method=method, hidden="16,16,16", steps=150, lr=0.01
    )
    assert run["metrics"]["test"]["accuracy"] > 0.85
    texts = ["a", "?", *(text for text, _ in topic_rows(3, 1)), "alphaa " * 900]
    model = tmcli.load(tmp_path / "run")
    alone = [model.predict(text)[0]["score"] for text in texts]
    assert [record["score"] for record in model.predict(texts)] == pytest.approx(alone, abs=1e-4)


def test_options_that_do_not_fit_are_refused(cli, word_vectors, tmp_path):
    command = ["baseline", "sample:news", "-o", tmp_path, "--method"]
    assert "reads characters" in cli(*command, "vdcnn", "--vectors", word_vectors, status=2).err
    assert "equally wide" in cli(*command, "dpcnn", "--hidden", "8,16", status=2).err
