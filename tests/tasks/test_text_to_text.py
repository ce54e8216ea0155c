"""These tests cover text-to-text: its columns, and parity with sacrebleu and `transformers`."""

import json

import numpy as np
import pytest
import sacrebleu
import torch

import tmcli
from tests.helpers.readers import read_data
from tmcli.scoring import bootstrap
from tmcli.tasks import task_for

TASK = task_for("text-to-text")
ROWS = "a red car,ein rotes Auto\nan old dog,ein alter Hund\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (f"source,target\n{ROWS}", {}),
        (f"Input,Output\n{ROWS}", {}),
        (f"en,de\n{ROWS}", {"task": "text-to-text"}),
        (f"text,summary\n{ROWS}", {"task": "text-to-text"}),
        ("summary,article\nein rotes Auto,a red car\n", {"task": "text-to-text"}),
        ('source,references\na red car,"[""ein rotes Auto""]"\n', {}),
    ],
)
def test_source_and_target_are_found(write, content, options):
    dataset = read_data(write("a.csv", content), **options)
    first = dataset.examples("train")[0]
    assert (dataset.task, first.text, first.targets) == (
        "text-to-text",
        "a red car",
        ("ein rotes Auto",),
    )


@pytest.mark.parametrize(
    "content",
    [
        "text,source,target\na red car,The Post,cars\nan old dog,The Sun,pets\n",
        "source,target\n" + "".join(f"text number {n},class {'ab'[n % 2]}\n" for n in range(8)),
    ],
)
def test_a_target_of_classes_is_classification(write, content):
    assert read_data(write("a.csv", content)).task == "classification"


def test_the_hubs_layout_for_translation_is_read(write):
    path = write("a.jsonl", '{"translation": {"de": "ein Hund", "en": "a dog"}}\n' * 2)
    first = read_data(path, task="text-to-text", text_column=["en"]).examples("train")[0]
    assert (first.text, first.targets) == ("a dog", ("ein Hund",))


def test_a_run_keeps_the_direction_that_it_guessed(cli, write, tmp_path):
    options = ["--task", "text-to-text", "--dev-size", 0, "--test-size", 0, "-o", tmp_path / "run"]
    assert "taken as the source" in cli("baseline", write("a.csv", f"en,de\n{ROWS}"), *options).err
    other = write("b.csv", "de,en\nein Hund,a dog\n")
    assert "text = en, label = de" in cli("evaluate", tmp_path / "run", other).err
    assert cli("predict", tmp_path / "run", other).records[0]["text"] == "a dog"


def texts(random, count, longest):
    words = ["the", "The", "cat", "sat,", "on", "a", "mat."]
    return [" ".join(random.choice(words, random.integers(0, longest))) for _ in range(count)]


@pytest.mark.parametrize(("count", "longest"), [(1, 4), (2, 6), (3, 9), (10, 7), (200, 15)])
@pytest.mark.parametrize("references", [1, 2])
def test_the_scores_and_their_counts_are_sacrebleus(count, longest, references):
    random = np.random.default_rng(count)
    outputs, *streams = (texts(random, count, longest) for _ in range(1 + references))
    streams = [[f"cat {text}" for text in stream] for stream in streams]
    gold, expected = (
        [*zip(*streams, strict=True)],
        sacrebleu.corpus_bleu(outputs, streams).score / 100,
    )
    ours = TASK.score(gold, outputs)
    assert ours["bleu"] == expected
    assert ours["chrf"] == sacrebleu.corpus_chrf(outputs, streams).score / 100
    assert TASK.measure(TASK.counts(gold, outputs).sum(axis=0)) == pytest.approx(expected)


def test_chinese_is_scored_by_the_character():
    scores = TASK.score([["今天天气很好我们去公园"]], ["今天天气很好我们去学校"])
    assert "tok:char" in scores["signatures"]["bleu"]
    assert scores["bleu"] == pytest.approx((9 / 11 * 8 / 10 * 7 / 9 * 6 / 8) ** 0.25)


def test_the_interval_of_bleu_holds_the_true_score():
    random = np.random.default_rng(0)
    gold = texts(random, 2000, 16)
    outputs = [" ".join(w for w in text.split() if random.random() < 0.85) for text in gold]
    counts = TASK.counts([[f"{text} ."] for text in gold], outputs)
    true = bootstrap.overall_score(counts, TASK.measure)
    ranges = [bootstrap.interval(random.choice(counts, 100), TASK.measure) for _ in range(100)]
    assert 0.89 <= np.mean([low <= true <= high for low, high in ranges]) < 1


def test_score_takes_plain_files_and_keeps_an_empty_output(cli, write):
    gold, outputs = ["the cat sat on the mat", "a dog ran far away"], ["the cat sat on a mat", ""]
    files = [
        write(name, "\n".join(own) + "\n") for name, own in (("r.txt", gold), ("h.txt", outputs))
    ]
    scores = cli("score", *files, "--task", "text-to-text", "--json").json
    assert scores["bleu"] == sacrebleu.corpus_bleu(outputs, [gold]).score / 100


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_the_loss_and_the_outputs_are_those_of_transformers(
    cli, tiny_seq2seq, family, samples, tmp_path
):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    options = [
        "--steps",
        1,
        "--batch-size",
        70,
        "--prefix",
        "A cat ",
        "--max-output",
        6,
        "--beams",
        3,
    ]
    options += ["--pass-tokens", 300, "--dropout", 0, "--eval-size", 2]
    start = (
        AutoModelForSeq2SeqLM.from_pretrained(tiny_seq2seq(family), dropout=0.0)
        if family == "bart"
        else None
    )
    model = tiny_seq2seq(family)
    if start:
        start.save_pretrained(model := tmp_path / "start")
        AutoTokenizer.from_pretrained(tiny_seq2seq(family)).save_pretrained(model)
    cli("finetune", "sample:translation", "--model", model, *options, "-o", tmp_path / "run")
    tokenizer, train = (
        AutoTokenizer.from_pretrained(tmp_path / "run"),
        read_data(samples / "translation").examples("train"),
    )
    sources, targets = [f"A cat {e.text}" for e in train], [e.targets[0] for e in train]
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == 0] = -100
    with torch.no_grad():
        loss = AutoModelForSeq2SeqLM.from_pretrained(model)(**batch).loss
    history = json.loads((tmp_path / "run/history.jsonl").read_text())
    assert history["loss"] == pytest.approx(float(loss), abs=1e-4)

    stock = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "run")
    asked = ["A dog sleeps in the snow.", "A man", "by the river."]
    written = [
        stock.generate(**tokenizer(f"A cat {text}", return_tensors="pt"))[0] for text in asked
    ]
    expected = [tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in written]
    assert [record["output"] for record in tmcli.load(tmp_path / "run").predict(asked)] == expected


@pytest.mark.parametrize("options", [["--lora"], ["--freeze-layers", 0], ["--layer-decay", 0.8]])
def test_the_ways_to_limit_the_change_train_the_decoder(cli, tiny_seq2seq, options, tmp_path):
    from safetensors.torch import load_file

    start, short = tiny_seq2seq("t5"), ["--steps", 3, "--eval-size", 1, "--max-output", 2]
    cli(
        "finetune", "sample:translation", "--model", start, *options, *short, "-o", tmp_path / "run"
    )
    before, after = (
        load_file(folder / "model.safetensors") for folder in (start, tmp_path / "run")
    )
    name = "decoder.block.0.layer.1.EncDecAttention.v.weight"
    assert before.keys() == after.keys()
    assert not torch.equal(before[name], after[name])


def test_a_model_of_the_wrong_kind_is_refused(cli, tiny_seq2seq, task_bert, tmp_path):
    for data, model, cause in (
        ("translation", task_bert, "cannot generate text"),
        ("pairs", tiny_seq2seq("t5"), "encoder-decoder"),
    ):
        assert (
            cause
            in cli(
                "finetune", f"sample:{data}", "--model", model, "-o", tmp_path / data, status=2
            ).err
        )


def test_a_model_with_a_tokenizer_in_python_works(cli, samples, tmp_path):
    """As the many Marian translators have, with a vocabulary for each side."""
    import sentencepiece
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    text, pieces = samples / "translation/train.csv", tmp_path / "pieces"
    sentencepiece.SentencePieceTrainer.train(
        input=text, model_prefix=pieces, vocab_size=50, minloglevel=2
    )
    known = [line.split("\t")[0] for line in pieces.with_suffix(".vocab").read_text().splitlines()]
    (tmp_path / "vocab.json").write_text(
        json.dumps({p: n for n, p in enumerate([*known, "<pad>"])})
    )
    spm, start = str(pieces.with_suffix(".model")), tmp_path / "start"
    MarianTokenizer(spm, spm, str(tmp_path / "vocab.json")).save_pretrained(start)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes = {
        f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()
    }
    special = {
        "pad_token_id": 50,
        "decoder_start_token_id": 50,
        "eos_token_id": 2,
        "forced_eos_token_id": 2,
    }
    MarianMTModel(MarianConfig(vocab_size=51, d_model=16, **sizes, **special)).save_pretrained(
        start
    )
    options = ["--steps", 2, "--eval-size", 2, "--max-output", 4, "--json"]
    run = cli(
        "finetune", "sample:translation", "--model", start, *options, "-o", tmp_path / "run"
    ).json
    again = cli("evaluate", tmp_path / "run", "sample:translation", "--eval-size", 2, "--json").json
    assert again == run["metrics"]["test"] | {"split": "test", "sampled_from": 34}
