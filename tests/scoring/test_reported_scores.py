"""The score that a run reports is the one that `predict` gets on the raw test texts."""

import json

import pytest

import tmcli
from tests.helpers.model_kinds import MODELS
from tests.helpers.records import near, without
from tests.helpers.span_data import f1_at_offsets, span_rows, write_rows, write_splits
from tmcli.runs.record import read_json_lines, read_run

TAGGERS = ["nb", "svm", "crf", "bilstm", "frozen", "finetune", "distill"]
# A third of the test entities end inside a word, and no rule that suits the training data helps.
TEST_ROWS = span_rows("hyphens", 30, 3, sloppy=0.3)


def assert_stored_as_predicted(folder, split, records):
    stored = read_json_lines(folder, f"predictions/{split}.jsonl")
    for kept, record in zip(stored, without("columns", records), strict=True):
        assert {key: kept[key] for key in record} == near(record, 2e-3)


@pytest.mark.parametrize("split", ["dev", "test"])
@pytest.mark.parametrize(("method", "data"), MODELS)
def test_score_on_what_predict_writes_is_the_stored_score(
    cli, trained, samples, write, method, data, split
):
    folder, gold = trained(method, data), next((samples / data).glob(f"{split}.*"))
    predicted = cli("predict", folder, gold)
    assert_stored_as_predicted(folder, split, predicted.records)
    scored = cli("score", gold, write("predicted.jsonl", predicted.out), "--json").json
    assert scored == read_run(folder).metrics[split]


@pytest.fixture(scope="module")
def spans(shared):
    train, dev = span_rows("hyphens", 60, 1), span_rows("hyphens", 20, 2, sloppy=0.3)
    return shared(
        "spans", lambda folder: write_splits(folder, train=train, dev=dev, test=TEST_ROWS)
    )


@pytest.fixture(scope="module")
def tagger(shared_run, spans, tmp_path_factory, request):
    """`tagger(method)` returns the folder of a run on entities that are given by offsets."""
    unlabelled = tmp_path_factory.mktemp("unlabelled") / "plain.txt"
    texts = [row["text"] for row in span_rows("hyphens", 20, 4)]
    unlabelled.write_text("\n".join(texts), encoding="utf-8")

    def train(method):
        command = ["baseline", "--method", method]
        if method == "bilstm":
            command += ["--epochs", 8, "--lr", 0.02, "--hidden", 32]
        elif method in ("frozen", "finetune", "distill"):
            command = ["distill", train("crf")] if method == "distill" else ["finetune"]
            command += ["--model", request.getfixturevalue("bert"), "--steps", 30]
            command += ["--freeze", "--lr", 0.3] if method == "frozen" else ["--lr", 2e-3]
        if method == "distill":
            command += ["--unlabeled", unlabelled]
        return shared_run(f"{method}-spans", *command, spans)

    return train


@pytest.mark.parametrize("method", TAGGERS)
def test_entities_are_scored_at_their_offsets_in_the_raw_text(cli, tagger, spans, write, method):
    folder = tagger(method)
    stored = read_run(folder).metrics["test"]
    predicted = cli("predict", folder, write("a.txt", "\n".join(r["text"] for r in TEST_ROWS)))
    assert_stored_as_predicted(folder, "test", predicted.records)
    assert stored["f1"] == pytest.approx(f1_at_offsets(TEST_ROWS, predicted.records))
    assert 0.4 < stored["f1"] < 0.8
    assert cli("score", spans, write("a.jsonl", predicted.out), "--json").json == stored
    assert cli("score", folder / "predictions/test.jsonl", "--json").json == stored
    assert tmcli.evaluate(folder, spans).items() >= stored.items()


@pytest.mark.parametrize("ending", ["csv", "xlsx", "json", "conll"])
def test_a_taggers_output_scores_alike_in_every_format(cli, tagger, spans, tmp_path, ending):
    output = tmp_path / f"out.{ending}"
    cli("predict", tagger("crf"), spans / "test.jsonl", "-o", output)
    scored = cli("score", spans, output, "--json").json
    assert scored["per_type"] == read_run(tagger("crf")).metrics["test"]["per_type"]


def test_an_export_gets_its_runs_score(cli, tagger, spans, write, tmp_path):
    run = read_run(tagger("finetune"))
    made = cli("export", tagger("finetune"), "-o", tmp_path / "onnx", "--json").json
    assert made["export"]["exported"]["f1"] == pytest.approx(run.metrics["dev"]["f1"])
    predicted = cli("predict", tmp_path / "onnx", spans / "test.jsonl").out
    assert cli("score", spans, write("a.jsonl", predicted), "--json").json == run.metrics["test"]


def test_a_report_compares_runs_that_split_words_differently(cli, tmp_path):
    train = span_rows("english", 40, 1) + span_rows("hyphens", 10, 5)
    spans = write_splits(tmp_path, train=train, dev=span_rows("hyphens", 10, 2), test=TEST_ROWS)
    options = ["--methods", "nb,crf", "--train-sizes", "2,all", "-o", tmp_path / "c", "--json"]
    (study,) = cli("compare", spans, *options).json["comparisons"]
    runs = [read_run(tmp_path / row["folder"]) for row in study["results"]]
    assert {run.model.encoder.word_splitting for run in runs} == {"words", "word-parts"}
    for row, run in zip(study["results"], runs, strict=True):
        stored = run.metrics["test"]
        assert [row["test"], row["low"], row["high"]] == pytest.approx(
            [stored["f1"], *stored["interval"]]
        )


def test_an_explanation_is_of_the_entities_that_predict_gives(cli, tagger):
    text = ["--text", "The Malmo\u0308-based firm hired Zoe\u0308."]
    (record,) = cli("predict", tagger("crf"), *text).records
    (explained,) = cli("explain", tagger("crf"), *text, "--json").json["texts"]
    assert [entity["text"] for entity in record["entities"]] == ["Malmo\u0308", "Zoe\u0308"]
    assert without("score", record["entities"]) == without("words", explained["explanations"])


def test_raw_texts_have_the_same_document_context_in_predict(cli, bert, tmp_path):
    def in_documents(rows, name):
        return [row | {"document": f"{name} {at // 4}"} for at, row in enumerate(rows)]

    splits = {
        "train": in_documents(span_rows("hyphens", 24, 1), "a"),
        "dev": in_documents(span_rows("hyphens", 8, 2), "b"),
        "test": in_documents(TEST_ROWS, "c"),
    }
    data, folder = write_splits(tmp_path / "data", **splits), tmp_path / "run"
    options = ["--context", "document", "--group-column", "document", "--steps", 2, "--freeze"]
    cli("finetune", data, "--model", bert, *options, "-o", folder)
    in_context = cli("predict", folder, data / "test.jsonl").records
    assert_stored_as_predicted(folder, "test", in_context)
    assert in_context != tmcli.load(folder).predict([row["text"] for row in TEST_ROWS])


@pytest.mark.parametrize(
    ("data", "method", "blanked"),
    [
        ("reviews", "svm", "text"),
        ("questions", "overlap", "question"),
        ("spans", "crf", "text"),
    ],
)
def test_a_row_with_no_text_is_scored_by_neither(
    cli, trained, tagger, spans, samples, write, tmp_path, data, method, blanked
):
    folder = tagger(method) if data == "spans" else trained(method, data)
    source = (spans if data == "spans" else samples / data) / "test.jsonl"
    rows = [json.loads(line) for line in source.read_text(encoding="utf-8").splitlines()]
    empty = rows[0] | {blanked: ""} | ({"label": []} if data == "spans" else {})
    gold = write_rows(tmp_path / "gold.jsonl", [*rows[:3], empty, *rows[3:]])
    predicted = write("predicted.jsonl", cli("predict", folder, gold).out)
    assert cli("score", gold, predicted, "--json").json == read_run(folder).metrics["test"]


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
@pytest.mark.parametrize(("method", "data"), [("svm", "news"), ("copy", "translation")])
def test_a_blank_row_changes_no_score(cli, trained, samples, write, tmp_path, method, data, ending):
    folder, output = trained(method, data), tmp_path / f"out.{ending}"
    lines = (samples / data / "test.csv").read_text(encoding="utf-8").splitlines()
    gold = write("gold.csv", "\n".join([*lines[:3], ",", *lines[3:]]))
    cli("predict", folder, gold, "-o", output)
    assert cli("score", gold, output, "--json").json == read_run(folder).metrics["test"]


def test_gold_tags_in_iob1_get_the_stored_score(cli, trained, samples, write):
    folder, conll = trained("crf", "ner"), (samples / "ner/test.conll").read_text(encoding="utf-8")
    gold = write("gold.conll", conll.replace("B-", "I-"))
    predicted = write("predicted.jsonl", cli("predict", folder, gold).out)
    scored = cli("score", gold, predicted, "--json").json
    assert tmcli.evaluate(folder, gold).items() >= scored.items()
