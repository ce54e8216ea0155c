"""An encoder-decoder reads a long source whole or stops, and its records report truncation."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

import tmcli
from tests.helpers.readers import table
from tmcli.engine.hf.loading import set_dropout
from tmcli.engine.sequences import windows_of
from tmcli.inference.load import ModelInfo
from tmcli.methods.transformer.long_texts import seq2seq_sources
from tmcli.settings.model_options import LoadSettings

SENTENCES = ["A dog sleeps in the snow.", "A cat sits in the park."] * 6


@pytest.fixture(scope="module")
def translator(trained):
    return trained("finetune", "translation")


def test_a_trained_translator_answers_every_sentence(translator):
    model = tmcli.load(translator)
    outputs = [record["output"] for record in model.predict(SENTENCES)]
    (record,) = model.predict([" ".join(SENTENCES[:6]) + "\n\n" + " ".join(SENTENCES[6:])])
    assert record["output"] == " ".join(outputs[:6]) + "\n\n" + " ".join(outputs[6:])
    assert record.keys() == {"text", "output"}


def test_a_hub_model_goes_by_its_prefix_or_stops(cli, translator, tmp_path):
    stock = shutil.copytree(translator, tmp_path / "stock")
    (stock / "run.json").unlink()
    asked = [
        "predict",
        stock,
        "--text",
        " ".join(SENTENCES),
        "--max-length",
        32,
        "--max-output",
        12,
    ]
    assert "--split-over 0" in cli(*asked, status=2).err
    (translated,) = cli(*asked, "--prefix", "translate: ").records
    (summarised,) = cli(*asked, "--prefix", "summarize: ").records
    assert len(summarised["output"].split()) <= 12 < len(translated["output"].split())


def test_only_data_that_rewrites_its_sources_is_split():
    random = np.random.default_rng(0)
    lengths, noise = random.integers(20, 60, 200), random.integers(0, 9, 200)
    assert 80 < seq2seq_sources.split_over_for_data(lengths, lengths + noise, False) < 90
    assert seq2seq_sources.split_over_for_data(lengths, lengths // 5, False) == 0
    assert seq2seq_sources.split_over_for_data(lengths, 50 + noise, False) == 0


def test_a_text_without_punctuation_is_split_between_words():
    text = " ".join(f"w{n}" for n in range(1000))
    spans = seq2seq_sources.sentence_spans(text, lambda part: len(part.split()), 32)
    parts = [text[start:end].split() for start, end in spans]
    assert [word for part in parts for word in part] == text.split()
    assert max(map(len, parts)) <= 128


def test_the_end_of_a_source_past_the_limit_is_learnt(cli, tiny_seq2seq, write, tmp_path):
    rows = [
        ("A man sits in the park. " * (3 + n % 3) + f"A {animal} sleeps", target)
        for n in range(6)
        for animal, target in (("dog", "Ein Hund"), ("cat", "Eine Katze"))
    ]
    options = ["--model", tiny_seq2seq("t5"), "--max-length", 8, "--steps", 100, "--lr", 5e-3]
    options += ["--task", "text-to-text", "--dev-size", 0, "--test-size", 0, "--dropout", 0]
    data = write("a.csv", table(rows, ("source", "target")))
    cli("finetune", data, *options, "-o", tmp_path / "run")
    records = tmcli.load(tmp_path / "run").predict([source for source, _ in rows])
    assert [record["output"] for record in records] == [target for _, target in rows]


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_each_window_has_the_prefix_and_the_decoder_attends_to_all(tiny_seq2seq, family):
    writer = ModelInfo.find(str(tiny_seq2seq(family)), False).model(LoadSettings()).encoder.runner
    source = seq2seq_sources.in_windows("", [5, 6, *range(10, 20), 1], [5, 6, 1], 8)
    windows = [[5, 6, *range(10, 15), 1], [5, 6, *range(15, 20), 1]]
    assert [window.ids.tolist() for window in windows_of(source)] == windows
    labels = torch.tensor([[7, 8, 1]])
    states = writer.model.get_encoder()(torch.tensor(windows)).last_hidden_state.flatten(0, 1)
    expected = writer.model(encoder_outputs=(states[None],), labels=labels).loss * 3
    source = replace(source, positions=np.arange(3))
    torch.testing.assert_close(writer.target_loss([source], labels[0]), expected)
    search = {"num_beams": 2, "max_new_tokens": 4}
    stock = writer.model.generate(encoder_outputs=BaseModelOutput(states[None]), **search)
    assert writer.generate([source], search)[0] == stock[:, 1:].tolist()


def test_a_record_says_what_was_truncated(cli, translator):
    def marks(*options):
        (record,) = cli("predict", translator, "--text", SENTENCES[0] * 2, *options).records
        return record.keys() - {"text", "output"}

    assert marks("--max-length", 8) == set()
    assert marks("--max-output", 2) == {"output_truncated"}
    assert marks("--max-length", 8, "--long", "truncate") == {"input_truncated"}


def test_a_target_that_cannot_be_written_stops_training(cli, tiny_seq2seq, write, tmp_path):
    options = ["--model", tiny_seq2seq("bart"), "--task", "text-to-text", "--steps", 1]
    options += ["--dev-size", 0, "--test-size", 0, "-o", tmp_path / "run"]
    for target, cause in (("Ein Auto", "cannot write"), ("Ein Hund " * 30, "generates at most 48")):
        rows = [("A cat", "Eine Katze"), ("A dog", target)]
        told = cli(
            "finetune", write("a.csv", table(rows, ("source", "target"))), *options, status=2
        )
        assert cause in told.err
        assert "line 3" in told.err


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_dropout_zero_leaves_nothing_random(tiny_seq2seq, family):
    rates = {
        "t5": {"dropout_rate": 0.3},
        "bart": dict.fromkeys(
            ["dropout", "attention_dropout", "activation_dropout", "decoder_layerdrop"], 0.3
        ),
    }
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        tiny_seq2seq(family), **rates[family]
    )
    ids = torch.arange(3, 19).view(2, 8)
    expected = model.eval()(ids, labels=ids).logits
    assert not torch.equal(model.train()(ids, labels=ids).logits, expected)
    set_dropout(model, 0.0)
    for _ in range(5):
        torch.testing.assert_close(model(ids, labels=ids).logits, expected)
