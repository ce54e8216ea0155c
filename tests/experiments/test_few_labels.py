"""With few labels, all are trained on, and cross-validation or a fixed rule makes the choices."""

import csv
import json

import numpy as np
import pytest

import tmcli
from tests.helpers.small_models import short_default_training
from tmcli.data.splits.few_labels import are_few
from tmcli.methods.transformer import default_encoders
from tmcli.methods.transformer.default_encoders import ShortList, foreign_language


def records(folder, split):
    return [json.loads(line) for line in (folder / f"predictions/{split}.jsonl").open()]


@pytest.fixture
def few(samples):
    """Return the arguments that give 160 labelled texts and a test file, but no dev file."""
    return [samples / "news/train.csv", "--test", samples / "news/test.csv"]


@pytest.mark.parametrize(
    ("task", "examples", "labels", "expected"),
    [
        ("classification", 999, 2, True),
        ("classification", 1000, 2, False),
        ("classification", 1500, 150, True),
        ("classification", 5000, 1000, False),
        ("tagging", 1000, 99, False),
        ("questions", 50, 0, False),
    ],
)
def test_what_counts_as_few(task, examples, labels, expected):
    assert are_few(task, examples, labels) == expected


def test_each_dev_prediction_is_that_of_a_model_trained_without_its_fold(cli, few, write, tmp_path):
    run = cli("baseline", *few, "--json", "-o", tmp_path / "run").json
    assert {name: split["size"] for name, split in run["splits"].items()} == {
        "train": 160,
        "test": 48,
    }
    assert (run["selection_split"], run["calibrated"]) == ("cross-validation", True)
    dev = records(tmp_path / "run", "dev")
    assert sorted(record["line"] for record in dev) == list(range(2, 162))
    # The records come fold by fold, and a fold has a fifth of them.
    others = sorted(dev[32:], key=lambda record: record["line"])
    lines = [json.dumps({"text": record["text"], "label": record["gold"]}) for record in others]
    tmcli.baseline(
        write("others.jsonl", "\n".join(lines)), tmp_path / "fold", dev_size=0, test_size=0
    )
    again = tmcli.load(tmp_path / "fold").predict([record["text"] for record in dev[:32]])
    assert [record["label"] for record in again] == [record["label"] for record in dev[:32]]
    assert 0.5 < run["metrics"]["dev"]["accuracy"] < 1


@pytest.mark.parametrize(("size", "train", "dev"), [(0.1, 144, 16), (0, 160, None)])
def test_an_explicit_dev_size_keeps_its_meaning(cli, few, tmp_path, size, train, dev):
    run = cli("baseline", *few, "--dev-size", size, "--json", "-o", tmp_path).json
    assert run["splits"]["train"]["size"] == train
    assert (run["metrics"]["dev"] or {}).get("n") == dev


@pytest.mark.parametrize(
    "data", ["ner/train.conll", "reviews/train.jsonl", "prices/train.csv", "pairs/train.csv"]
)
def test_every_task_with_fixed_outputs_is_compared_without_dev(
    cli, small_bert, samples, tmp_path, data
):
    options = ["--methods", "majority,svm,frozen", "--model", small_bert, "--json", "-o", tmp_path]
    report = cli("compare", samples / data, *options).json
    assert report["comparisons"][0]["best"] in ("svm", "frozen")
    for run in report["runs"]:
        assert "dev" not in run["splits"]
        assert run["metrics"]["dev"]["n"] == run["splits"]["train"]["size"]


def test_the_majority_baseline_is_at_chance_out_of_fold(cli, write, tmp_path):
    rows = [f"{word} {number},{word}" for word in ("cat", "dog") for number in range(8)]
    options = ["--method", "majority", "--test-size", 0, "--json", "-o", tmp_path / "run"]
    run = cli("baseline", write("a.csv", "\n".join(["text,label", *rows])), *options).json
    assert run["metrics"]["dev"]["accuracy"] == 0.5


def test_a_class_of_one_example_counts_as_an_error_in_its_fold(cli, samples, write, tmp_path):
    lines = (samples / "news/train.csv").read_text(encoding="utf-8").splitlines()[:41]
    data = write("a.csv", "\n".join([*lines, "It will rain tomorrow.,Weather"]))
    run = cli("baseline", data, "--test-size", 0, "--json", "-o", tmp_path / "run").json
    assert "Weather" in run["labels"]
    assert run["metrics"]["dev"]["per_class"]["Weather"]["recall"] == 0


@pytest.mark.parametrize("data", ["news", "reviews"])
def test_a_frozen_head_reaches_scikit_learns_optimum(bert, samples, tmp_path, data):
    from sklearn.linear_model import LogisticRegression

    train = next((samples / data).glob("train.*"))
    options = {"freeze": True, "model": bert, "regulariser": 0.5, "dev_size": 0, "test_size": 0}
    run = tmcli.finetune(train, tmp_path / "run", **options)
    tmcli.embed(tmp_path / "run", train, tmp_path / "rows.npy")
    rows = np.load(tmp_path / "rows.npy").astype(np.float16).astype(float)
    rows -= rows.mean(axis=0)
    rows /= np.sqrt(rows.var(axis=0).sum())
    with train.open(encoding="utf-8") as file:
        examples = list(csv.DictReader(file) if data == "news" else map(json.loads, file))
    label = run["labels"][0]
    reference = LogisticRegression(C=2, tol=1e-10, max_iter=1000)
    if data == "news":
        expected = reference.fit(rows, [row["label"] for row in examples]).predict_proba(rows)[:, 0]
    else:
        has_label = np.array([label in row["labels"] for row in examples])
        odds = ((~has_label).sum() + 0.5) / (has_label.sum() + 0.5)
        weights = np.where(has_label, max(1, odds**0.5), 1)
        expected = reference.fit(rows, has_label, weights).predict_proba(rows)[:, 1]
    predictions = tmcli.load(tmp_path / "run").predict([row["text"] for row in examples], top_k=99)
    scores = [
        next(top["score"] for top in row["top"] if top["label"] == label) for row in predictions
    ]
    assert scores == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "roberta", "modernbert"])
def test_a_fine_tuned_head_starts_at_the_class_means(tiny_model, write, tmp_path, model_type):
    words = ["team", "bank", "data", "government", "water", "city"]
    lines = [f"{f'{word} ' * count},{word}" for word in words for count in range(8, 12)]
    data = write("a.csv", "\n".join(["text,label", *lines]))
    options = {"model": tiny_model(model_type), "steps": 0, "test": data, "keep_overlap": True}
    run = tmcli.finetune(data, tmp_path / "run", **options)
    assert run["metrics"]["test"]["accuracy"] > 0.6


def test_only_a_run_that_the_user_cut_short_says_so(cli, small_bert, tmp_path):
    command = [
        "finetune",
        "sample:news",
        "--model",
        small_bert,
        "--train-size",
        8,
        "--eval-size",
        8,
    ]
    short = cli(*command, "--steps", 3, "-o", tmp_path / "short")
    note = "--steps ended training after 3 steps, where the default is 20."
    assert note in short.err
    assert note in (tmp_path / "short/README.md").read_text().replace("\\", "")
    assert "ended training" not in cli(*command, "-o", tmp_path / "whole").err


def test_tune_cross_validates_and_then_trains_on_every_label(cli, few, tmp_path):
    run = cli(
        "tune", *few, "--method", "svm", "--trials", 3, "--json", "-o", tmp_path / "tuned"
    ).json
    assert run["splits"]["train"]["size"] == 160
    plain = cli("baseline", *few, "--json", "-o", tmp_path / "plain").json
    assert run["training"]["tuning"]["default_score"] == plain["metrics"]["dev"]["accuracy"]


@short_default_training(4)
def test_compare_prefers_fewshot_unless_cross_validation_rules_its_encoder_out(
    cli, bert, tiny_model, few, tmp_path
):
    def best(model, folder, methods):
        options = ["--methods", methods, "--model", model, "--json"]
        comparison = cli("compare", *few, *options, "-o", tmp_path / folder).json["comparisons"][0]
        return comparison["best"], " ".join(comparison["verdict"])

    winner, verdict = best(bert, "pretrained", "majority,frozen,fewshot,finetune")
    assert (winner, "fixed order of preference" in verdict) == ("fewshot", True)
    winner, verdict = best(tiny_model("bert"), "random", "majority,svm,frozen,fewshot")
    assert (winner, "none has a better score than svm" in verdict) == ("svm", True)


def test_a_tie_on_dev_goes_to_the_cheaper_method_whatever_the_clock_says(cli, write, tmp_path):
    rows = [f"{word} {number} {word}s,{word}" for word in ("cat", "dog") for number in range(20)]
    data = write("a.csv", "\n".join(["text,label", *rows]))
    cli("compare", data, "--methods", "svm,nb", "--dev-size", 8, "-o", tmp_path / "all")
    path = tmp_path / "all/nb-all-seed0/run.json"
    run = json.loads(path.read_text())
    run["timing"]["train_seconds"] = 1000
    path.write_text(json.dumps(run))
    comparison = cli("report", tmp_path / "all", "--json").json["comparisons"][0]
    assert [row["dev"] for row in comparison["results"]] == [1, 1]
    assert comparison["best"] == "nb"


def test_a_run_that_held_out_dev_from_few_labels_is_kept_but_trained_again(cli, few, tmp_path):
    cli("compare", *few, "--methods", "svm", "--dev-size", 0.1, "-o", tmp_path)
    # This is what the run would have recorded when a tenth was always held out.
    path = tmp_path / "svm-all-seed0/run.json"
    run = json.loads(path.read_text())
    del run["split_rule"], run["requested"]["dev_size"]
    path.write_text(json.dumps(run))
    report = cli("compare", *few, "--methods", "svm", "--json", "-o", tmp_path).json
    assert [row["labels"] for row in report["comparisons"][0]["results"]] == [160]
    assert (tmp_path / "older-recipes/svm-all-seed0/run.json").is_file()


@pytest.fixture
def short_list(monkeypatch):
    """`short_list(*folders)` makes those the English encoders for classes, all available."""

    def use(*english, multilingual="none"):
        names = ShortList(tuple(map(str, english)), str(multilingual))
        monkeypatch.setitem(default_encoders.SHORT_LISTS, "class", names)
        monkeypatch.setattr("tmcli.engine.hf.hub.is_available", lambda name: "uncached" not in name)

    return use


@pytest.mark.parametrize("better_comes_first", [True, False])
@short_default_training(2)
def test_compare_uses_the_encoder_that_validates_best(
    cli, small_bert, tiny_model, short_list, few, tmp_path, better_comes_first
):
    candidates = [small_bert, tiny_model("bert")]
    short_list(*(candidates if better_comes_first else candidates[::-1]))
    command = ["compare", *few, "--methods", "zeroshot,frozen,finetune", "--json", "-o", tmp_path]
    report = cli(*command, "--train-sizes", "40,all").json
    encoders = {run["folder"].rpartition("/")[2]: run["started_from"] for run in report["runs"]}
    # Choosing an encoder takes labels, which the point at zero must not have.
    assert encoders.pop("zeroshot-0-seed0") == str(candidates[not better_comes_first])
    assert set(encoders.values()) == {str(small_bert)}
    tried = [json.loads(path.read_text()) for path in tmp_path.glob("encoders/*/run.json")]
    assert sorted(run["splits"]["train"]["size"] for run in tried) == [40, 40, 160, 160]
    assert not any("test" in run["splits"] for run in tried)
    rows = report["comparisons"][0]["results"]
    assert [row["labels"] for row in rows if row["method"] == "zeroshot"] == [0]
    assert "5 are done" in cli(*command, "--train-sizes", "40,all").err


def test_offline_the_cached_encoder_of_the_list_is_the_default(
    cli, small_bert, short_list, tmp_path
):
    short_list("uncached/model", small_bert)
    run = cli("finetune", "sample:news", "--freeze", "--json", "-o", tmp_path).json
    assert run["started_from"] == str(small_bert)


def test_a_download_is_announced_with_its_size(monkeypatch):
    from types import SimpleNamespace

    from tmcli.engine.hf import hub

    monkeypatch.setattr(
        hub.hub, "get_hf_file_metadata", lambda url, timeout: SimpleNamespace(size=90_868_376)
    )
    lines = []
    monkeypatch.setattr(hub.log, "info", lines.append)
    hub._announce_download("owner/model")
    assert lines == ["Download owner/model, 91 MB, from the Hugging Face Hub"]


@pytest.mark.parametrize(("status", "warnings"), [(404, 0), (503, 1)])
def test_only_an_unanswered_question_about_a_models_files_warns(monkeypatch, status, warnings):
    from unittest.mock import MagicMock

    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    from tmcli.engine.hf import hub

    def download(name, file):
        cause = HfHubHTTPError("failed", response=MagicMock(status_code=status))
        raise LocalEntryNotFoundError(file) from cause

    lines = []
    monkeypatch.setattr(hub.hub, "hf_hub_download", download)
    monkeypatch.setattr(hub.log, "warning", lines.append)
    assert not hub.has_file("owner/model", "modules.json")
    assert len(lines) == warnings


GERMAN = [
    "Die Mannschaft hat das Endspiel gestern Abend knapp gewonnen.",
    "Die Bank erhöht ihre Zinsen zum dritten Mal in diesem Jahr.",
    "Der Stürmer schoss in der zweiten Halbzeit zwei Tore.",
    "Die Aktien des Unternehmens fielen nach der Gewinnwarnung.",
]


def test_the_language_is_told_from_the_texts(samples):
    english = [row["text"] for row in csv.DictReader((samples / "news/dev.csv").open())]
    assert foreign_language(english) is None
    assert foreign_language(["12:30", "OK", "Lazio 2 Roma 1", "#4411", "", "👍"]) is None
    assert foreign_language(english + GERMAN) is None
    assert foreign_language(english[:8] + GERMAN) == "de"
    assert foreign_language(["球队昨晚赢得了决赛。", "银行再次提高利率。"]) == "zh"


@pytest.mark.parametrize("command", ["finetune", "compare", "zeroshot"])
def test_other_languages_get_the_multilingual_encoder(
    cli, small_bert, short_list, write, tmp_path, command
):
    short_list("english/model", multilingual=small_bert)
    rows = [f"{text},{('sport', 'money')[index % 2]}" for index, text in enumerate(GERMAN)]
    data = write("german.csv", "\n".join(["text,label", *rows]))
    arguments = {
        "finetune": [data, "--freeze", "--test-size", 0],
        "compare": [data, "--methods", "frozen", "--test-size", 1],
        "zeroshot": [write("classes.txt", "sport\nmoney"), "--test", data],
    }
    outcome = cli(command, *arguments[command], "--json", "-o", tmp_path / "run")
    run = outcome.json["runs"][0] if command == "compare" else outcome.json
    assert run["started_from"] == str(small_bert)
    assert "not English (mostly de)" in outcome.err
