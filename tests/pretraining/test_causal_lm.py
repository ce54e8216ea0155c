"""These tests cover causal language models: probabilities, perplexity, and ULMFiT's stages."""

import json
import math
import random
from collections import Counter

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import tmcli
from tmcli.pretraining.causal_lm.networks import AwdLstm, new_network
from tmcli.pretraining.causal_lm.ngram import KneserNey
from tmcli.pretraining.causal_lm.sampled_softmax import draw_candidates
from tmcli.pretraining.causal_lm.vocabulary import END_OF_DOCUMENT

ARCHITECTURES = ["ngram", "feedforward", "awd-lstm"]
every_architecture = pytest.mark.parametrize("arch", ARCHITECTURES)


@pytest.fixture(scope="module")
def models(cli, tmp_path_factory):
    """On lines whose last word repeats the first, five words earlier."""
    folder, draw = tmp_path_factory.mktemp("language"), random.Random(0)
    lines = [
        f"{(name := draw.choice(['ann', 'bob', 'cy', 'di']))} saw "
        f"{' '.join(draw.choices('pqrstuv', k=2))} and {name}"
        for _ in range(600)
    ]
    (folder / "corpus.txt").write_text("\n".join(lines))
    for arch in ARCHITECTURES:
        options = ["--vocab", folder / "ngram", "--steps", 250, "--batch-size", 8]
        options = [*options, "--max-length", 28] * (arch != "ngram")
        cli("pretrain", folder / "corpus.txt", "--arch", arch, *options, "-o", folder / arch)
    return folder


def probabilities(model, text):
    return {one["token"]: one["score"] for one in model.predict([text], top_k=10**6)[0]["next"]}


@every_architecture
@pytest.mark.parametrize(
    "text", ["", "ann", "bob saw p q and", "never seen before", "p " * 3000], ids=len
)
def test_the_probabilities_sum_to_one(models, arch, text):
    found = probabilities(tmcli.load(models / arch), text)
    assert len(found) == 15
    assert min(found.values()) > 0
    assert sum(found.values()) == pytest.approx(1, abs=1e-6)


@every_architecture
def test_perplexity_is_that_of_predicting_a_word_at_a_time(cli, models, write, arch):
    texts, model, logs = ["Ann saw p zebra and ann", "di saw"], tmcli.load(models / arch), []
    for words in (text.lower().split() for text in texts):
        for at, word in enumerate([*words, "<eos>"]):
            found = probabilities(model, " ".join(words[:at]))
            logs.append(math.log(found.get(word, found["<unk>"])))
    path = write("a.txt", "\n".join(texts))
    scores = cli("evaluate", models / arch, path, "--documents", "line", "--json").json
    assert scores["perplexity"] == pytest.approx(math.exp(-np.mean(logs)), rel=1e-4)
    assert (scores["words"], scores["unknown_rate"]) == (10, 0.1)


def test_only_the_lstm_remembers_past_its_order(models):
    runs = {arch: json.loads((models / arch / "run.json").read_text()) for arch in ARCHITECTURES}
    found = {arch: run["metrics"]["dev"]["perplexity"] for arch, run in runs.items()}
    assert min(found, key=found.get) == "awd-lstm"
    assert probabilities(tmcli.load(models / "awd-lstm"), "cy saw p q and")["cy"] > 0.8
    assert max(found.values()) < 4


def test_perplexities_share_a_table_only_on_one_vocabulary(cli, models, lstm, bert, tmp_path):
    cli("pretrain", models / "corpus.txt", "--arch", "ngram", "--cased", "-o", tmp_path / "cased")
    folders = [*(models / arch for arch in ARCHITECTURES), tmp_path / "cased", lstm, bert]
    cli("report", *folders, "-o", tmp_path / "r.md")
    tables = [b for b in (tmp_path / "r.md").read_text().split("\n\n") if b.startswith("|")]
    assert sorted(len(t.strip().split("\n")) - 2 for t in tables if "perplexity" in t) == [1, 1, 3]
    assert not any("perplexity" in table and "MLM" in table for table in tables)


def kneser_ney(documents, order, size):
    """From the definition, in dictionaries."""
    padded = [(END_OF_DOCUMENT,) * (order - 1) + tuple(ids) for ids in documents]
    grams = (ids[at : at + order] for ids in padded for at in range(len(ids) - order + 1))
    levels = [Counter(grams)]
    while len(levels) < order:
        levels.insert(0, Counter(gram[1:] for gram in levels[0]))

    def chance(history, word):
        lower = chance(history[1:], word) if history else 1 / size
        counts = levels[len(history)]
        after = {gram[-1]: count for gram, count in counts.items() if gram[:-1] == history}
        n = Counter(counts.values())
        y = n[1] / (n[1] + 2 * n[2])
        discount = [0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))]
        left = sum(discount[min(count, 3)] for count in after.values())
        own = after.get(word, 0) - discount[min(after.get(word, 0), 3)]
        return (own + left * lower) / sum(after.values()) if after else lower

    return chance


def test_the_ngram_model_is_modified_kneser_ney():
    draw, size = np.random.default_rng(1), 400
    documents = [[*(2 + draw.zipf(1.5, 9) % (size - 2)), END_OF_DOCUMENT] for _ in range(200)]
    ours = KneserNey.count(np.concatenate(documents), 3, size)
    reference = kneser_ney(documents, 3, size)
    for history in [
        (END_OF_DOCUMENT, END_OF_DOCUMENT),
        (END_OF_DOCUMENT, 3),
        (3, 3),
        (4, 5),
        (0, 3),
        (3, 0),
    ]:
        expected = [reference(history, word) for word in range(30)]
        assert ours.next_word_probabilities(np.array(history))[:30] == pytest.approx(
            expected, rel=1e-5
        )


def test_the_sampled_softmax_has_the_whole_sum_on_average():
    draw = np.random.default_rng(0)
    appeal, weights, answers = draw.zipf(2, 500) + 1.0, draw.random(500), np.array([3, 77, 3])
    samples = [draw_candidates(answers, appeal, 50, draw) for _ in range(2000)]
    assert all(len(one.words) == 50 and {3, 77} <= set(one.words) for one in samples)
    sums = [weights[one.words] @ np.exp(one.log_weights) for one in samples]
    assert np.mean(sums) == pytest.approx(weights.sum(), rel=0.015)


def test_weights_are_dropped_once_for_all_steps_and_only_in_training():
    torch.manual_seed(0)
    network, read = AwdLstm(50, "tiny"), np.random.default_rng(0).integers(50, size=(12, 40))
    network.dropout = 0.5
    for mode, share in ((network.train, 0.5), (network.eval, 0)):
        mode().zero_grad()
        network(read)[0].sum().backward()
        unused = (network.layers[-1].weight_hh_l0.grad == 0).float().mean()
        assert unused == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("arch", ARCHITECTURES[1:])
def test_a_long_text_is_read_in_parts_with_no_loss(monkeypatch, arch):
    network = new_network({"arch": arch, "preset": "tiny", "order": 4}, 30).eval()
    texts = [np.arange(2, 25), np.arange(5, 9)]
    whole = network.states(texts)
    monkeypatch.setattr("tmcli.pretraining.causal_lm.networks._STEPS_AT_ONCE", 2)
    torch.testing.assert_close(network.states(texts), whole)


def test_base_is_the_papers_size_with_tied_embeddings():
    with torch.device("meta"):
        network = AwdLstm(10_000, "base")
    shapes = [(layer.input_size, layer.hidden_size) for layer in network.layers]
    assert shapes == [(400, 1150), (1150, 1150), (1150, 400)]
    # Merity et al. give 24 M on the Penn Treebank's 10,000 words.
    assert round(network.parameter_count() / 1e6) == 24


def test_going_on_adds_new_words_and_keeps_the_old(cli, models, tmp_path):
    start = models / "awd-lstm"
    cli("pretrain", "sample:news", "--model", start, "--steps", 0, "-o", tmp_path)
    old, new = (json.loads((f / "words.json").read_text())["words"] for f in (start, tmp_path))
    before, after = (
        load_file(f / "weights.safetensors")["words.weight"] for f in (start, tmp_path)
    )
    assert new[: len(old)] == old
    assert torch.equal(after[: len(old)], before)
    torch.testing.assert_close(after[new.index("team")], before.mean(dim=0))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--arch ngram --epochs 2", "--epochs does nothing for --arch ngram"),
        ("--arch awd-lstm --mask-rate 0.3", "--mask-rate does nothing"),
        ("--model ngram", "counted afresh"),
        ("--model awd-lstm --arch feedforward", "run with --arch feedforward"),
        ("--vocab ngram", "does not suit --arch bert"),
    ],
)
def test_settings_of_another_kind_are_refused(cli, models, monkeypatch, arguments, cause):
    monkeypatch.chdir(models)
    assert cause in cli("pretrain", "corpus.txt", *arguments.split(), "-o", "new", status=2).err
