"""Characters of the training text that a tokenizer lacks are learnt."""

import json
import string
from collections import Counter

import numpy as np
import pytest
import transformers

import tmcli
from tests.helpers.readers import table
from tests.helpers.small_models import short_default_training
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.frozen import Frozen
from tmcli.methods.transformer.new_tokens import add_symbols, missing_symbols

FACES = {"happy": "😊👍🎉", "unhappy": "😠👎💔"}


@pytest.fixture
def reviews(write):
    random = np.random.default_rng(0)
    rows = [
        (f"day {n} {''.join(random.choice([*faces], 3))}", label)
        for n in range(30)
        for label, faces in FACES.items()
    ]
    return write("reviews.csv", table(rows))


@pytest.mark.parametrize("options", ["--freeze --lr 0.3", "--lr 2e-3 --aux-mlm --track-forgetting"])
def test_emoji_decide_a_label(cli, bert, reviews, tmp_path, options):
    training = ["--model", bert, "--steps", 50, *options.split(), "--json"]
    run = cli("finetune", reviews, *training, "-o", tmp_path / "run").json
    assert run["metrics"]["test"]["accuracy"] == 1
    texts = [f"day 7 {faces}" for faces in FACES.values()]
    ours = tmcli.load(tmp_path / "run").predict(texts)
    assert [record["label"] for record in ours] == [*FACES]
    if "--freeze" not in options:
        stock = transformers.pipeline("text-classification", str(tmp_path / "run"), device="cpu")
        assert [r["score"] for r in stock(texts)] == pytest.approx([r["score"] for r in ours], 1e-4)


def test_only_single_characters_of_several_texts_are_added(vocabulary):
    tokenizer = transformers.AutoTokenizer.from_pretrained(vocabulary)
    texts = ["the word ждя ☃", "a ждя", "☂ alone ☂", "☂ alone ☂"]
    assert missing_symbols(tokenizer, texts) == ["д", "ж", "я"]
    assert "☃" in missing_symbols(tokenizer, texts, written=["☃"])


def test_a_new_embedding_starts_near_its_unicode_name(tiny_model):
    model = transformers.AutoModel.from_pretrained(tiny_model("bert"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("bert"))
    name = tokenizer("bank", add_special_tokens=False)["input_ids"]
    before = model.get_input_embeddings().weight.detach().clone()
    add_symbols(model, tokenizer, ["\N{BANK}"])
    after = model.get_input_embeddings().weight.detach()
    assert after[:-1].equal(before)
    assert tokenizer("\N{BANK}", add_special_tokens=False)["input_ids"] == [len(before)]
    assert np.corrcoef(after[-1], before[name].sum(dim=0))[0, 1] > 0.7


def test_t5_learns_to_write_new_letters_inside_words(cli, write, tmp_path):
    tokens = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase]
    tokenizer = transformers.T5Tokenizer(vocab=[(token, -1.0) for token in tokens], extra_ids=0)
    tokenizer.add_tokens(["<own>"])
    tokenizer.save_pretrained(tmp_path / "start")
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    transformers.set_seed(0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path / "start")
    rows = [("gesla", "gęślą {a}"), ("jazn", "jaźń")]
    options = ["--model", tmp_path / "start", "--task", "text-to-text", "--dropout", 0]
    options += ["--steps", 80, "--lr", 1e-2, "--dev-size", 0, "--test-size", 0]
    cli(
        "finetune",
        write("a.csv", table(rows, ("source", "target"))),
        *options,
        "-o",
        tmp_path / "run",
    )
    records = tmcli.load(tmp_path / "run").predict([source for source, _ in rows])
    assert [record["output"] for record in records] == [target for _, target in rows]
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "run")
    assert saved.get_vocab().items() >= tokenizer.get_vocab().items()
    assert saved.get_vocab().keys() - tokenizer.get_vocab().keys() == set("ęśąźń{}")


def test_an_export_knows_the_symbols_and_holds_no_text(cli, tiny_model, write, tmp_path):
    rows = [
        (f"quux{n}zork {faces[n % 3] * 2}", label)
        for n in range(30)
        for label, faces in FACES.items()
    ]
    training = ["--model", tiny_model("bert", layers=1), "--freeze", "--lr", 0.3, "--steps", 30]
    cli("finetune", write("a.csv", table(rows)), *training, "-o", tmp_path / "run")
    cli("export", tmp_path / "run", "-o", tmp_path / "onnx")
    texts = [text for text, _ in rows[:6]]
    theirs, ours = (tmcli.load(tmp_path / name).predict(texts) for name in ("run", "onnx"))
    assert [r["score"] for r in ours] == pytest.approx([r["score"] for r in theirs], abs=0.01)
    for path in (tmp_path / "onnx").rglob("*"):
        assert b"quux" not in path.read_bytes(), path.name
    added = json.loads((tmp_path / "onnx/tokenizer.json").read_text("utf-8"))["added_tokens"]
    assert {one["content"] for one in added if not one["special"]} == set("".join(FACES.values()))


@short_default_training()
def test_runs_that_add_other_symbols_share_a_private_cache(
    cli, small_bert, reviews, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMCLI_CACHE", str(tmp_path / "cache"))
    read, seen = EncoderFeatures.states, []
    monkeypatch.setattr(
        EncoderFeatures, "states", lambda *args: seen.extend(args[2]) or read(*args)
    )
    monkeypatch.setattr(Frozen, "expected_seconds", lambda *args: 0.0)
    with reviews.open("a", encoding="utf-8") as file:
        file.writelines(f"plain day {n},happy\n" for n in range(100, 120))
    options = ["--methods", "frozen", "--model", small_bert, "--train-sizes", "4,all"]
    cli("compare", reviews, *options, "-o", tmp_path / "runs")
    cache = tmp_path / "cache/embeddings.sqlite"
    assert cache.stat().st_mode & 0o077 == 0
    assert b"plain" not in cache.read_bytes()
    counts = Counter(seen)
    assert {counts[text] for text in counts if text.isascii()} == {1}
    assert max(counts.values()) == 2
