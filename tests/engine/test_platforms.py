"""These tests simulate what Windows, MPS and some models lack."""

import os
import sys

import numpy as np
import pytest
import torch

import tmcli
from tmcli.engine import devices, precision
from tmcli.engine.fast import attention
from tmcli.engine.fast.layout import Layout
from tmcli.settings.model_options import DeviceOptions


@pytest.mark.parametrize("is_built", [True, False])
def test_flash_attention_is_used_only_where_torch_has_it(monkeypatch, is_built):
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: is_built)
    assert attention.suits_flash(torch.zeros(3, 64, dtype=torch.bfloat16), heads=2) == is_built


def test_mps_gets_attention_dropout_without_its_kernel(monkeypatch):
    layout = Layout(np.array([2, 5]), [slice(0, 2)], 2, torch.device("cpu"))
    query, key, value = torch.randn(3, 7, 8, generator=torch.Generator().manual_seed(0))
    expected = attention.attend_in_blocks(query, key, value, layout, layout, 0.0)
    monkeypatch.setattr(attention, "_is_mps", lambda tensor: True)
    monkeypatch.setattr(attention, "scaled_dot_product_attention", None)
    # So small a dropout changes no number.
    torch.testing.assert_close(
        attention.attend_in_blocks(query, key, value, layout, layout, 1e-12), expected
    )


def test_one_process_may_train_on_two_devices():
    for device in map(torch.device, ("meta", "cpu")):
        model = devices.accelerator_for(device).prepare(torch.nn.Linear(1, 1, device=device))
        assert model.weight.device == device


def test_a_model_keeps_its_precision_when_another_is_loaded(trained, monkeypatch):
    monkeypatch.setattr(devices, "has_bf16", lambda kind: True)
    exact = tmcli.load(trained("finetune", "news"), device="cpu")
    before = exact.predict("The striker scored")
    other = devices.place(torch.nn.Linear(1, 1), DeviceOptions(device="cpu", precision="bf16"))
    assert precision.in_bf16(torch.nn.Sequential(other))
    assert exact.predict("The striker scored") == before


def test_word2vec_on_windows_reads_a_path_that_is_not_ascii(tmp_path, monkeypatch):
    from gensim.models import Word2Vec

    from tmcli.pretraining.vectors import training

    train = Word2Vec.train

    def without_files(model, *, corpus_file=None, **options):
        assert corpus_file is None
        return train(model, **options)

    monkeypatch.setattr(Word2Vec, "train", without_files)
    monkeypatch.setattr(training, "sys", type("Windows", (), {"platform": "win32"}))
    tmcli.vectors_train("sample:news", tmp_path / "Zoë", min_count=1, epochs=1, threads=1)
    assert tmcli.vectors_similar(tmp_path / "Zoë", "the")["nearest"]


def test_mpnet_reads_a_text_of_its_full_length(tiny_model, write, tmp_path):
    path = write("a.txt", "goal " * 2000)
    options = {"max_length": 510, "long": "truncate"}
    assert tmcli.embed(tiny_model("mpnet"), path, tmp_path / "a.npy", **options)["width"] == 32
    with pytest.raises(tmcli.InputError, match="takes 510"):
        tmcli.embed(tiny_model("mpnet"), path, tmp_path / "a.npy", max_length=512)


def test_a_translator_without_a_target_language_says_so(tiny_seq2seq, tmp_path, monkeypatch):
    from transformers import PreTrainedTokenizerBase

    monkeypatch.setattr(PreTrainedTokenizerBase, "tgt_lang", None, raising=False)
    with pytest.raises(tmcli.InputError, match="tgt_lang"):
        tmcli.finetune("sample:translation", tmp_path, model=tiny_seq2seq("bart"))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux allows such a name.")
def test_a_latin_1_file_name_is_refused_before_training(cli, write, tmp_path):
    path = write(os.fsdecode(b"caf\xe9.csv"), "text,label\n")
    assert "is not UTF-8" in cli("baseline", path, "-o", tmp_path / "run", status=2).err


def test_help_shows_no_type_beside_its_own_flag(cli):
    assert "<bool>" not in cli("predict", "--help").out


def test_a_truncation_warning_names_its_split(cli, small_bert, tmp_path):
    options = ["--long", "truncate", "--max-length", 8, "--steps", 1, "-o", tmp_path]
    told = cli("finetune", "sample:news", "--model", small_bert, *options).err
    assert all(f"{split} texts" in told for split in ("training", "validation", "test"))
