"""`tmcli evaluate` scores a model on the rows that it was not trained on."""

from pathlib import Path

import pytest

from tests.helpers.readers import read, table

ROOT = Path(__file__).parents[2]


METRIC = """
import datasets
import evaluate

class Hits(evaluate.Metric):
    def _info(self):
        kinds = {name: datasets.Value("int32") for name in ("predictions", "references")}
        return evaluate.MetricInfo("", "", datasets.Features(kinds))

    def _compute(self, predictions, references, worth):
        return {"hits": worth * sum(a == b for a, b in zip(predictions, references))}
"""


def test_evaluate_repeats_the_runs_own_split_and_skips_its_training_rows(cli, samples, tmp_path):
    data = samples / "news/train.csv"
    run = cli("baseline", data, "--split-seed", 5, "--test-size", 60, "-o", tmp_path, "--json").json
    again = cli("evaluate", tmp_path, data, "--split", "test", "--json")
    assert again.json == run["metrics"]["test"] | {"split": "test"}
    whole = cli("evaluate", tmp_path, data, "--json")
    assert (whole.json["n"], whole.json["trained_on"]) == (60, 100)
    assert "Of 160 rows, 100 are training rows" in whole.err
    assert "training rows" not in again.err


def test_evaluate_adds_a_module_from_a_path(cli, trained, write):
    path = write("hits/hits.py", METRIC)
    command = ["evaluate", trained("finetune", "news"), "sample:news", "--metric", path, "--json"]
    result = cli(*command, "--metric-arg", "worth=2").json
    assert result["extra"][str(path)] == {"hits": round(2 * 48 * result["accuracy"])}
    assert "--metric-arg" in cli(*command, status=2).err


def test_evaluate_adds_our_span_metric(cli, trained):
    path = ROOT / "tmcli/span_metric.py"
    result = cli("evaluate", trained("crf", "ner"), "sample:ner", "--metric", path, "--json").json
    assert result["extra"][str(path)]["per_type"] == result["per_type"]


def test_evaluate_refuses_a_new_split_of_the_training_data(cli, trained, samples):
    command = ["evaluate", trained("svm", "news"), samples / "news/train.csv"]
    assert "none is left to score" in cli(*command, "--split", "test", status=2).err


def test_evaluate_skips_the_documents_that_were_pretrained_on(cli, bert):
    own = cli("evaluate", bert, "sample:corpus", "--json").json
    every = cli("evaluate", bert, "sample:corpus", "--keep-overlap", "--json").json
    assert 50 < own["trained_on"] == every["trained_on"] < 60
    assert own["masked"] < every["masked"] / 5
    assert "trained_on" not in cli("evaluate", bert, "sample:news", "--json").json


def test_a_class_that_the_model_never_saw_counts_as_an_error(cli, trained, write):
    data = write("a.csv", "text,label\nThe striker scored a goal,Sports\nBake for an hour,Food\n")
    outcome = cli("evaluate", trained("svm", "news"), data, "--json")
    assert outcome.json["accuracy"] == 0.5
    assert "count as errors: Food" in outcome.err


def test_evaluate_knows_training_texts_in_a_changed_file(cli, samples, write, tmp_path):
    rows = [(e.text, e.label) for e in read(samples / "news")]
    run = cli("baseline", write("a.csv", table(rows)), "--json", "-o", tmp_path / "run").json
    changed = write("b.csv", table(sorted(rows)))
    assert (
        cli("evaluate", tmp_path / "run", changed, "--json").json["trained_on"]
        == run["splits"]["train"]["size"]
    )
    assert cli("evaluate", tmp_path / "run", changed, "--split", "test", "--json").json["n"] < 32
    own = cli("evaluate", tmp_path / "run", tmp_path / "a.csv", "--split", "test", "--json").json
    assert (own["n"], "trained_on" in own) == (32, False)


@pytest.mark.parametrize("option", [["--refit"], ["--fold", "1/3"]])
def test_evaluate_skips_test_rows_that_were_trained_on(cli, samples, tmp_path, option):
    cli("baseline", "sample:news", *option, "-o", tmp_path)
    for data in ("sample:news", samples / "news/test.csv"):
        if option == ["--refit"]:
            assert "none is left" in cli("evaluate", tmp_path, data, status=2).err
        else:
            metrics = cli("evaluate", tmp_path, data, "--json").json
            assert (metrics["n"], metrics["trained_on"]) == (13, 35)
