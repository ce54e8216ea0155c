"""`tmcli predict` answers every input, in order."""

import json

import tmcli
from tests.helpers.records import without


def test_predict_keeps_every_row_in_order_across_chunks(cli, trained, write, monkeypatch):
    monkeypatch.setattr("tmcli.inference.jobs.blocks._BLOCK_ROWS", 2)
    texts = ["The striker scored a goal", "", "NA", "Shares and profit fell", "two\nlines"]
    path = write("in.csv", "id,text\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(texts)))
    folder = trained("svm", "news")
    records = cli("predict", folder, path).records
    assert [record["text"] for record in records] == texts
    assert without("columns", records) == tmcli.load(folder).predict(texts)
    assert [record["columns"] for record in records] == [{"id": str(n)} for n in range(5)]


def test_predict_writes_conll_that_score_reads(cli, trained, samples, tmp_path):
    folder, gold = trained("crf", "ner"), samples / "ner/test.conll"
    expected = json.loads((folder / "run.json").read_text())["metrics"]["test"]
    for name in ("out.conll", "out.jsonl"):
        cli("predict", folder, gold, "-o", tmp_path / name)
        assert cli("score", gold, tmp_path / name, "--json").json == expected


def test_predict_takes_raw_text_or_ready_tokens(cli, trained):
    command = ["predict", trained("crf", "ner"), "--text", "She flew to  Norway, alone."]
    (raw,), (ready,) = cli(*command).records, cli(*command, "--tokens").records
    assert without("score", raw["entities"]) == [
        {"text": "Norway", "label": "LOC", "start": 13, "end": 19}
    ]
    assert ready["tokens"] == ["She", "flew", "to", "Norway,", "alone."]


def test_predict_keeps_the_empty_cells_of_a_single_column(cli, trained, write):
    path = write("in.csv", 'text\nfirst\n""\n\n"la\nst"\n\n')
    records = cli("predict", trained("svm", "news"), path).records
    assert [record["text"] for record in records] == ["first", "", "", "la\nst"]


def test_a_fault_late_in_the_input_leaves_the_output_file(cli, trained, write):
    source, output = write("in.txt", b"fine\n" * 5000 + b"\xff\n"), write("out.jsonl", "earlier")
    assert "line 5001" in cli("predict", trained("svm", "news"), source, "-o", output, status=2).err
    assert output.read_text() == "earlier"


def test_a_run_reads_as_far_as_it_did_in_training(cli, tiny_model, tmp_path):
    options = ["--model", tiny_model("modernbert"), "--max-length", 800, "--steps", 0]
    cli("finetune", "sample:news", *options, "-o", tmp_path)
    assert "longer than" not in cli("predict", tmp_path, "--text", "the " * 700).err


def test_predict_abstains_below_a_score_and_says_when_that_is_uncalibrated(cli, trained, tmp_path):
    texts = [
        "--text",
        "The striker scored a goal in the final",
        "--text",
        "zzz",
        "--min-score",
        0.6,
    ]
    outcome = cli("predict", trained("svm", "news"), *texts)
    assert [record["label"] for record in outcome.records] == ["Sports", None]
    assert "not calibrated" not in outcome.err
    assert not cli("baseline", "sample:news", "--train-size", 4, "--json", "-o", tmp_path).json[
        "calibrated"
    ]
    assert "not calibrated" in cli("predict", tmp_path, *texts).err
