"""These tests cover sentence pairs: their columns, their special tokens and their features."""

import json

import numpy as np
import pytest
import torch
import transformers

import tmcli
from tests.helpers.readers import read_data
from tmcli.data.examples import Pair
from tmcli.data.load import load_dataset
from tmcli.errors import InputError
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Job
from tmcli.methods.linear.pair_features import OVERLAPS, overlaps
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.finetuning.finetune import Finetune
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.tasks import task_for

ROWS = "it is red,it has a colour,yes\nit is big,it is small,no\n"


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("premise,hypothesis,label", {}),
        ("Sentence1,Sentence2,gold_label", {}),
        ("question1,question2,is_duplicate", {}),
        ("claim,evidence,label", {"pair_column": "evidence"}),
        ("claim,evidence,label", {"task": "pairs"}),
        ("claim,evidence,label", {"text_column": ["1"], "pair_column": "2"}),
        ("question,passage,answer", {"task": "pairs"}),
    ],
)
def test_the_two_texts_are_found(write, header, options):
    dataset = read_data(write("a.csv", f"{header}\n{ROWS}"), **options)
    first = dataset.examples("train")[0]
    assert (dataset.task, first.input, first.label) == (
        "pairs",
        ("it is red", "it has a colour"),
        "yes",
    )


def test_one_text_of_a_pair_can_be_asked_for(write):
    dataset = read_data(
        write("a.csv", f"premise,hypothesis,label\n{ROWS}"), text_column=["hypothesis"]
    )
    assert (dataset.task, dataset.examples("train")[0].text) == (
        "classification",
        "it has a colour",
    )


def test_bare_quotes_and_a_byte_order_mark_are_read_as_in_mrpc(write):
    rows = '1\t7\t8\t"We won," he said.\tHe said they won.\n0\t9\t10\tIt rained\tA 5" nail\n' * 2
    path = write("train.txt", f"\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n{rows}")
    assert read_data(path).examples("train")[0].input == ('"We won," he said.', "He said they won.")


def test_a_pair_with_one_text_is_left_out_and_reported(cli, write):
    path = write("a.csv", f"premise,hypothesis,label\n{ROWS}alone here,,no\n")
    assert "left out 1 with no text or no label, at line 4" in cli("check", path).err


@pytest.mark.parametrize("limit", [8, 9, 12, 13, 64])
def test_pairs_are_framed_and_truncated_as_the_tokenizer_does(vocabulary, limit):
    from transformers import AutoTokenizer

    tokenizer, random = AutoTokenizer.from_pretrained(vocabulary), np.random.default_rng(limit)
    pairs = [
        Pair(*(" ".join(random.choice(["the", "a", "team"], n)) for n in random.integers(1, 12, 2)))
        for _ in range(60)
    ]
    reach = EncodingOptions(limit, "truncate")
    ours = LOGIT_ADAPTERS["pair"].encode(pairs, FastTokenizer.of(tokenizer), reach).sequences
    theirs = tokenizer(*map(list, zip(*pairs, strict=True)), truncation=True, max_length=limit)
    assert [one.ids.tolist() for one in ours] == theirs["input_ids"]
    assert [one.segments.tolist() for one in ours] == theirs["token_type_ids"]


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "electra"])
def test_the_transformers_class_gives_the_same_probabilities(cli, tiny_model, family, tmp_path):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    cli(
        "finetune",
        "sample:pairs",
        "--model",
        tiny_model(family),
        "--steps",
        2,
        "-o",
        tmp_path / "run",
    )
    pair = ("The team won the match.", "They lost.")
    (ours,) = tmcli.load(tmp_path / "run").predict([pair])
    inputs = AutoTokenizer.from_pretrained(tmp_path / "run")(*pair, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForSequenceClassification.from_pretrained(tmp_path / "run")(
            **inputs
        ).logits
    assert ours["score"] == pytest.approx(float(logits.softmax(-1).max()), abs=1e-5)


def test_a_hub_classifier_reads_pairs_when_it_is_given_them(cli, trained, tmp_path):
    import shutil

    folder = trained("finetune", "pairs")
    stock = shutil.copytree(folder, tmp_path / "stock", ignore=shutil.ignore_patterns("run.json"))
    expected = json.loads((folder / "run.json").read_text())["metrics"]["test"]["accuracy"]
    assert cli("evaluate", stock, "sample:pairs", "--json").json["accuracy"] == expected
    asked = ["--text", "A pilot hid a key.", "--pair", "A nurse sold a van."]
    assert cli("predict", stock, *asked).out == cli("predict", folder, *asked).out


def test_a_frozen_encoder_embeds_each_text_of_a_pair_alone(
    cli, trained, task_bert, write, tmp_path
):
    pair = ["A nurse sold a boat.", "A nurse auctioned a boat. " * 40]
    cli("embed", task_bert, write("a.txt", "\n".join(pair)), "-o", tmp_path / "a.npy")
    first, second = np.load(tmp_path / "a.npy")
    model = ModelInfo.find(str(trained("frozen", "pairs")), False).model(LoadSettings())
    ((row,), _) = model.cache.features([Pair(*pair)])
    parts = [first, second, abs(first - second), first * second * len(first) ** 0.5]
    np.testing.assert_allclose(row, [*np.concatenate(parts), 10 * first @ second], atol=1e-2)


@pytest.mark.parametrize("encoding", ["separate", "joint"])
def test_a_frozen_model_of_pairs_keeps_its_encoding(cli, task_bert, tmp_path, encoding):
    options = ["--model", task_bert, "--freeze", "--pair-encoding", encoding, "--steps", 20]
    run = cli("finetune", "sample:pairs", *options, "-o", tmp_path, "--json").json
    assert run["model"]["encoder"]["pair_encoding"] == encoding
    again = cli("evaluate", tmp_path, "sample:pairs", "--json").json
    assert again["confusion"] == run["metrics"]["test"]["confusion"]


@pytest.mark.parametrize("max_length", [8, 128])
def test_a_bi_encoder_is_trained_on_the_logits_that_it_predicts(task_bert, max_length):
    examples = load_dataset("sample:pairs", ReadSettings()).examples("train")[:12]
    options = {"pair_encoding": "separate", "max_length": max_length}
    settings = FinetuneSettings(data="", output="", model=str(task_bert), **options)
    method = Finetune(Job(task_for("pairs"), ["different", "same"], examples, [], settings))
    items = method.training_items
    targets = torch.from_numpy(np.concatenate([item.targets for item in items]))
    loss = method.summed_loss([item.sequence for item in items], targets)
    logits = np.concatenate(method.model.logits([example.input for example in examples]))
    expected = torch.nn.functional.cross_entropy(torch.from_numpy(logits), targets, reduction="sum")
    assert loss.item() == pytest.approx(expected.item(), rel=1e-2)
    loss.backward()
    assert method.network.get_input_embeddings().weight.grad.abs().sum() > 0


def test_a_fine_tuned_bi_encoder_loads_with_its_trained_encoder(cli, task_bert, tmp_path):
    options = ["--model", task_bert, "--pair-encoding", "separate", "--steps", 5, "--lr", 1e-3]
    cli("finetune", "sample:pairs", *options, "-o", tmp_path)
    stored = [json.loads(line) for line in (tmp_path / "predictions/test.jsonl").open()]
    again = tmcli.load(tmp_path).predict([[row["text"], row["text_pair"]] for row in stored])
    assert [row["score"] for row in again] == pytest.approx(
        [row["score"] for row in stored], abs=1e-3
    )
    before, after = (
        transformers.AutoModel.from_pretrained(folder).get_input_embeddings().weight
        for folder in (task_bert, tmp_path / "encoder")
    )
    assert not torch.equal(before, after)


def test_the_overlaps_of_a_worked_example():
    found = dict(zip(OVERLAPS, overlaps(("a b c 7", "b c"), lambda word: 1.0), strict=True))
    assert found["shared 1 words of the first"] == 0.5
    assert found["shared 2 words of the first"] == pytest.approx(1 / 3)
    assert found["shared 2 words of the second"] == found["unshared numbers of the first"] == 1
    assert found["shared cosine"] == pytest.approx(2 / (2 * 2**0.5))


def test_predict_needs_both_texts(cli, trained, write):
    folder = trained("svm", "pairs")
    assert "--pair" in cli("predict", folder, "--text", "alone", status=2).err
    assert "line 2" in cli("predict", folder, write("a.txt", "one\ttwo\nalone\n"), status=2).err
    assert (
        "--pair is for"
        in cli("predict", trained("svm", "news"), "--text", "a", "--pair", "b", status=2).err
    )
    with pytest.raises(InputError, match="two texts"):
        tmcli.load(folder).predict(["ab"])
    (record,) = cli(
        "predict",
        folder,
        write(
            "b.tsv",
            "A pilot hid a key.\tA pilot hid a key on 1 May, or so the story goes in the town.\n",
        ),
    ).records
    assert record["text"] == "A pilot hid a key."
