"""Our code for running an encoder gives the results of the `transformers` classes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import tmcli
from tests.helpers.processes import python
from tmcli.engine.fast import layout
from tmcli.engine.fast.packed import PackedEncoder
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.sequences import Encoded
from tmcli.methods.transformer.default_encoders import SHORT_LISTS
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS, adapter_for, hf_model_class
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.tasks import task_for

PACKED = ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet"]
PADDED = ["modernbert", "xlnet"]
TEXTS = ["Shares fell.", "The striker scored twice in the second half of the final, and won.", "Ok"]


def random_batch(task, segments):
    random = np.random.default_rng(0)
    batch = []
    for length in (9, 3, 40, 9, 21, 38):
        positions = [0] if task == "classification" else np.flatnonzero(random.random(length) < 0.6)
        types = (np.arange(length) > length // 2).astype(np.int64) if segments else None
        batch.append(Encoded(random.integers(5, 900, length), np.array(positions), types))
    return batch


def stock_logits(model, item, task):
    inputs = {"input_ids": item.ids} | (
        {} if item.segments is None else {"token_type_ids": item.segments}
    )
    output = model(
        **{name: torch.tensor(row[None], device=model.device) for name, row in inputs.items()}
    )
    if task == "questions":
        return torch.stack([output.start_logits, output.end_logits], dim=-1)[0, item.positions]
    return output.logits if task == "classification" else output.logits[0, item.positions]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("task", ["classification", "tagging", "questions"])
@pytest.mark.parametrize("model_type", PACKED + PADDED)
def test_logits_and_gradients_equal_those_of_transformers(
    tiny_model, model_type, task, device, monkeypatch
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    monkeypatch.setitem(layout._GROUP_COST, device, 1000)
    folder = tiny_model(model_type)
    outputs = 2 if task == "questions" else 3
    model = (
        hf_model_class(task_for(task)).from_pretrained(folder, num_labels=outputs).to(device).eval()
    )
    encoder = runner_for(model, transformers.AutoTokenizer.from_pretrained(folder))
    assert encoder.path == ("packed" if model_type in PACKED else "padded")
    batch = random_batch(task, segments=model_type == "bert")

    ours = (
        encoder.span_logits(batch)
        if task == "questions"
        else adapter_for(task_for(task)).logits(encoder, batch)
    )
    stock = torch.cat([stock_logits(model, item, task) for item in batch])
    torch.testing.assert_close(ours, stock, atol=2e-5, rtol=1e-4)
    weights = torch.randn_like(stock)
    gradients = [
        torch.autograd.grad(
            (logits * weights).sum(), list(model.parameters()), materialize_grads=True
        )
        for logits in (ours, stock)
    ]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("model_type", ["bert", "mpnet", "modernbert"])
def test_states_of_any_layer_equal_those_of_transformers(tiny_model, model_type):
    folder = tiny_model(model_type)
    model = transformers.AutoModel.from_pretrained(folder).eval()
    batch = random_batch("tagging", segments=False)
    ours = runner_for(model, transformers.AutoTokenizer.from_pretrained(folder)).states(
        batch, [-3, -2, -1]
    )
    stock = [
        torch.cat(model(torch.tensor(item.ids[None]), output_hidden_states=True).hidden_states, -1)[
            0, item.positions
        ]
        for item in batch
    ]
    torch.testing.assert_close(ours, torch.cat(stock), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("model_type", PACKED + PADDED)
def test_a_fine_tuned_folder_is_a_whole_transformers_model(cli, tiny_model, model_type, tmp_path):
    options = [
        "--model",
        tiny_model(model_type),
        "--epochs",
        6,
        "--lr",
        3e-3,
        "--dropout",
        0,
        "--batch-size",
        16,
        "--json",
    ]
    run = cli("finetune", "sample:news", *options, "-o", tmp_path / "run").json
    assert run["training"]["path"] == ("packed" if model_type in PACKED else "padded")
    losses = [json.loads(line)["loss"] for line in (tmp_path / "run/history.jsonl").open()]
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) - 0.1
    _, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "run", output_loading_info=True
    )
    assert not any(report.values())
    stock = transformers.pipeline("text-classification", str(tmp_path / "run"), device="cpu")(
        TEXTS, top_k=None
    )
    for record, expected in zip(
        tmcli.load(tmp_path / "run", device="cpu").predict(TEXTS, top_k=4), stock, strict=True
    ):
        scores = [
            {item["label"]: item["score"] for item in top} for top in (record["top"], expected)
        ]
        assert scores[0] == pytest.approx(scores[1], abs=1e-5)


def test_a_tagger_reads_the_transformers_logits_at_each_first_subword(trained):
    folder = trained("finetune", "ner")
    words = ["Quentin", "Zabriskie", "of", "Norway", "visited", "Ouagadougou", "."]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        words, is_split_into_words=True, return_tensors="pt"
    )
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    best = model(**inputs).logits[0].argmax(-1).tolist()
    expected = [
        model.config.id2label[best[inputs.word_ids().index(word)]] for word in range(len(words))
    ]
    assert len(best) > len(words) + 2
    assert len(set(expected)) > 1
    assert tmcli.load(folder, decode="argmax").predict([words])[0]["tags"] == expected


def test_words_are_split_as_in_running_text_by_a_byte_level_tokenizer():
    vocabulary = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", "a", "b", "Ġa", "Ġb"]
    tokenizer = transformers.RobertaTokenizer(
        vocab={piece: n for n, piece in enumerate(vocabulary)}, merges=[("Ġ", "a"), ("Ġ", "b")]
    )
    (sequence,) = (
        LOGIT_ADAPTERS["words"]
        .encode([("ab", "b")], FastTokenizer.of(tokenizer), EncodingOptions(16))
        .sequences
    )
    assert tokenizer.convert_ids_to_tokens(sequence.ids.tolist()) == [
        "<s>",
        "Ġa",
        "b",
        "Ġb",
        "</s>",
    ]
    assert sequence.positions.tolist() == [1, 3]


def test_an_entity_at_the_end_of_a_long_sentence_is_found(trained):
    model = tmcli.load(trained("finetune", "ner"))
    sentence = ["She", "flew", "to", "Norway", "on", "Monday", "."]
    filler = ["The", "talks", "\u200b", "were", "over", "."] * 340
    (record,) = model.predict([filler + sentence])
    assert len(record["tags"]) == 2047
    assert record["tags"][-7:].count("O") < 7


@pytest.mark.parametrize("data", ["news", "ner"])
def test_freezing_leaves_the_encoder_as_it_was(trained, bert, small_bert, data):
    start = small_bert if data == "news" else bert
    folder = trained("frozen", data)
    before, after = (
        load_file(start / "model.safetensors"),
        load_file(folder / "encoder/model.safetensors"),
    )
    assert {f"bert.{name}" for name in after} == {
        name for name in before if name.startswith("bert.")
    }
    assert all(torch.equal(weight, before[f"bert.{name}"]) for name, weight in after.items())
    assert not (folder / "config.json").exists()


def test_freezing_reads_each_text_once_even_without_the_cache(
    cli, bert, samples, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMCLI_CACHE_MB", "0")
    states, seen = PackedEncoder.states, []
    monkeypatch.setattr(
        PackedEncoder, "states", lambda *args: seen.extend(args[1]) or states(*args)
    )
    cli("finetune", samples / "news/train.csv", "--freeze", "--model", bert, "-o", tmp_path / "run")
    assert len(seen) == 160


def test_a_transformers_folder_is_scored_by_label_name(cli, trained, tmp_path):
    folder = trained("finetune", "news")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    names = [model.config.id2label[row] for row in (3, 2, 1, 0)]
    model.classifier.load_state_dict(
        {key: rows.flip(0) for key, rows in model.classifier.state_dict().items()}
    )
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path)
    expected = cli("evaluate", folder, "sample:news", "--json").json

    model.config.id2label = dict(enumerate(names))
    model.save_pretrained(tmp_path)
    assert cli("evaluate", tmp_path, "sample:news", "--json").json == expected

    model.config.id2label = {row: f"LABEL_{row}" for row in range(4)}
    model.save_pretrained(tmp_path)
    assert "--label-map" in cli("evaluate", tmp_path, "sample:news", status=2).err
    pairs = [f"--label-map=LABEL_{row}={name}" for row, name in enumerate(names)]
    assert cli("evaluate", tmp_path, "sample:news", *pairs, "--json").json == expected


def test_an_encoder_without_a_head_predicts_nothing(cli, tiny_model):
    assert "tmcli finetune" in cli("predict", tiny_model("bert"), "--text", "x", status=2).err


def test_a_vocabulary_that_fits_badly_is_named_with_a_multilingual_model(
    cli, bert, write, tmp_path
):
    rows = "".join(f"das wetter bleibt {n} tage ziemlich wechselhaft,{n % 2}\n" for n in range(20))
    options = ["--model", bert, "--steps", 0]
    assert (
        "multilingual"
        in cli(
            "finetune", write("de.csv", "text,label\n" + rows), *options, "-o", tmp_path / "de"
        ).err
    )
    assert "multilingual" not in cli("finetune", "sample:news", *options, "-o", tmp_path / "en").err


LISTED = {
    name
    for target in ("class", "tags", "span")
    for name in (*SHORT_LISTS[target].english, SHORT_LISTS[target].multilingual)
}
PARITY = """
import sys, numpy, torch, transformers
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.sequences import Encoded

model = transformers.AutoModel.from_pretrained(sys.argv[1]).eval()
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
texts = tokenizer(["Ann flew to Oslo.", "My card has not come, and it is late. " * 20])["input_ids"]
runner = runner_for(model, tokenizer)
ours = runner.states([Encoded(numpy.array(ids), numpy.arange(len(ids))) for ids in texts])
theirs = torch.cat([model(torch.tensor([ids])).last_hidden_state[0] for ids in texts])
print(runner.path, (ours - theirs).abs().max().item())
"""


@pytest.mark.realdata
@pytest.mark.parametrize("name", [*sorted(LISTED), "sentence-transformers/all-mpnet-base-v2"])
def test_each_listed_encoder_takes_the_packed_path_and_equals_transformers(real_data, name):
    # The other tests are offline, with a cache of their own.
    cache = str(Path.home() / ".cache/huggingface")
    path, difference = python("-c", PARITY, name, HF_HUB_OFFLINE="0", HF_HOME=cache).split()
    assert path == "packed"
    assert float(difference) < 1e-3
