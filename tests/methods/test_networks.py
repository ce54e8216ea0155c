"""These tests cover the small networks and ULMFiT's classifier, beyond `test_contract.py`."""

import itertools
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import softmax

import tmcli
from tmcli.data.text.private_terms import TermIndex
from tmcli.engine.convolution import Convolution
from tmcli.engine.pooling import attention_pooled
from tmcli.inference.load import ModelInfo
from tmcli.methods.networks.crf import crf_loss
from tmcli.pretraining.vectors.files import read_vectors
from tmcli.settings.model_options import LoadSettings


def test_a_hidden_layer_learns_the_xor_that_a_linear_model_cannot(cli, write, tmp_path):
    # With a word between them, the two make no pair for TF-IDF.
    rows = "yes and left,a\nyes and right,b\nno and left,b\nno and right,a\n"
    data = write("xor.csv", "text,label\n" + rows * 8)

    def accuracy(*options):
        splits = ["--test", data, "--keep-overlap", "--dev-size", 0, "--overwrite", "--json"]
        run = cli("baseline", data, *splits, *options, "-o", tmp_path / "run").json
        return run["metrics"]["test"]["accuracy"]

    network = ["--method", "ffn", "--dropout", 0, "--steps", 150, "--lr", 0.02]
    assert accuracy(*network, "--hidden", 16) == 1
    assert accuracy(*network, "--hidden", "8,8", "--activation", "tanh") == 1
    assert accuracy(*network, "--hidden", 0) <= 0.75
    assert accuracy("--method", "logreg") <= 0.75


def test_the_crf_loss_is_that_of_listing_every_sequence():
    torch.manual_seed(0)
    sizes, transitions = [3, 1, 4], torch.randn(3, 3, requires_grad=True)
    logits, tags = torch.randn(8, 3, requires_grad=True), torch.randint(3, (8,))

    def score(rows, path):
        moves = sum(transitions[a, b] for a, b in itertools.pairwise(path))
        return rows[range(len(path)), [*path]].sum() + moves

    expected = 0
    for rows, right in zip(logits.split(sizes), tags.split(sizes), strict=True):
        paths = itertools.product(range(3), repeat=len(rows))
        total = torch.stack([score(rows, path) for path in paths]).logsumexp(0)
        expected = expected + total - score(rows, right.tolist())
    found = crf_loss(logits, transitions, tags, sizes)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, [logits, transitions]) for loss in (found, expected))
    )


def test_the_convolution_is_torchs_on_each_text_alone():
    torch.manual_seed(0)
    layer, rows, sizes = Convolution(4, 6, (3, 4, 5)), torch.randn(10, 4), [1, 7, 2]
    offsets, expected = [0, 1, -1, 2, -2], []
    for span, linear in zip(layer.spans, layer.filters, strict=True):
        kernel = linear.weight.view(6, span, 4)[:, np.argsort(offsets[:span])].transpose(1, 2)
        texts = [
            torch.nn.functional.pad(t.T, ((span - 1) // 2, span // 2)) for t in rows.split(sizes)
        ]
        expected.append(torch.cat([torch.conv1d(text, kernel, linear.bias).T for text in texts]))
    torch.testing.assert_close(layer(rows, sizes), torch.cat(expected, dim=1))


def test_attention_pooling_is_a_softmax_over_each_text():
    torch.manual_seed(0)
    rows, scores, sizes = torch.randn(9, 4), 100 * torch.randn(9, 1), [5, 1, 3]
    pairs = zip(rows.split(sizes), scores.split(sizes), strict=True)
    expected = torch.stack([(own * weights.softmax(0)).sum(0) for own, weights in pairs])
    torch.testing.assert_close(attention_pooled(rows, scores, sizes), expected)


@pytest.mark.parametrize("method", ["ffn", "cnn", "bilstm", "ulmfit"])
def test_a_text_does_not_depend_on_its_batch(trained, method):
    model, texts = tmcli.load(trained(method, "news")), ["goal", "Shares fell after the vote " * 5]
    together, alone = model.predict(texts), [model.predict(text)[0] for text in texts]
    assert [r["score"] for r in together] == pytest.approx([r["score"] for r in alone], abs=1e-5)


@pytest.mark.parametrize("frozen", [True, False])
def test_vectors_move_unless_frozen_and_stay_with_the_run(cli, word_vectors, tmp_path, frozen):
    source = shutil.copytree(word_vectors, tmp_path / "vectors")
    options = [
        "--method",
        "cnn",
        "--vectors",
        source,
        *["--freeze-vectors"] * frozen,
        "--steps",
        20,
    ]
    run = cli("baseline", "sample:news", *options, "-o", tmp_path / "r", "--json").json
    shutil.rmtree(source)
    assert cli("evaluate", tmp_path / "r", "sample:news", "--json").json.items() >= (
        run["metrics"]["test"].items()
    )
    given = read_vectors(str(word_vectors))
    written = json.loads((tmp_path / "r/words.json").read_text())
    words = TermIndex(written["words"], written["salt"])
    learnt = load_file(tmp_path / "r/weights.safetensors")["embeddings.learnt.weight"][1:]
    table = torch.cat([learnt, load_file(tmp_path / "r/vectors.safetensors")["fixed"]]).numpy()
    centred = given.matrix - given.matrix.mean(axis=0)
    stored = table[[*map(words.find, given.words)]]
    kept = np.isclose(stored, centred * 0.4 / centred.std(), atol=1e-5).all(axis=1)
    assert kept[given.rows["team"]] == frozen
    assert kept.all() == frozen
    assert kept.any()


def test_the_tagger_reads_the_spelling_of_unknown_words(trained):
    model = ModelInfo.find(str(trained("bilstm", "ner")), False).model(LoadSettings())
    named, plain = model.logits([["She", "saw", word] for word in ("Zorland", "zorland")])
    outside = model.decision_rule.labels.index("O")
    assert softmax(named[2])[outside] < softmax(plain[2])[outside]


def test_ulmfits_defaults_are_for_the_lstm_alone(trained):
    ours, berts = (
        json.loads((trained(method, "news") / "run.json").read_text())["settings"]
        for method in ("ulmfit", "finetune")
    )
    keys = ("schedule", "gradual", "layer_decay")
    assert [ours[key] for key in keys] == ["slanted", True, pytest.approx(1 / 2.6)]
    assert [berts[key] for key in keys] == ["linear", None, None]


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ("", {"words", "layers.0", "layers.1"}),
        ("--freeze-layers 0", {"layers.0", "layers.1"}),
        ("--freeze-layers 1", {"layers.1"}),
        ("--freeze", set()),
    ],
)
def test_which_of_the_lstms_weights_move(cli, lstm, tmp_path, options, parts):
    cli("finetune", "sample:news", "--model", lstm, "--steps", 10, *options.split(), "-o", tmp_path)
    before, after = (load_file(folder / "weights.safetensors") for folder in (lstm, tmp_path))
    # The rows of words that the language model lacked come after its own.
    moved = [
        name
        for name, old in before.items()
        if not torch.equal(old, after[f"body.{name}"][: len(old)])
    ]
    assert {name.rpartition(".")[0] for name in moved} == parts


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("finetune sample:ner --model LSTM", "does not do tagging"),
        ("finetune sample:news --model LSTM --lora", "an LSTM, which takes no --lora"),
        ("baseline sample:news --method cnn --hidden 0", "Only ffn"),
        ("baseline sample:news --method cnn --freeze-vectors", "without --vectors"),
        ("baseline sample:news --epochs 3", "not a setting of svm"),
        ("baseline sample:ner --method cnn", "These do"),
    ],
)
def test_settings_that_do_not_apply_are_refused(cli, lstm, tmp_path, arguments, cause):
    words = [lstm if word == "LSTM" else word for word in arguments.split()]
    assert cause in cli(*words, "-o", tmp_path / "run", status=2).err
    assert not any(tmp_path.iterdir())


def test_a_network_reads_to_the_end_unless_asked_to_truncate(cli, trained, write):
    start = "the " * 600
    texts = write("texts.txt", f"{start}team match goal\n{start}bank shares profit\nthe team\n")
    whole = cli("predict", trained("cnn", "news"), texts).records
    assert whole[0]["label"] != whole[1]["label"]
    assert not any("input_truncated" in record for record in whole)
    cut = cli("predict", trained("cnn", "news"), texts, "--max-length", 8).records
    assert [record.get("input_truncated", False) for record in cut] == [True, True, False]


def test_ulmfit_learns_words_that_its_language_model_lacks(cli, lstm, write, tmp_path):
    faces = {"🙂": "good", "😀": "good", "😡": "bad", "😢": "bad"}
    rows = [f"item{n} {face},{label}\n" for n, (face, label) in enumerate([*faces.items()] * 12)]
    data = write("faces.csv", "text,label\n" + "".join(rows))
    run = cli("finetune", data, "--model", lstm, "--steps", 40, "--json", "-o", tmp_path / "r").json
    assert run["metrics"]["test"]["accuracy"] == 1
    records = tmcli.load(tmp_path / "r").predict([f"item {face}" for face in faces])
    assert [record["label"] for record in records] == [*faces.values()]
