"""ELMo and Flair give contextual vectors, which the small networks read."""

import json
import shutil

import pytest
import torch

import tmcli
from tmcli.pretraining.bidirectional.encoders import ContextConfig, ContextualEncoder

SENTENCES = [("Ann", "flew", "to", "Oslo", "."), ("Go",), ("Ann", "sang", "é", "")]


def encoder_of(arch):
    torch.manual_seed(0)
    return ContextConfig(arch, 12, " .AGOaefglnostw\n").build().eval()


@pytest.fixture(scope="session", params=["elmo", "flair"])
def pretrained(request, shared_run):
    options = ["--arch", request.param, "--steps", 25, "--batch-size", 8]
    return shared_run(request.param, "pretrain", "sample:corpus", "sample:ner", *options)


@pytest.mark.parametrize("arch", ["elmo", "flair"])
def test_a_sentences_vectors_do_not_depend_on_its_batch(arch):
    encoder = encoder_of(arch)
    for words, together in zip(SENTENCES, encoder.word_vectors(SENTENCES), strict=True):
        assert together.shape == (len(words), encoder.vector_layers, 24)
        torch.testing.assert_close(together, encoder.word_vectors([words])[0], atol=5e-3, rtol=0)


@pytest.mark.parametrize("arch", ["elmo", "flair"])
def test_neither_direction_sees_the_token_that_it_predicts(arch):
    encoder = encoder_of(arch)
    rows = torch.randn(7, encoder.ahead[0].input_size)
    changed = rows.clone()
    changed[3] += 1
    differs = (encoder.states(rows, [7]) != encoder.states(changed, [7]))[:, -1].any(dim=2)
    assert differs[:, 0].tolist() == [False] * 3 + [True] * 4
    assert differs[:, 1].tolist() == [True] * 4 + [False] * 3


def test_flair_takes_the_states_beside_each_word():
    encoder = encoder_of("flair")
    rows = encoder.letters(torch.tensor(encoder.letter_ids("\n Ann flew \n")))
    ahead, back = encoder.ahead[0](rows)[0], encoder.back[0](rows.flip(0))[0].flip(0)
    expected = torch.nn.functional.layer_norm(torch.cat([ahead[[5, 10]], back[[1, 5]]], 1), [24])
    ours = encoder.word_vectors([("Ann", "flew")])[0][:, 0]
    torch.testing.assert_close(ours.float(), expected, atol=5e-3, rtol=0)


def test_pretraining_lowers_the_loss_and_stores_no_word(pretrained):
    losses = [json.loads(line)["loss"] for line in (pretrained / "history.jsonl").open()]
    assert sum(losses[-5:]) < sum(losses[:5])
    letters = ContextualEncoder.load(pretrained).config.letters
    assert list(letters) == sorted(set(letters))
    assert not any(b"Norway" in path.read_bytes() for path in pretrained.iterdir())


@pytest.mark.parametrize(("method", "data"), [("bilstm", "ner"), ("cnn", "news")])
def test_a_network_keeps_the_frozen_encoder_in_its_own_folder(pretrained, tmp_path, method, data):
    from safetensors.torch import load_file

    vectors = shutil.copytree(pretrained, tmp_path / "vectors")
    options = {"method": method, "vectors": vectors, "hidden": "16", "steps": 120, "lr": 0.01}
    run = tmcli.baseline(f"sample:{data}", tmp_path / "run", **options)
    shutil.rmtree(vectors)
    metric = run["headline_metric"]
    scores = tmcli.evaluate(tmp_path / "run", f"sample:{data}")
    assert scores[metric] == run["metrics"]["test"][metric] > {"ner": 0.15, "news": 0.4}[data]
    stored = load_file(tmp_path / "run/weights.safetensors")
    for name, weight in load_file(pretrained / "weights.safetensors").items():
        assert torch.equal(stored[f"context.encoder.{name}"], weight)


def test_it_is_no_model_to_predict_with_or_to_continue(cli, pretrained, tmp_path):
    assert "--vectors" in cli("predict", pretrained, "--text", "a", status=2).err
    linear = ["--method", "logreg", "--vectors", pretrained, "-o", tmp_path]
    assert "--method bilstm" in cli("baseline", "sample:news", *linear, status=2).err
    again = cli("pretrain", "sample:news", "--model", pretrained, "-o", tmp_path, status=2)
    assert "cannot be trained further" in again.err


def test_the_size_of_a_corpus_counts_each_chinese_character_as_a_word(cli, write, tmp_path):
    corpus = write("a.txt", "".join(f"我的 iPhone手机 {number}\n" for number in range(30)))
    options = ["--arch", "flair", "--steps", 1, "--documents", "line", "-o", tmp_path / "run"]
    assert "30 documents, 180 words" in cli("pretrain", corpus, *options).err
