"""One bounded, private cache of embeddings serves every command, and never changes a result."""

import shutil
import stat
from collections import Counter

import numpy as np
import pytest
from safetensors import numpy as safetensors

import tmcli
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.embeddings.store import EmbeddingStore, Entry


@pytest.fixture
def cache_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMCLI_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/embeddings.sqlite"


@pytest.fixture
def encoded(monkeypatch):
    """Return a counter of the texts that pass through an encoder."""
    counts = Counter()
    states = EncoderFeatures.states

    def counting(features, encoder, inputs, dtype):
        counts.update(inputs)
        return states(features, encoder, inputs, dtype)

    monkeypatch.setattr(EncoderFeatures, "states", counting)
    return counts


def test_a_text_is_encoded_once_across_commands_but_predict_leaves_no_trace(
    cli, small_bert, samples, write, tmp_path, cache_file, encoded
):
    model = ["--model", small_bert]
    cli("finetune", "sample:news", "--freeze", *model, "-o", tmp_path / "frozen")
    cli("embed", small_bert, samples / "news/train.csv", "-o", tmp_path / "train.npy")
    classes = write("classes.txt", "Business\nSports\nWorld\nSci/Tech")
    data = ["--unlabeled", "sample:news", "--test", "sample:news"]
    cli("zeroshot", classes, *data, *model, "-o", tmp_path / "zero")
    assert (len(encoded), max(encoded.values())) == (240 + 4, 1)
    before = cache_file.read_bytes()
    assert b"striker" not in before
    assert stat.S_IMODE(cache_file.stat().st_mode) == 0o600
    cli("predict", tmp_path / "frozen", "--text", "A new text.")
    assert cache_file.read_bytes() == before


def test_changing_any_one_weight_gives_fresh_embeddings(tiny_model, write, tmp_path, cache_file):
    model = shutil.copytree(tiny_model("bert"), tmp_path / "model")
    texts = write("texts.txt", "The team won.")
    tmcli.embed(model, texts, tmp_path / "before.npy")
    weights = safetensors.load_file(model / "model.safetensors")
    weights["encoder.layer.1.output.LayerNorm.bias"][7] += 1
    safetensors.save_file(weights, model / "model.safetensors", {"format": "pt"})
    tmcli.embed(model, texts, tmp_path / "after.npy")
    assert np.load(tmp_path / "after.npy")[0, 7] > np.load(tmp_path / "before.npy")[0, 7] + 0.05


def test_a_cached_text_still_gets_its_truncation_warning(cli, small_bert, write, cache_file):
    texts = write("texts.txt", "word " * 50)
    options = ["--long", "truncate", "--max-length", 16, "-o", texts.with_suffix(".npy")]
    for _ in range(2):
        assert "1 of 1 texts" in cli("embed", small_bert, texts, *options).err


def test_the_least_recently_used_entries_make_room(tmp_path):
    store = EmbeddingStore(tmp_path / "store.sqlite", max_bytes=200_000)
    keys = [bytes([number]) for number in range(100)]
    for key in keys:
        store.write({key: Entry(1, 0.0, key * 10_000)})
        assert store.read(keys[:1])[keys[0]].data == keys[0] * 10_000
    assert store.path.stat().st_size <= 210_000
    kept = store.known(keys)
    assert 10 < len(kept) < 20
    assert kept == {keys[0], *keys[1 - len(kept) :]}


@pytest.mark.parametrize("state", ["off", "damaged", "blocked"])
def test_without_a_usable_cache_the_embeddings_are_the_same(
    cli, small_bert, samples, tmp_path, monkeypatch, cache_file, state
):
    command = ["embed", small_bert, samples / "news/dev.csv", "-o"]
    cli(*command, tmp_path / "cached.npy")
    shutil.rmtree(cache_file.parent)
    if state == "off":
        monkeypatch.setenv("TMCLI_CACHE_MB", "0")
    elif state == "damaged":
        cache_file.parent.mkdir()
        cache_file.write_bytes(b"not a database" * 100)
    else:
        cache_file.parent.write_text("a file where the folder belongs")
    warnings = cli(*command, tmp_path / "fresh.npy").err.count("cannot be used")
    assert warnings == (state != "off")
    assert cache_file.exists() == (state == "damaged")
    np.testing.assert_allclose(
        np.load(tmp_path / "fresh.npy"), np.load(tmp_path / "cached.npy"), atol=1e-6
    )
